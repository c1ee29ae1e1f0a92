"""Kimi-Audio-7B-Instruct, reduced to the path from speech to text."""
