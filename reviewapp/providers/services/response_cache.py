"""Send requests to a service, and cache each response so that no request is paid twice."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import batched
from typing import Any

from modeling.llm.errors import RequestError
from modeling.llm.pool import map_concurrently
from modeling.llm.response import LLMResponse
from modeling.llm.service import Service
from reviewapp.models import Recording, Reply
from reviewapp.providers.queries import get_allowed_hosts


@dataclass(frozen=True, eq=False)
class LLMRequest:
    recording: Recording
    key: str
    # Called with a client and `allowed_hosts`. The response's `text` is cached.
    send: Callable[..., LLMResponse]
    # Other corpora whose data the request contains.
    other_corpus_ids: Sequence[int] = ()


def wrap_parsing_request(
    send: Callable[..., tuple[Any, LLMResponse]], *args: Any, serialize: Callable[[Any], str] = str
) -> Callable[..., LLMResponse]:
    """Adapt `send(client, *args)`, which returns a parsed value and its response, to `LLMRequest.send`.

    The cached `text` is the serialized value, or "" if the value is None.
    """

    def send_request(client: Any, allowed_hosts: set[str]) -> LLMResponse:
        value, response = send(client, *args, allowed_hosts=allowed_hosts)
        return replace(response, text="" if value is None else serialize(value))

    return send_request


def compute_cache_key(*inputs: Any) -> str:
    return hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()


def get_cached_responses(keys: Sequence[str]) -> dict[str, Reply]:
    return {
        row.question: row
        for batch in batched(keys, 500, strict=False)
        for row in Reply.objects.filter(question__in=batch)
    }


def count_uncached_requests(requests: Sequence[LLMRequest]) -> int:
    keys = list({request.key for request in requests})
    return len(keys) - len(get_cached_responses(keys))


def send_requests(
    service: Service, requests: Sequence[LLMRequest], progress: Callable[[int, int], None]
) -> Iterator[tuple[LLMRequest, Reply | RequestError]]:
    """Yield each of `requests` with its cached or new response, or with its error."""
    from modeling.llm.client import Client  # Imports openai, which the web process does not need.

    cached, pending_by_key = get_cached_responses([request.key for request in requests]), defaultdict(list)
    for request in requests:
        if request.key in cached:
            yield request, cached[request.key]
        else:
            pending_by_key[request.key].append(request)

    # A generator, so that permissions are read before each request and a revocation stops the job.
    guarded_requests = (
        (
            first_request,
            get_allowed_hosts([first_request.recording.corpus_id, *first_request.other_corpus_ids]),
        )
        for first_request, *_duplicates in pending_by_key.values()
    )
    progress(0, len(pending_by_key))
    with Client(service) as client:
        outcomes = map_concurrently(
            lambda item: item[0].send(client, allowed_hosts=item[1]), guarded_requests, service.concurrency
        )
        for done_count, ((first_request, _hosts), outcome) in enumerate(outcomes, 1):
            response = (
                outcome if isinstance(outcome, RequestError) else _store_response(first_request, outcome)
            )
            yield from ((request, response) for request in pending_by_key[first_request.key])
            progress(done_count, len(pending_by_key))


def _store_response(request: LLMRequest, response: LLMResponse) -> Reply:
    fields = asdict(response) | {"model": response.model[:200]}
    return Reply.objects.get_or_create(question=request.key, recording=request.recording, defaults=fields)[0]
