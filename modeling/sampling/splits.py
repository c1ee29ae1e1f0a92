"""Draw stratified splits in which each participant belongs to exactly one split."""

import hashlib
import math
import operator
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

# The best of this many greedy draws is used, because recording counts per participant can be uneven.
ATTEMPT_COUNT = 20


def build_component_lookup(links: Iterable[tuple[str, str]]) -> Callable[[str], str]:
    """Return a function from a name to the smallest name in its connected component of `links`."""
    parent: dict[str, str] = {}

    def find_root(name: str) -> str:
        while name in parent:
            name = parent[name]
        return name

    for link in links:
        smallest, other = sorted(map(find_root, link))
        if smallest != other:
            parent[other] = smallest
    return find_root


def draw_splits(
    recordings: Sequence[tuple[str, str]],
    *,
    test: float,
    dev: float,
    seed: int,
    strata: Mapping[str, str] | None = None,
) -> dict[str, str]:
    """Return each participant's split. `test` and `dev` are shares of all `recordings`. See `draw_dev`."""
    test_names = draw_dev(recordings, share=test, seed=seed, strata=strata) if test else set()
    remaining = [recording for recording in recordings if recording[0] not in test_names]
    dev_names = draw_dev(remaining, share=dev / (1 - test), seed=seed, strata=strata) if dev else set()
    return {
        name: "test" if name in test_names else "dev" if name in dev_names else "train"
        for name, _ in recordings
    }


def draw_dev(
    recordings: Iterable[tuple[str, str | None]],
    *,
    share: float = 0.2,
    seed: int = 42,
    strata: Mapping[str, str] | None = None,
) -> set[str]:
    """Return the participants to move to dev, given (participant, label) for each training recording.

    They have about `share` of each class's recordings. Every class keeps a participant in train,
    and has one in dev if possible. The result does not depend on the order of `recordings`.
    If `strata` maps each participant to a stratum, they are also about `share` of each stratum.
    """
    counts = Counter((participant, label or "") for participant, label in recordings)
    labels = sorted({label for _participant, label in counts})
    label_counts = {name: tuple(counts[name, label] for label in labels) for name, _label in counts}

    def shuffle_names(attempt: int) -> list[str]:
        names = sorted(label_counts, key=lambda name: _compute_hash(f"{seed} {attempt} {name}"))
        return _interleave_strata(names, strata, f"{seed} {attempt} {len(names)}") if strata else names

    draws = (_draw_greedily(shuffle_names(attempt), label_counts, share) for attempt in range(ATTEMPT_COUNT))
    return min(draws, key=lambda draw: draw[0])[1]


def _compute_hash(text: str) -> bytes:
    # Unlike `random`, a hash is stable across Python versions.
    return hashlib.sha256(text.encode()).digest()


def _interleave_strata(names: list[str], strata: Mapping[str, str], salt: str) -> list[str]:
    """Order `names` for systematic sampling: every prefix has about the same share of each stratum."""
    members = defaultdict(list)
    for name in names:
        members[strata[name]].append(name)
    positions = {}
    for stratum, stratum_names in members.items():
        # A random offset keeps the expected share correct in a stratum with only one or two members.
        offset = int.from_bytes(_compute_hash(f"{salt} {stratum}")) / 2**256
        for index, name in enumerate(stratum_names):
            positions[name] = (index + offset) / len(stratum_names)
    return sorted(names, key=positions.__getitem__)


def _draw_greedily(
    order: list[str], label_counts: dict[str, tuple[int, ...]], share: float
) -> tuple[tuple[int, float], set[str]]:
    """Return the cost (classes absent from dev, squared error of the shares) and the selected names."""
    totals = [sum(column) for column in zip(*label_counts.values(), strict=True)]
    dev: set[str] = set()
    dev_counts = (0,) * len(totals)

    def count_after_toggle(name: str) -> tuple[int, ...]:
        return tuple(map(operator.sub if name in dev else operator.add, dev_counts, label_counts[name]))

    def compute_error(counts: tuple[int, ...]) -> float:
        """Return infinity if `counts` leave a class without training recordings."""
        if any(map(operator.ge, counts, totals)):
            return math.inf
        return sum([(count / total - share) ** 2 for count, total in zip(counts, totals, strict=True)])

    error = compute_error(dev_counts)
    # Participants with equal counts give equal errors, so a rejected move is skipped until dev changes.
    rejected_moves: set[tuple[bool, tuple[int, ...]]] = set()
    # The second pass deselects a large participant who was selected only for being early in `order`.
    for name in order * 2:
        if (move := (name in dev, label_counts[name])) in rejected_moves:
            continue
        if (new_error := compute_error(new_counts := count_after_toggle(name))) < error:
            dev_counts, error = new_counts, new_error
            dev ^= {name}
            rejected_moves.clear()
        else:
            rejected_moves.add(move)
    for index in range(len(totals)):
        if not dev_counts[index]:
            errors = {
                name: compute_error(count_after_toggle(name)) for name in order if label_counts[name][index]
            }
            if errors[name := min(errors, key=errors.__getitem__)] < math.inf:
                dev_counts, error = count_after_toggle(name), errors[name]
                dev.add(name)
    return (dev_counts.count(0), error), dev
