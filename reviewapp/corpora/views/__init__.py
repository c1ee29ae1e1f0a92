"""The admin's pages for corpora, recordings and speech tasks."""
