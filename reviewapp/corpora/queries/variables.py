"""Group the visits of a corpus by a variable."""

import statistics
from bisect import bisect_left
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

from django.db.models import QuerySet
from django.utils.translation import gettext as _

from modeling.errors import InvalidInputError
from reviewapp.models import Corpus, Variable, Visit

# A number variable with more distinct values than this is grouped by quartile.
MAX_DISCRETE_VALUES = 5


@dataclass(frozen=True)
class VisitGroup:
    """`filters` has the query parameters that select the group's recordings."""

    name: str
    filters: dict[str, str]
    visit_ids: list[int]


@dataclass(frozen=True)
class SubgroupCounts:
    name: str
    filters: dict[str, str]
    participants: int
    recordings: int
    recordings_by_label: dict[str, int]


def select_groupable_variables(corpus: Corpus) -> QuerySet[Variable]:
    return corpus.variables.exclude(kind=Variable.Kind.TEXT)


def get_groupable_variable(corpus: Corpus, name: str) -> Variable:
    variables = {variable.name: variable for variable in select_groupable_variables(corpus)}
    if name not in variables:
        message = _("“%(name)s” is not a numeric, date or categorical variable. Expected one of: %(names)s")
        raise InvalidInputError(message % {"name": name, "names": ", ".join(variables) or "—"})
    return variables[name]


def format_value(value: object) -> str:
    """Return `value` as text without loss of precision, and an integral float without ".0"."""
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def group_visits(variable: Variable) -> list[VisitGroup]:
    """Group by category, by year or by quartile, in ascending order. Visits without a value come last."""
    values = variable.load_values()
    quartiles = []
    if variable.kind == Variable.Kind.NUMBER and len(set(values.values())) > MAX_DISCRETE_VALUES:
        quartiles = statistics.quantiles(values.values(), method="inclusive")
    ids_by_key: dict[Any, list[int]] = defaultdict(list)
    for visit_id, value in values.items():
        key = value.year if variable.kind == Variable.Kind.DATE else value
        ids_by_key[bisect_left(quartiles, value) if quartiles else key].append(visit_id)
    groups = []
    for key, ids in sorted(ids_by_key.items()):
        low, high = (format_value(bound(values[visit_id] for visit_id in ids)) for bound in (min, max))
        filters = {f"min:{variable}": low, f"max:{variable}": high}
        if variable.value_field == "text":
            filters = {f"variable:{variable}": low}
        name = str(key) if variable.kind == Variable.Kind.DATE else low if low == high else f"{low}–{high}"
        groups.append(VisitGroup(name, filters, ids))
    all_ids = Visit.objects.filter(participant__corpus=variable.corpus_id).values_list("pk", flat=True)
    missing_ids = [visit_id for visit_id in all_ids if visit_id not in values]
    return [*groups, VisitGroup(_("No value"), {"missing": variable.name}, missing_ids)]


def count_by_variable(variable: Variable) -> list[SubgroupCounts]:
    """Return the counts of each group that has recordings."""
    rows_by_visit: dict[int, list[list[Any]]] = defaultdict(list)
    for visit_id, *row in variable.corpus.recordings.values_list(
        "visit", "visit__participant", "visit__label"
    ):
        rows_by_visit[visit_id].append(row)
    return [
        SubgroupCounts(
            group.name,
            group.filters,
            participants=len({participant_id for participant_id, _label in rows}),
            recordings=len(rows),
            recordings_by_label=dict(Counter(label for _participant_id, label in rows)),
        )
        for group in group_visits(variable)
        if (rows := [row for visit_id in group.visit_ids for row in rows_by_visit[visit_id]])
    ]
