"""The catalog of pretrained models, and the location and download of their files."""
