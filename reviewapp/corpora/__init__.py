"""Corpora, participants, recordings, speech tasks, transcripts and splits."""
