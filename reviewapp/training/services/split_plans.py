"""The splits that a corpus needs before training. They are drawn without the write lock, then stored."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import batched

from django.utils.translation import gettext as _

from modeling.errors import InvalidStateError
from modeling.grouping import group_by
from modeling.sampling.splits import build_component_lookup, draw_dev, draw_splits
from reviewapp.audit.services import record_event
from reviewapp.core.db.write_lock import commit_and_pause
from reviewapp.models import Corpus, Participant, Split, User

TEST_PERCENT, DEV_PERCENT, SEED = 20, 16, 42
# Below SQLite's limit of 32,766 query parameters.
ID_BATCH_SIZE = 10_000
PARTICIPANT_CODE = "visit__participant__code"


@dataclass
class SplitPlan:
    corpus: Corpus
    # The stored and the planned split, by the id of each participant whose split changes.
    changes: dict[int, tuple[str, str]] = field(default_factory=dict)
    draws_test: bool = False
    draws_dev: bool = False


def plan_splits(corpus: Corpus) -> SplitPlan:
    """Plan a dev split over all tasks if `corpus` has none, and a test split if it has no splits at all."""
    plan = SplitPlan(corpus)
    participants = list(corpus.participants.values_list("pk", "code", "split"))
    splits = {code: split for _pk, code, split in participants}
    if {Split.TRAIN, Split.DEV} <= set(splits.values()):
        return plan
    recordings = corpus.recordings.all()
    rows = list(recordings.values_list(PARTICIPANT_CODE, "visit__label"))
    # Participants who share a recording are drawn as one speaker.
    copies = corpus.recordings.exclude(same_as=None)
    get_speaker = build_component_lookup(copies.values_list(PARTICIPANT_CODE, f"same_as__{PARTICIPANT_CODE}"))

    if not any(splits.values()) and (labelled := [(code, label) for code, label in rows if label]):
        # After a run has trained on every participant, the corpus could never have a test split.
        speaker_labels = [(get_speaker(code), label) for code, label in labelled]
        drawn = draw_splits(speaker_labels, test=TEST_PERCENT / 100, dev=DEV_PERCENT / 100, seed=SEED)
        splits |= {code: drawn[get_speaker(code)] for code, _label in labelled}
        plan.draws_test = True
    elif Split.TRAIN not in splits.values():
        splits = {code: split or Split.TRAIN for code, split in splits.items()}

    if Split.DEV not in splits.values():
        used_codes = corpus.recordings.filter(uses__split=Split.TRAIN).values_list(
            PARTICIPANT_CODE, flat=True
        )
        trained_on = set(map(get_speaker, used_codes.distinct()))
        candidates = [
            (code, label)
            for code, label in rows
            if splits.get(code) == Split.TRAIN and get_speaker(code) not in trained_on
        ]
        dev_speakers = draw_dev((get_speaker(code), label) for code, label in candidates)
        splits |= {code: Split.DEV for code, _label in candidates if get_speaker(code) in dev_speakers}
        plan.draws_dev = bool(dev_speakers)
    plan.changes = {pk: (split, splits[code]) for pk, code, split in participants if split != splits[code]}
    return plan


def get_planned_splits(plans: Iterable[SplitPlan]) -> dict[int, str]:
    """Return the planned split by the id of each participant that `plans` change."""
    return {pk: planned for plan in plans for pk, (_stored, planned) in plan.changes.items()}


def store_splits(*, plan: SplitPlan, actor: User | None) -> None:
    """Store `plan`. Raise InvalidStateError if one of its participants was moved or deleted meanwhile."""
    if not plan.changes:
        return
    ids_by_change = group_by(plan.changes, lambda pk: plan.changes[pk])
    with commit_and_pause():
        for (stored, planned), ids in ids_by_change.items():
            for batch in batched(ids, ID_BATCH_SIZE, strict=False):
                # `planned` also matches, because a concurrent request stores the same plan.
                participants = Participant.objects.filter(pk__in=batch, split__in=(stored, planned))
                if participants.update(split=planned, drawn_for_dev=planned == Split.DEV) < len(batch):
                    raise build_data_changed_error()
        if plan.draws_test:
            detail = f"unsplit, test {TEST_PERCENT}%, dev {DEV_PERCENT}%, seed {SEED}"
            record_event(actor, "corpus.split_drawn", plan.corpus, detail)
        if plan.draws_dev:
            record_event(actor, "corpus.dev_drawn", plan.corpus)


def build_data_changed_error() -> InvalidStateError:
    return InvalidStateError(
        _("A participant was moved to another split or deleted while the data was validated. Start again.")
    )
