"""SALMONN 7B: Whisper and BEATs, joined to Vicuna by a Q-Former."""
