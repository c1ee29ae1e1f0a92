"""External language-model and transcription services: configuration, permissions and responses."""
