"""Select and validate the data of new runs. Nothing here writes, so none of it needs the write lock."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace

from django.db.models import F, QuerySet
from django.utils.translation import gettext as _

from modeling.checks import format_name_list
from modeling.errors import InvalidStateError
from modeling.pretrained import hub
from modeling.records import Sample
from reviewapp.corpora.services.samples import build_samples
from reviewapp.models import Explanation, PendingImport, Recording, Source, Split
from reviewapp.providers.services.response_cache import compute_cache_key
from reviewapp.training.queries.datasets import (
    SUBSET_SEPARATOR,
    TRAINING_SPLITS,
    CorpusSubset,
    Dataset,
    select_subset_recordings,
)
from reviewapp.training.queries.methods import Method


@dataclass(frozen=True)
class RunPlan:
    method: Method
    recipe: str
    description: str
    targets: Source | None
    recording_ids_by_split: Mapping[str, Sequence[int]]

    @property
    def recording_count(self) -> int:
        return sum(map(len, self.recording_ids_by_split.values()))


def require_models(methods: Sequence[Method], subsets: Sequence[CorpusSubset]) -> None:
    """Check that the pretrained models are available. It may use the network, so hold no write lock."""
    recordings = Recording.objects.filter(corpus__in=[subset.corpus for subset in subsets])
    languages = set(recordings.values_list("language", flat=True))
    for name, patterns in sorted(
        {model for method in methods for model in method.list_required_models(languages)}
    ):
        hub.require_model(name, patterns)


def plan_runs(
    methods: Sequence[Method],
    training_subsets: Sequence[CorpusSubset],
    test_subsets: Sequence[CorpusSubset],
    targets: Source | None,
    planned_splits: Mapping[int, str],
) -> list[RunPlan]:
    """Return a plan for each of `methods`, which differ only in their seed.

    `planned_splits` overrides the stored split by participant id. Raise InvalidStateError for unusable data.
    """
    for subset in (*training_subsets, *test_subsets):
        PendingImport.require_none(subset.corpus)
    dataset = _build_dataset(methods[0], training_subsets, test_subsets, targets, planned_splits)
    description = SUBSET_SEPARATOR.join(sorted(set(map(str, training_subsets))))
    ids = {split: [recording.pk for recording in samples] for split, samples in dataset.samples.items()}
    return [
        RunPlan(method, compute_recipe(method, dataset), description, dataset.targets, ids)
        for method in methods
    ]


def compute_recipe(method: Method, dataset: Dataset) -> str:
    return compute_cache_key(
        method.kind, method.settings, dataset.targets and dataset.targets.pk, dataset.fingerprint
    )


def _build_dataset(
    method: Method,
    training_subsets: Sequence[CorpusSubset],
    test_subsets: Sequence[CorpusSubset],
    targets: Source | None,
    planned_splits: Mapping[int, str],
) -> Dataset:
    def get_ids(recordings: QuerySet[Recording], split: str) -> set[int]:
        rows = recordings.values_list("pk", "visit__participant", "visit__participant__split")
        return {
            pk for pk, participant_id, stored in rows if planned_splits.get(participant_id, stored) == split
        }

    training, testing = select_subset_recordings(training_subsets), select_subset_recordings(test_subsets)
    targets = (
        (targets or _get_default_targets(training, get_ids(training, Split.TRAIN)))
        if method.generates
        else None
    )
    ids_by_split = {
        Split.TRAIN: get_ids(targets.exclude_low_scored(training) if targets else training, Split.TRAIN),
        Split.DEV: get_ids(training, Split.DEV),
        Split.TEST: get_ids(testing, Split.TEST),
    }
    all_samples = build_samples(training | testing, targets, transcripts=method.reads_transcripts)

    def is_included(recording: Recording, sample: Sample, split: str) -> bool:
        # A clinic visit is recorded before it is scored. A missing label in an import remains an error.
        if split == Split.TEST or sample.label or recording.imported_path:
            return True
        return bool(sample.target) and not method.requires_labels

    samples: dict[str, dict[Recording, Sample]] = {
        split: {
            recording: sample
            for recording, sample in all_samples.items()
            if recording.pk in ids and is_included(recording, sample, split)
        }
        for split, ids in ids_by_split.items()
    }
    original_targets = targets
    while original_targets and original_targets.base:
        original_targets = original_targets.base
    if original_targets and original_targets != targets:
        # Revisions apply only to the train split, in which a planned dev participant is still stored.
        texts = original_targets.get_target_texts(training)
        for recording, sample in samples[Split.DEV].items():
            samples[Split.DEV][recording] = replace(sample, target=texts.get(recording.pk))
    dataset = Dataset(samples, targets)
    training_ids = {recording.pk for split in TRAINING_SPLITS for recording in samples[split]}
    if problems := [
        *method.find_data_problems(dataset.train, dataset.dev),
        *_find_outdated_targets(original_targets, training, training_ids),
    ]:
        raise InvalidStateError("\n".join(problems))
    return dataset


def _find_outdated_targets(
    targets: Source | None, recordings: QuerySet[Recording], training_ids: Container[int]
) -> list[str]:
    teacher_explanations = Explanation.objects.filter(
        source=targets, source__kind=Source.Kind.TEACHER, recording__in=recordings
    )
    outdated = teacher_explanations.exclude(prediction=F("recording__visit__label"))
    codes = [code for pk, code in outdated.values_list("recording", "recording__code") if pk in training_ids]
    message = _(
        "The teacher explained these under a label that has since changed: %(names)s. Teach again under a "
        "new source name."
    )
    return [message % {"names": format_name_list(codes)}] if codes else []


def _get_default_targets(recordings: QuerySet[Recording], train_ids: Container[int]) -> Source:
    """Return the only source that explains the train split. Raise InvalidStateError unless there is one."""
    rows = Explanation.objects.filter(recording__in=recordings, source__run=None).values_list(
        "source", "recording"
    )
    sources = list(Source.objects.filter(pk__in={source_id for source_id, pk in rows if pk in train_ids}))
    if not sources:
        raise InvalidStateError(
            _(
                "The training recordings have no explanations to learn from. "
                "Add some, or train for classification only."
            )
        )
    if len(sources) > 1:
        raise InvalidStateError(
            _("Choose the source of the target explanations: %(names)s.")
            % {"names": ", ".join(map(str, sources))}
        )
    return sources[0]
