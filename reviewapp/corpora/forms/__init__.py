"""Forms for corpora, recordings, visits, transcripts and speech tasks."""
