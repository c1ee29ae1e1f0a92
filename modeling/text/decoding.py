"""Decoding of text files and archive entry names."""

from modeling.errors import InvalidInputError
from modeling.messages import _

# A superset of GBK, which Chinese Windows writes.
DEFAULT_ENCODING = "gb18030"


def decode_text(data: bytes, encoding: str | None = None) -> str:
    """Decode `data` as UTF-8 or UTF-16 if it is Unicode, or else as `encoding`. Raise UnicodeDecodeError."""
    import chardet

    encoding = encoding or DEFAULT_ENCODING
    detected = chardet.detect(
        data,
        include_encodings=["utf-8", "utf-8-sig", "utf-16", encoding],
        no_match_encoding=encoding,
        # A table's first non-ASCII character can lie beyond chardet's default limit.
        max_bytes=max(len(data), 1),
        compat_names=False,
    )
    return data.decode(detected["encoding"] or "utf-8")


def check_encoding(encoding: str) -> str:
    """Return `encoding`, or raise InvalidInputError if `decode_text` does not support it."""
    try:
        decode_text(b"a", encoding)
    except (ValueError, LookupError):
        raise InvalidInputError(
            _("The encoding “%(encoding)s” is unknown. Expected a name such as gbk, big5 or cp1252.")
            % {"encoding": encoding}
        ) from None
    return encoding


def build_encoding_error(name: str, encoding: str | None) -> InvalidInputError:
    return InvalidInputError(
        _(
            "%(name)s is not encoded in UTF-8, UTF-16 or %(encoding)s. "
            "Save it as UTF-8, or import it with its encoding (--encoding)."
        )
        % {"name": name, "encoding": encoding or "GBK"}
    )
