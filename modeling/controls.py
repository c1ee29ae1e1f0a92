"""Control baselines that ignore speech content: the majority class, and a regression on pause timing."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from modeling.audio import waveform
from modeling.audio.silence import compute_timing_features
from modeling.checks import check_splits, get_head_classes
from modeling.errors import InsufficientMemoryError, InvalidInputError, UserFacingError
from modeling.logistic import LogisticClassifier
from modeling.messages import _
from modeling.records import Prediction, Progress, Sample, add_sample_context
from modeling.settings import require_choice

CONTROLS = ("majority", "silence")


def fit_and_predict(
    train: Sequence[Sample],
    dev: Sequence[Sample],
    test: Sequence[Sample],
    control: str,
    on_progress: Callable[[Progress], object] = lambda progress: None,
) -> list[Prediction]:
    """Fit `control` on `train`, and return one prediction per `test` sample, in order. `dev` is unused."""
    require_choice("control", control, CONTROLS)
    if problems := check_splits(train, None, audio=control == "silence"):
        raise InvalidInputError(" ".join(problems))
    if control == "majority":
        counts = Counter(sample.label for sample in train)
        return [Prediction(sample.id, label=max(sample.classes, key=counts.__getitem__)) for sample in test]
    try:
        return _run_silence_control(sorted(train, key=lambda sample: sample.id), test, on_progress)
    except MemoryError as error:
        raise InsufficientMemoryError(
            _("The computer ran out of memory. Close other programs, or split the longest recordings.")
        ) from error


def _run_silence_control(
    train: Sequence[Sample], test: Sequence[Sample], on_progress: Callable[[Progress], object]
) -> list[Prediction]:
    classes, sample_count = get_head_classes(train), len(train) + len(test)
    feature_rows = []
    for sample in train:
        try:
            feature_rows.append(_extract_features(sample))
        except UserFacingError as error:
            raise add_sample_context(sample, error) from error
        on_progress(Progress("features", len(feature_rows), sample_count))
    class_indices = [classes.index(sample.label or "") for sample in train]
    model = LogisticClassifier(np.array(feature_rows), np.array(class_indices))

    predictions = []
    for sample in test:
        predictions.append(_predict_sample(model, classes, sample))
        on_progress(Progress("features", len(train) + len(predictions), sample_count))
    return predictions


def _predict_sample(model: LogisticClassifier, classes: tuple[str, ...], sample: Sample) -> Prediction:
    """Predict one of the classes that the sample's corpus declares, or record an audio error."""
    try:
        features = _extract_features(sample)
    except UserFacingError as error:
        return Prediction(sample.id, error=str(error))
    labels = [label for label in classes if label in sample.classes]
    [probabilities] = model.predict_probabilities(np.array([features]), list(map(classes.index, labels)))
    by_label = dict(zip(labels, probabilities.tolist(), strict=True))
    return Prediction(sample.id, by_label, labels[probabilities.argmax()])


def _extract_features(sample: Sample) -> list[float]:
    return list(compute_timing_features(waveform.decode(sample.audio)).values())
