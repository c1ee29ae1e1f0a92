"""Repair of stored recordings whose playback file lacks a channel or track of the original."""
