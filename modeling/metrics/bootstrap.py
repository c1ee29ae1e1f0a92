"""Bootstrap resampling. A resample is a vector of draw counts, so a statistic is a weighted sum."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from modeling.messages import _

RESAMPLE_COUNT = 10_000
SEED = 42
# The number of array elements in a batch, which bounds memory and keeps the batch in the CPU cache.
BATCH_ELEMENT_COUNT = 2**16

Interval = tuple[float, float]


@dataclass(frozen=True)
class Estimate:
    """A point estimate and its 95% confidence interval. `reason` explains why either is None."""

    value: float | None = None
    ci: Interval | None = None
    reason: str | None = None


def draw_resamples(
    *strata: Sequence[int] | np.ndarray, resample_count: int = RESAMPLE_COUNT
) -> Iterator[np.ndarray]:
    """Yield batches of draw counts with shape [resample, distinct unit], with the strata concatenated.

    A stratum lists the frequency of each of its distinct units. Its size is the same in every resample.
    """
    rng = np.random.default_rng(SEED)
    frequencies = [np.asarray(stratum) for stratum in strata]
    batch_size = max(BATCH_ELEMENT_COUNT // sum(map(len, frequencies)), 16)
    for start in range(0, resample_count, batch_size):
        row_count = min(batch_size, resample_count - start)
        yield np.hstack([_draw_counts(stratum, row_count, rng) for stratum in frequencies], dtype=np.int32)


def resample_column_sums(rows: Sequence[Sequence[float]] | np.ndarray) -> np.ndarray:
    """Resample `rows` and return the sums with shape [resample, column]. Row order has no effect."""
    distinct_rows, frequencies = np.unique(rows, axis=0, return_counts=True)
    return np.concatenate([batch.astype(float) @ distinct_rows for batch in draw_resamples(frequencies)])


def compute_interval(replicates: np.ndarray) -> Interval:
    """Return the 2.5th and 97.5th percentiles of the finite bootstrap replicates."""
    low, high = np.percentile(replicates[np.isfinite(replicates)], [2.5, 97.5])
    return float(low), float(high)


def describe_small_sample() -> str:
    return _("There are too few participants for a confidence interval.")


def _draw_counts(frequencies: np.ndarray, row_count: int, rng: np.random.Generator) -> np.ndarray:
    unit_count, distinct_count = frequencies.sum(), len(frequencies)
    if unit_count > 8 * distinct_count:
        # With many duplicates, one multinomial draw is faster than drawing each unit.
        return rng.multinomial(unit_count, frequencies / unit_count, row_count)
    indices = rng.integers(unit_count, size=(row_count, unit_count))
    if unit_count > distinct_count:
        indices = np.repeat(np.arange(distinct_count), frequencies).take(indices)
    indices += distinct_count * np.arange(row_count)[:, None]
    return np.bincount(indices.ravel(), minlength=row_count * distinct_count).reshape(row_count, -1)
