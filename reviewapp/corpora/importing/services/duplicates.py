"""Detect recordings of one corpus that contain the same audio."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from django.db.models import Subquery

from modeling.audio import matching
from modeling.audio.matching import Match
from modeling.sampling.splits import build_component_lookup
from reviewapp.corpora.importing.staging import StagedAudio
from reviewapp.models import Corpus, Recording


def find_duplicates(corpus: Corpus, staged: Mapping[str, StagedAudio]) -> list[Match]:
    """Compare the `staged` recordings with each other and with stored ones. Call outside a transaction."""
    if not staged:
        return []
    stored_rows = Recording.objects.filter(corpus=corpus.pk or 0).values_list("code", "sha256", "contour")
    new_rows = [(code, audio.sha256, bytes.fromhex(audio.contour)) for code, audio in staged.items()]
    first_code_by_hash: dict[str, str] = {}
    contours, exact_matches = {}, []
    for code, sha256, contour in (*stored_rows, *new_rows):
        if first_code_by_hash.setdefault(sha256, code) == code:
            contours[code] = bytes(contour)
        elif code in staged:
            exact_matches.append(Match(first_code_by_hash[sha256], code, 1))
    return [*exact_matches, *matching.find_matches(contours, staged)]


def group_duplicates(corpus: Corpus, matches: Sequence[Match], new_codes: Iterable[str]) -> list[list[str]]:
    """Return the codes of each group of duplicates, earliest first. `new_codes` are in insertion order."""
    if not matches:
        return []
    rows = Recording.objects.filter(corpus=corpus.pk or 0).order_by("pk").values_list("code", "same_as__code")
    stored_pairs = [(code, original) for code, original in rows if original]
    get_root = build_component_lookup([*stored_pairs, *((match.first, match.second) for match in matches)])
    groups = defaultdict(list)
    for code in (*(code for code, _original in rows), *new_codes):
        groups[get_root(code)].append(code)
    matched_roots = {get_root(match.first) for match in matches}
    return [codes for root, codes in groups.items() if root in matched_roots and len(codes) > 1]


def mark_duplicates(corpus: Corpus, original_code: str, duplicate_codes: Sequence[str]) -> None:
    original = corpus.recordings.filter(code=original_code).values("pk")
    corpus.recordings.filter(code__in=duplicate_codes).update(same_as=Subquery(original))
