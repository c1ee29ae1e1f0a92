"""Assign participants to splits. A participant's split is immutable once a run has used it."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import batched

from django.db import models, transaction
from django.db.models import QuerySet
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from modeling.errors import InvalidInputError, InvalidStateError
from modeling.sampling.splits import build_component_lookup, draw_splits
from reviewapp.audit.services import record_event
from reviewapp.corpora.queries.variables import get_groupable_variable, group_visits
from reviewapp.models import (
    Corpus,
    Participant,
    PendingImport,
    Recording,
    RunRecording,
    Split,
    User,
    Variable,
)

BATCH_SIZE = 10_000
PARTICIPANT = "visit__participant__code"


class SplitScope(models.TextChoices):
    UNSPLIT = "unsplit", gettext_lazy("Only participants who have no split")
    KEEP_TEST = "keep-test", gettext_lazy("Everyone outside the test set, which stays as it is")
    EVERYONE = "everyone", gettext_lazy("Everyone: the present test set is given up")


# The splits whose participants a scope leaves unchanged.
FIXED_SPLITS = {
    SplitScope.UNSPLIT: [Split.TRAIN, Split.DEV, Split.TEST],
    SplitScope.KEEP_TEST: [Split.TEST],
    SplitScope.EVERYONE: [],
}


def draw_corpus_splits(
    *,
    corpus: Corpus,
    scope: str,
    test: int,
    dev: int,
    seed: int,
    stratify_by: Sequence[str] = (),
    actor: User | None,
) -> None:
    """Assign labelled participants. `test` and `dev` are percentages of each class's recordings.

    `stratify_by` names variables. The draw runs outside the transaction, which only checks and writes.
    """
    PendingImport.require_none(corpus)
    test = 0 if scope == SplitScope.KEEP_TEST else test
    if min(test, dev) < 0 or test + dev > 90:
        raise InvalidInputError(
            _("test (%(test)d) and dev (%(dev)d) must not be negative, and their sum must be at most 90.")
            % {"test": test, "dev": dev}
        )
    variables = [get_groupable_variable(corpus, name) for name in sorted(set(stratify_by))]
    state = _load_split_state(corpus)
    fixed_splits = FIXED_SPLITS[SplitScope(scope)]
    recordings = corpus.recordings.exclude(visit__participant__split__in=fixed_splits).exclude(
        visit__label=""
    )
    participants = corpus.participants.filter(pk__in=recordings.values("visit__participant"))
    _check_unused(participants)
    rows = list(
        recordings.order_by("visit").values_list("visit__participant", PARTICIPANT, "visit", "visit__label")
    )
    if not rows:
        raise InvalidStateError(_("There are no such participants with a label."))

    get_speaker = _load_speaker_lookup(corpus)
    fixed_rows = (
        corpus.participants.filter(split__in=fixed_splits).order_by("split").values_list("code", "split")
    )
    splits_by_speaker = {get_speaker(code): split for code, split in fixed_rows}
    unassigned = [
        (speaker, visit_id, label)
        for _participant_id, code, visit_id, label in rows
        if (speaker := get_speaker(code)) not in splits_by_speaker
    ]
    splits_by_speaker |= draw_splits(
        [(speaker, label) for speaker, _visit_id, label in unassigned],
        test=test / 100,
        dev=dev / 100,
        seed=seed,
        strata=_build_strata(unassigned, variables) if variables else None,
    )
    ids_by_split = defaultdict(set)
    for participant_id, code, *_rest in rows:
        ids_by_split[splits_by_speaker[get_speaker(code)]].add(participant_id)
    detail = f"{scope}, test {test}%, dev {dev}%, seed {seed}"
    with transaction.atomic():
        _check_unused(participants)
        if _load_split_state(corpus) != state:
            raise InvalidStateError(
                _("Nothing was saved, because the corpus changed during the draw. Try again.")
            )
        for split, ids in ids_by_split.items():
            for batch in batched(ids, BATCH_SIZE, strict=False):
                Participant.objects.filter(pk__in=batch).update(split=split, drawn_for_dev=split == Split.DEV)
        record_event(actor, "corpus.split_drawn", corpus, ", by ".join([detail, *map(str, variables)]))


@transaction.atomic
def move_participant(*, participant: Participant, split: str, actor: User) -> None:
    if split != participant.split:
        row = Participant.objects.filter(pk=participant.pk)
        _check_unused(row)
        row.update(split=split, drawn_for_dev=False)
        record_event(actor, "participant.moved", participant, f"{participant.split or '-'} > {split or '-'}")


def _check_unused(participants: QuerySet[Participant]) -> None:
    if use := RunRecording.objects.filter(recording__visit__participant__in=participants).first():
        raise InvalidStateError(
            _(
                "%(run)s has used this split, so it cannot change. "
                "For another one, import the corpus under a new name."
            )
            % {"run": use.run}
        )


def _load_speaker_lookup(corpus: Corpus) -> Callable[[str], str]:
    """Return a function that maps participants who share a recording to the same code."""
    duplicates = Recording.objects.filter(corpus=corpus).exclude(same_as=None)
    return build_component_lookup(duplicates.values_list(PARTICIPANT, f"same_as__{PARTICIPANT}"))


def _load_split_state(corpus: Corpus) -> tuple[list, list]:
    """Return the stored splits and duplicate links. A draw is valid only while they are unchanged."""
    duplicates = corpus.recordings.exclude(same_as=None).order_by("pk")
    return list(corpus.participants.order_by("pk").values_list("pk", "split")), list(
        duplicates.values_list("pk", "same_as")
    )


def _build_strata(rows: Sequence[tuple[str, int, str]], variables: Sequence[Variable]) -> dict[str, str]:
    """Return the label and groups of each speaker's first visit, given (speaker, visit id, label) rows."""
    group_indexes = [
        {
            visit_id: index
            for index, group in enumerate(group_visits(variable))
            for visit_id in group.visit_ids
        }
        for variable in variables
    ]
    return {
        speaker: repr([label, *(indexes.get(visit_id) for indexes in group_indexes)])
        for speaker, visit_id, label in reversed(rows)
    }
