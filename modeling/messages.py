"""Translation of user-facing messages."""

from collections.abc import Callable

# English by default. An application replaces this with its own gettext.
translate: Callable[[str], str] = str


def _(message: str) -> str:
    return translate(message)
