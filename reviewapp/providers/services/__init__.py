"""Service configuration, permissions, prompts and cached requests."""
