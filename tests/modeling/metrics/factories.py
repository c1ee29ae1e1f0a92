"""Labelled predictions for tests."""

import numpy as np

from modeling.labels import CLASSES
from modeling.metrics.predictions import LabeledPrediction


def make_prediction(participant, label, predicted, **fields):
    fields = {"recording": f"{participant}{fields.get('task', '')}", "seed": 42} | fields
    return LabeledPrediction(participant=participant, label=label, predicted=predicted, **fields)


def make_cohort(participant_count=24, classes=CLASSES, seeds=(1, 2, 42), random_seed=0):
    """Return predictions for 1 to 3 recordings per participant, with coarse scores that often tie."""
    rng, predictions = np.random.default_rng(random_seed), []
    for participant in range(participant_count):
        class_index = participant % 4 % len(classes)
        for recording in range(1 + participant % 3):
            for seed in seeds:
                scores = rng.integers(1, 5, len(classes)) + np.eye(len(classes))[class_index]
                predictions.append(
                    make_prediction(
                        f"p{participant}",
                        classes[class_index],
                        classes[scores.argmax()],
                        probabilities=dict(zip(classes, (scores / scores.sum()).tolist(), strict=True)),
                        recording=f"{participant}-{recording}",
                        seed=seed,
                        classes=classes,
                    )
                )
    return predictions
