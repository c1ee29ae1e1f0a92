from collections import Counter
from itertools import combinations, pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from modeling.sampling.case_assignment import assign_cases, get_williams_order


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.sampled_from("abcd"), max_size=80), st.integers(1, 7), st.integers(0, 99))
def test_loads_are_balanced(tasks, raters, seed):
    pairs = assign_cases(dict(enumerate(tasks)), range(raters), seed)
    assert sorted(case for case, _rater in pairs) == list(range(len(tasks)))
    for counted in ("a", "b", "c", "d", "abcd"):
        loads = Counter(rater for case, rater in pairs if tasks[case] in counted)
        assert (
            max(loads[rater] for rater in range(raters)) - min(loads[rater] for rater in range(raters)) <= 1
        )


def test_file_order_is_shuffled():
    order = [case for case, _rater in assign_cases(dict.fromkeys(range(200), "a"), ["only"], 1)]
    assert 35 < sum(case < 100 for case in order[:100]) < 65


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.sampled_from("abcd"), max_size=80), st.integers(2, 7), st.floats(0, 1), st.integers(0, 99))
def test_shared_cases_are_balanced(tasks, raters, share, seed):
    shared = round(share * len(tasks))
    pairs = assign_cases(dict(enumerate(tasks)), range(raters), seed, shared_count=shared)
    panels = [
        tuple(sorted(rater for case_id, rater in pairs if case_id == case)) for case in range(len(tasks))
    ]
    assert Counter(len(set(panel)) for panel in panels) == Counter({1: len(tasks) - shared, 2: shared})
    pair_counts = [panels.count(pair) for pair in combinations(range(raters), 2)]
    loads = [sum(rater in panel for panel in panels) for rater in range(raters)]
    assert max(pair_counts) - min(pair_counts) <= 1 and max(loads) - min(loads) <= 2
    for task in set(tasks):
        twice = sum(
            len(panel) == 2 for panel, case_task in zip(panels, tasks, strict=True) if case_task == task
        )
        assert abs(twice - shared * tasks.count(task) / len(tasks)) < 1


def test_three_raters_per_case():
    pairs = assign_cases(dict.fromkeys(range(100), "a"), range(5), 1, shared_count=100, raters_per_case=3)
    panels = [sorted(rater for case_id, rater in pairs if case_id == case) for case in range(100)]
    pair_counts = Counter(pair for panel in panels for pair in combinations(panel, 2))
    assert len(set(pairs)) == 300 and max(pair_counts.values()) - min(pair_counts.values()) <= 2


@pytest.mark.parametrize("count", [2, 3, 4, 5])
def test_williams_order_is_balanced(count):
    orders = [get_williams_order(range(count), turn) for turn in range(7, 7 + 2 * count)]
    positions = Counter(pair for order in orders for pair in enumerate(order))
    neighbours = Counter(pair for order in orders for pair in pairwise(order))
    assert (len(positions), len(neighbours)) == (count * count, count * (count - 1))
    assert set(positions.values()) == set(neighbours.values()) == {2}
