"""Canonical forms of text, language tags and participant codes."""

import unicodedata


def remove_nul(text: str) -> str:
    """Remove NUL characters, which PostgreSQL cannot store."""
    return text.replace("\0", "")


def choose_language(language_tag: str) -> str:
    """Return "zh" for a Chinese `language_tag` such as "zh-CN", and "en" for any other."""
    return "zh" if language_tag.lower().startswith("zh") else "en"


def normalize_participant_code(code: str) -> str:
    """Return `code` in NFKC form, with whitespace trimmed and collapsed."""
    return " ".join(unicodedata.normalize("NFKC", code).split())


def fold_participant_code(code: str) -> str:
    """Return the comparison key of `code`. Codes that differ only in case or width have the same key."""
    return normalize_participant_code(code).casefold()
