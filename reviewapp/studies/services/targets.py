"""Clinicians' revisions as training targets."""

from collections import Counter
from dataclasses import dataclass

from django.db import transaction
from django.db.models import Avg
from django.utils.translation import gettext as _

from modeling.errors import InvalidInputError, InvalidStateError
from reviewapp.audit.services import record_event
from reviewapp.explanations.services import sources
from reviewapp.models import Arm, Explanation, Rating, Revision, Source, Split, Submission, User

LOWEST_SCORE = 3.0


@dataclass(frozen=True)
class TargetsPlan:
    revisions: dict[int, str]  # by recording
    scored_low: set[int]  # training recordings that are excluded from training
    excluded: dict[str, int]  # revisions, by reason: test, dev, no_split, low or superseded

    @property
    def counts(self) -> dict[str, object]:
        return {"used": len(self.revisions), "scored_low": len(self.scored_low), "left_out": self.excluded}


def plan_targets(*, arm: Arm, lowest_score: float = LOWEST_SCORE, keep_revised: bool = False) -> TargetsPlan:
    """Select the revisions, excluding explanations with a mean below `lowest_score` on any criterion."""
    recording = "submission__assignment__case__recording"
    split = f"{recording}__visit__participant__split"
    ratings = Rating.objects.filter(
        arm=arm, submission__in=Submission.objects.filter_counted(), **{split: Split.TRAIN}
    )
    means = ratings.values_list(recording, "criterion").annotate(mean=Avg("score"))
    low = {pk for pk, _criterion, mean in means if mean < lowest_score}

    texts: dict[int, str] = {}
    excluded = Counter(dict.fromkeys(("test", "dev", "no_split", "low", "superseded"), 0))
    revisions = Revision.objects.filter_current(arm.study_id).filter(arm=arm).order_by("-pk")
    for pk, split_name, text in revisions.values_list(recording, split, "text"):
        if split_name != Split.TRAIN:
            excluded[split_name or "no_split"] += 1
        elif pk in low and not keep_revised:
            excluded["low"] += 1
        elif pk in texts:
            excluded["superseded"] += 1
        else:
            texts[pk] = text
    return TargetsPlan(texts, low - set(texts), dict(excluded))


@transaction.atomic
def create_targets_source(
    *, arm: Arm, name: str, lowest_score: float = LOWEST_SCORE, keep_revised: bool = False, actor: User | None
) -> tuple[Source, TargetsPlan]:
    """Create a source of revisions. For other recordings, `Source.targets` uses the revised source."""
    plan = plan_targets(arm=arm, lowest_score=lowest_score, keep_revised=keep_revised)
    if not plan.revisions:
        raise InvalidStateError(
            _("No revision can be used. Only those of training participants may enter training.")
        )
    source = sources.get_or_create_source(name=name, kind=Source.Kind.REVISIONS)
    if source.base_id:
        raise InvalidInputError(
            _("The source “%(name)s” belongs to something else. Choose another name.") % {"name": name}
        )
    source.base = arm.source
    source.save(update_fields=["base"])
    source.scored_low.set(plan.scored_low)
    Explanation.objects.bulk_create(
        Explanation(source=source, recording_id=pk, text=text) for pk, text in plan.revisions.items()
    )
    record_event(actor, "source.made_from_revisions", source, f"study:{arm.study_id}")
    return source, plan
