"""Assign cases to raters, and counterbalance the order of the sources."""

import random
from collections import Counter
from collections.abc import Container, Mapping, Sequence
from itertools import combinations

from modeling.grouping import group_by


def assign_cases[Case, Rater](
    task_by_case: Mapping[Case, str],
    raters: Sequence[Rater],
    seed: int,
    *,
    shared_count: int = 0,
    raters_per_case: int = 2,
    excluded_pairs: Container[tuple[Case, Rater]] = (),
) -> list[tuple[Case, Rater]]:
    """Assign `shared_count` cases to `raters_per_case` raters and the others to one, balanced per task.

    A case whose (case, rater) pairs are all in `excluded_pairs` is omitted. The result is shuffled, because
    the file order of a corpus often correlates with its labels.
    """
    generator = random.Random(seed)
    cases_by_task = group_by(task_by_case, lambda case: task_by_case[case])
    strata = [
        generator.sample(cases_by_task[task], len(cases_by_task[task])) for task in sorted(cases_by_task)
    ]
    shuffled_raters = generator.sample(list(raters), len(raters))
    load: Counter[Rater] = Counter()
    pair_counts: Counter[frozenset[Rater]] = Counter()
    pairs: list[tuple[Case, Rater]] = []
    end = 0
    for stratum in strata:
        initial_load = load.copy()
        # Shared cases are proportional to task size, and come first so that the others can balance the loads.
        start, end = end, end + len(stratum)
        quota = shared_count * end // len(task_by_case) - shared_count * start // len(task_by_case)
        for index, case in enumerate(stratum):
            candidates = [rater for rater in shuffled_raters if (case, rater) not in excluded_pairs]
            candidates.sort(key=lambda rater: (load[rater], load[rater] - initial_load[rater]))
            selected = (
                _select_raters(candidates, raters_per_case, pair_counts, load)
                if index < quota
                else candidates[:1]
            )
            pair_counts.update(map(frozenset, combinations(selected, 2)))
            load.update(selected)
            pairs += [(case, rater) for rater in selected]
    generator.shuffle(pairs)
    return pairs


def _select_raters[Rater](
    raters: list[Rater], count: int, pair_counts: Counter[frozenset[Rater]], load: Counter[Rater]
) -> list[Rater]:
    """Return the `count` raters with the fewest cases in common, breaking ties by the lowest `load`."""
    selected = list(
        min(
            combinations(raters, 2),
            key=lambda pair: (pair_counts[frozenset(pair)], load[pair[0]] + load[pair[1]]),
        )
    )
    while len(selected) < count:
        others = (rater for rater in raters if rater not in selected)
        selected.append(
            min(others, key=lambda rater: sum(pair_counts[frozenset((rater, member))] for member in selected))
        )
    return selected


def get_williams_order[Item](items: Sequence[Item], turn: int) -> list[Item]:
    """Return `items` in the order of row `turn` of a Williams square.

    Over successive turns each item has each position, and each predecessor, equally often.
    """
    count = len(items)
    order = [
        items[(turn + ((index + 1) // 2 if index % 2 else -(index // 2))) % count] for index in range(count)
    ]
    # An odd `count` also needs the mirrored square.
    return order[::-1] if count % 2 and turn // count % 2 else order
