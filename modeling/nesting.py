"""A nesting limit for parsed JSON and TOML.

The parsers accept deeper values than recursive Python code, such as `copy.deepcopy`, can process.
"""

import json
from typing import Any

MAX_NESTING_DEPTH = 32


def check_nesting_depth(value: Any) -> None:
    """Raise ValueError if `value` nests lists and dicts more than MAX_NESTING_DEPTH levels deep."""
    level = [value]
    for _depth in range(MAX_NESTING_DEPTH + 1):
        containers = [item for item in level if isinstance(item, list | dict)]
        if not containers:
            return
        level = [
            child for item in containers for child in (item.values() if isinstance(item, dict) else item)
        ]
    raise ValueError(f"nesting depth exceeds {MAX_NESTING_DEPTH}")


def parse_json(text: str | bytes) -> Any:
    """Like `json.loads`, but excessive nesting raises ValueError, as any other invalid input does."""
    try:
        value = json.loads(text)
    except RecursionError:
        raise ValueError(f"nesting depth exceeds {MAX_NESTING_DEPTH}") from None
    check_nesting_depth(value)
    return value
