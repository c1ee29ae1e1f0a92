"""Validation of training data, before any model is loaded."""

from collections import Counter
from collections.abc import Iterable, Sequence

from modeling.labels import CLASSES
from modeling.messages import _
from modeling.records import Sample
from modeling.settings import Settings

MAX_LISTED_NAMES = 5


def get_head_classes(samples: Iterable[Sample]) -> tuple[str, ...]:
    """Return the union of the classes that `samples` declare, in the order of `CLASSES`."""
    declared = {label for sample in samples for label in sample.classes}
    return tuple(label for label in CLASSES if label in declared)


def check_data(train: Sequence[Sample], dev: Sequence[Sample], settings: Settings) -> list[str]:
    """Return a message for each problem that prevents training with `settings`."""
    return check_splits(
        train,
        dev,
        audio=settings.accepts_audio,
        transcripts=not settings.accepts_audio,
        labels=settings.classifies,
        targets=settings.generates,
    )


def check_splits(
    train: Sequence[Sample],
    dev: Sequence[Sample] | None,
    *,
    audio: bool,
    transcripts: bool = False,
    labels: bool = True,
    targets: bool = False,
) -> list[str]:
    """Return a message for each problem. The flags select the required inputs. `dev` is None if unused."""
    problems = []
    samples = [*train, *(dev or ())]

    def add_problem(message: str, names: Iterable[str]) -> None:
        if sorted_names := sorted(names):
            problems.append(message % {"count": len(sorted_names), "names": format_name_list(sorted_names)})

    if not train:
        problems.append(_("There are no training recordings."))
    if dev is not None and not dev:
        problems.append(_("There are no dev recordings, and they are needed to choose the checkpoint."))
    add_problem(
        _("Recordings given more than once (%(count)s): %(names)s."),
        (sample_id for sample_id, count in Counter(sample.id for sample in samples).items() if count > 1),
    )
    add_problem(
        _("Participants in both the training and the dev split (%(count)s): %(names)s."),
        {sample.participant for sample in train} & {sample.participant for sample in dev or ()},
    )
    if audio:
        add_problem(
            _("Recordings whose audio file is missing (%(count)s): %(names)s."),
            (sample.id for sample in samples if not sample.audio.is_file()),
        )
    if transcripts:
        add_problem(
            _("Recordings without a transcript (%(count)s): %(names)s."),
            (sample.id for sample in samples if sample.transcript is None),
        )
    if labels:
        add_problem(
            _("Recordings without a label (%(count)s): %(names)s."),
            (sample.id for sample in samples if sample.label is None),
        )
        add_problem(
            _("Recordings whose label is not a class of their corpus (%(count)s): %(names)s."),
            (sample.id for sample in samples if sample.label not in (None, *sample.classes)),
        )
        if train:
            add_problem(
                _("Classes without a training recording: %(names)s."),
                set(get_head_classes(samples)) - {sample.label for sample in train if sample.label},
            )
    if targets:
        add_problem(
            _("Recordings without a target explanation (%(count)s): %(names)s."),
            (sample.id for sample in samples if not (sample.target or "").strip()),
        )
    return problems


def format_name_list(names: Sequence[str]) -> str:
    return ", ".join(names[:MAX_LISTED_NAMES]) + ("…" if len(names) > MAX_LISTED_NAMES else "")
