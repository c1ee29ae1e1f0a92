"""Extract keywords and categories from explanations, locally or with the text service."""

import json
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from django.utils.translation import gettext as _

from modeling.errors import InvalidStateError
from modeling.llm.errors import RequestError
from modeling.llm.service import Service
from modeling.llm.text_extraction import extract_keywords, read_category
from modeling.metrics import hit_rate
from reviewapp.models import Corpus, Recording, Reply
from reviewapp.providers.queries import get_allowed_hosts
from reviewapp.providers.services.configuration import (
    get_service,
    require_service,
)
from reviewapp.providers.services.prompts import load_prompts
from reviewapp.providers.services.response_cache import (
    LLMRequest,
    compute_cache_key,
    send_requests,
    wrap_parsing_request,
)

Texts = Sequence[tuple[Recording, str]]
Progress = Callable[[int, int], None]
LOCAL_READER = "local"


class TextPair(NamedTuple):
    """Two explanations of `recording`. Text metrics compare `candidate` against `reference`."""

    recording: Recording
    candidate: str
    reference: str


@dataclass(frozen=True)
class KeywordComparison:
    candidate_keywords: list[str]
    reference_keywords: list[str]
    hit_rate: float | None
    extractor: str


def require_keyword_service(model: str, corpora: Iterable[Corpus]) -> Service:
    """Return the text service. Raise InvalidStateError if `model` is given and is not the service's model."""
    service = require_service("text", corpora)
    if model and service.model != model:
        raise InvalidStateError(
            _(
                "The keywords so far came from %(before)s, but the service is now %(now)s. Choose the "
                "extractor again."
            )
            % {"before": model, "now": service.model}
        )
    return service


def build_keyword_requests(model: str, texts: Texts) -> list[LLMRequest]:
    prompts, serialize = load_prompts(), partial(json.dumps, ensure_ascii=False)
    return [
        LLMRequest(
            recording,
            compute_cache_key(model, prompts.build_keywords_prompt(text).text),
            wrap_parsing_request(extract_keywords, text, prompts, serialize=serialize),
        )
        for recording, text in texts
    ]


def list_texts(pairs: Iterable[TextPair]) -> Texts:
    """Return the non-empty texts of `pairs`, each with its recording."""
    return [(recording, text) for recording, *texts in pairs for text in texts if text]


def compare_keywords(
    pairs: Collection[TextPair], *, model: str, progress: Progress
) -> list[KeywordComparison | RequestError]:
    """Return the keywords and hit rate of each pair, or the error of its first failed request."""
    keywords_by_text = _extract_keywords(list_texts(pairs), model, progress)

    def compare_pair(pair: TextPair) -> KeywordComparison | RequestError:
        candidate, reference = (
            keywords_by_text.get(pair.candidate, []),
            keywords_by_text.get(pair.reference, []),
        )
        if isinstance(candidate, RequestError):
            return candidate
        if isinstance(reference, RequestError):
            return reference
        return KeywordComparison(
            candidate,
            reference,
            hit_rate.compute_hit_rate(candidate, reference),
            model or hit_rate.LOCAL_EXTRACTOR_NAME,
        )

    return list(map(compare_pair, pairs))


def _extract_keywords(texts: Texts, model: str, progress: Progress) -> dict[str, list[str] | RequestError]:
    """Return the keywords of each text. An empty `model` selects the local extractor."""
    if not (model and texts):
        return {text: hit_rate.extract_keywords(text) for _recording, text in texts}
    service = require_keyword_service(model, {recording.corpus for recording, _text in texts})
    requests = build_keyword_requests(model, texts)
    responses = dict(send_requests(service, requests, progress))
    return {
        text: json.loads(response.text) if isinstance(response := responses[request], Reply) else response
        for (_recording, text), request in zip(texts, requests, strict=True)
    }


def get_category_service(corpus_ids: Iterable[int]) -> Service | None:
    """Return the text service, or None if it is unset or not allowed for `corpus_ids`."""
    service = get_service("text")
    return service if service and service.is_allowed(get_allowed_hosts(corpus_ids)) else None


def extract_categories(
    service: Service, texts: Texts, progress: Progress
) -> dict[Recording, Reply | RequestError]:
    """Return each recording's response, whose `text` is the stated category or empty."""
    prompts = load_prompts()
    requests = [
        LLMRequest(
            recording,
            compute_cache_key(
                service.model, prompts.build_category_prompt(text, recording.corpus.labels).text
            ),
            wrap_parsing_request(read_category, text, recording.corpus.labels, prompts),
        )
        for recording, text in texts
    ]
    return {request.recording: response for request, response in send_requests(service, requests, progress)}
