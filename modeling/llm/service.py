"""The configuration of a service, and the check that a corpus may be sent to its host."""

import json
import math
import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import urlsplit

from modeling.errors import ConfigurationError
from modeling.llm.errors import HostNotAllowedError
from modeling.messages import _

# A strict subset of URL syntax, without credentials or a query, so that all parsers agree on the host.
_BASE_URL = re.compile(r"https?://([\w.-]+|\[[\da-f:]+\])(:\d{1,5})?(/[\w.~%/-]*)?", re.ASCII | re.IGNORECASE)


@dataclass(frozen=True, kw_only=True, repr=False)
class Service:
    base_url: str
    model: str
    api_key: str = ""
    # The request format: "dashscope", or "openai", which Gemini and local servers also accept.
    dialect: str = "openai"
    concurrency: int = 4
    max_mb: float = 20
    timeout: float = 300
    retries: int = 5
    # Additional fields for chat requests. There are no defaults, because some model rejects each of them.
    options: Mapping[str, Any] = field(default_factory=dict, hash=False)
    internal_hosts: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        if not _is_valid_base_url(self.base_url):
            raise ConfigurationError(
                _("A service's address must look like https://host/v1, with no user name, password or query.")
            )

    def __repr__(self) -> str:
        return f"<Service {self.model} at {self.host}>"

    @classmethod
    def from_environment(cls, prefix: str = "COGREVIEW_LLM") -> Self | None:
        """Read the `prefix`_* variables. Return None if both BASE_URL and MODEL are unset.

        Raise ConfigurationError if only one of them is set, or if any variable is invalid.
        """
        base_url, model = (os.environ.get(f"{prefix}_{name}", "").strip() for name in ("BASE_URL", "MODEL"))
        if not base_url and not model:
            return None
        if not base_url or not model:
            raise _build_setting_error(
                f"{prefix}_MODEL" if base_url else f"{prefix}_BASE_URL", _("a non-empty value")
            )
        is_dashscope = re.match(r"https://[\w.-]+\.aliyuncs\.com/", base_url)
        settings: dict[str, Any] = ({"dialect": "dashscope", "max_mb": 10} if is_dashscope else {}) | dict(
            _read_optional_settings(prefix)
        )
        internal_hosts = os.environ.get("COGREVIEW_INTERNAL_HOSTS", "").replace(",", " ").lower().split()
        return cls(base_url=base_url, model=model, internal_hosts=frozenset(internal_hosts), **settings)

    @property
    def host(self) -> str:
        return urlsplit(self.base_url).hostname or ""

    @property
    def internal(self) -> bool:
        """Whether `internal_hosts` contains the host, or host:port if another port relays to the internet."""
        return not self.internal_hosts.isdisjoint((self.host, urlsplit(self.base_url).netloc.lower()))

    @property
    def max_bytes(self) -> int:
        return int(self.max_mb * 1e6)

    def is_allowed(self, allowed_hosts: Collection[str]) -> bool:
        """Return whether the host is internal or in `allowed_hosts`."""
        return self.internal or self.host in {host.lower() for host in allowed_hosts}

    def guard(self, allowed_hosts: Collection[str]) -> None:
        """Raise HostNotAllowedError unless the host is allowed. Precedes every request with corpus data."""
        if not self.is_allowed(allowed_hosts):
            raise HostNotAllowedError(
                _("%(host)s is outside the hospital, and no admin has allowed this corpus to be sent there.")
                % {"host": self.host}
            )


def _is_valid_base_url(url: str) -> bool:
    try:
        return bool(_BASE_URL.fullmatch(url)) and urlsplit(url).port != 0
    except ValueError:
        return False


def _read_optional_settings(prefix: str) -> Iterator[tuple[str, Any]]:
    """Yield the name and parsed value of each optional setting that is set."""
    # Each entry is a parser, a validator and a description of the valid values.
    rules: dict[str, tuple[Callable[[str], Any], Callable[[Any], object], str]] = {
        "api_key": (str, re.compile(r"[!-~]+").fullmatch, _("printable ASCII without spaces")),
        "dialect": (str.lower, lambda name: name in ("openai", "dashscope"), _("openai or dashscope")),
        "concurrency": (int, lambda count: count >= 1, _("a positive integer")),
        "max_mb": (float, lambda size: 0 < size < math.inf, _("a positive number")),
        "timeout": (float, lambda seconds: 0 < seconds < math.inf, _("a positive number")),
        "retries": (int, lambda count: count >= 0, _("a non-negative integer")),
        "options": (
            json.loads,
            lambda value: isinstance(value, dict) and {"model", "messages", "stream"}.isdisjoint(value),
            _("a JSON object without the keys model, messages and stream"),
        ),
    }
    for name, (parse_value, is_valid, expected) in rules.items():
        variable = f"{prefix}_{name.upper()}"
        if text := os.environ.get(variable, "").strip():
            try:
                value = parse_value(text)
            except ValueError:
                raise _build_setting_error(variable, expected) from None
            if not is_valid(value):
                raise _build_setting_error(variable, expected)
            yield name, value


def _build_setting_error(variable: str, expected: str) -> ConfigurationError:
    # The message omits the value, which may be an API key pasted into the wrong variable.
    return ConfigurationError(
        _("The setting %(name)s is missing or not valid: expected %(expected)s.")
        % {"name": variable, "expected": expected}
    )
