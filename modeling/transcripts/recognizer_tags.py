"""Removal of the non-speech tags that speech recognisers put in their text."""

import re

# Special tokens, such as SenseVoice's <|zh|><|SAD|> and Whisper's <|0.00|>, and the emoji that SenseVoice's
# postprocessing substitutes for its emotion and event tags.
RECOGNIZER_TAG = re.compile(r"<\s?\|[^<>|]{1,40}\|\s?>|[😊😔😡😰🤢😮🎼👏😀😭🤧😷❓]")
# Tags that separate two English words.
TAGS_BETWEEN_WORDS = re.compile(f"(?<=[A-Za-z.,?!])(?:{RECOGNIZER_TAG.pattern})++(?=[A-Za-z])")


def remove_recognizer_tags(text: str) -> str:
    return RECOGNIZER_TAG.sub("", TAGS_BETWEEN_WORDS.sub(" ", text))
