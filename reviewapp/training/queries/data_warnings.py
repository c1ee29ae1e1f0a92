"""Properties of a run's data that affect how its test metrics are interpreted."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import Any

from django.db.models import Q, QuerySet
from django.utils.translation import gettext as _

from modeling.normalization import fold_participant_code
from reviewapp.models import LabelChange, Recording, Run, RunRecording, Split
from reviewapp.training.queries.datasets import SUBSET_SEPARATOR, TRAINING_SPLITS


def find_same_code_recordings(run: Run, recordings: QuerySet[Recording]) -> set[int]:
    """Return the ids of `recordings` whose participant code `run` was trained on in another corpus.

    A match is no proof of identity, because unrelated corpora share codes such as "001".
    """
    training = Recording.objects.filter(uses__run=run, uses__split__in=TRAINING_SPLITS)
    corpus_ids_by_code = defaultdict(set)
    for corpus_id, code in training.values_list("corpus", "visit__participant__code").distinct():
        corpus_ids_by_code[fold_participant_code(code)].add(corpus_id)
    return {
        pk
        for pk, corpus_id, code in recordings.values_list("pk", "corpus", "visit__participant__code")
        if corpus_ids_by_code[fold_participant_code(code)] - {corpus_id}
    }


def count_data_issues(
    recordings: QuerySet[Recording], runs: Sequence[Run] = (), planned_participant_ids: Collection[int] = ()
) -> dict[str, int]:
    """Count what `runs` omit from `recordings`, and their test recordings with a shared code."""
    unsplit_ids = recordings.filter(visit__participant__split=Split.NONE).values_list(
        "visit__participant", flat=True
    )
    # A generation-only run trains on an unlabelled recording that has a target.
    training = RunRecording.objects.filter(run__in=runs, split__in=TRAINING_SPLITS)
    same_code_ids: set[int] = set()
    for run in runs if recordings.values("corpus").distinct().count() > 1 else ():
        same_code_ids |= find_same_code_recordings(run, run.get_recordings(Split.TEST))
    return {
        "participants_without_split": len(set(unsplit_ids).difference(planned_participant_ids)),
        "unlabelled": recordings.filter(visit__label="").exclude(pk__in=training.values("recording")).count(),
        "same_code": len(same_code_ids),
    }


def count_run_data_issues(run: Run) -> dict[str, int]:
    """Return `count_data_issues` for the corpora and tasks of `run`."""
    requested = Q(corpus__name__in=run.data.split(SUBSET_SEPARATOR))
    for corpus_id, task_id in run.members.values_list("recording__corpus", "recording__task").distinct():
        requested |= Q(corpus=corpus_id, task=task_id)
    return count_data_issues(Recording.objects.filter(requested), [run])


def count_changed_labels(recordings: QuerySet[Recording], since: datetime) -> dict[str, int]:
    return {"changed_labels": LabelChange.objects.filter_affecting(recordings, since).count()}


def format_warnings(counts: Mapping[str, Any]) -> list[str]:
    """Return a sentence for each known key of `counts` whose value is not 0."""
    messages = {
        "changed_labels": _(
            "Labels corrected since training was started: %(count)d. Test figures use the current labels, "
            "but the models may have been trained on the old ones."
        ),
        "trained_on": _(
            "Test recordings excluded from the figures, because their audio is also in the training or dev "
            "set: %(count)d."
        ),
        "without_prediction": _("Recordings with no readable prediction, counted as wrong: %(count)d."),
        "participants_without_split": _(
            "Participants who have no split, and are neither trained on nor tested: %(count)d."
        ),
        "unlabelled": _("Recordings without a label, left out of training and test figures: %(count)d."),
        "same_code": _(
            "Recordings whose participant code also belongs to a training participant of another corpus: "
            "%(count)d. They are not excluded. If these are the same people, the results are too good."
        ),
    }
    return [message % {"count": counts[key]} for key, message in messages.items() if counts.get(key)]
