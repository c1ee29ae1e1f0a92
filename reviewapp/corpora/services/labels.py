"""Preview and apply a corpus's label rule."""

from collections import defaultdict
from dataclasses import asdict, dataclass
from itertools import batched
from typing import Any, NamedTuple

from django.db import connection, transaction
from django.db.models import CharField, F, Model, QuerySet, Value
from django.db.models.functions import Cast, Concat
from django.utils import timezone
from django.utils.crypto import salted_hmac
from django.utils.translation import gettext as _

from modeling.errors import InvalidInputError, InvalidStateError
from reviewapp.audit.services import record_event
from reviewapp.models import AuditEvent, Corpus, LabelChange, User, Variable, Visit
from reviewapp.models.label_rules import LabelRule

BATCH_SIZE = 10_000
MAX_SCORE = 30


class PlannedChange(NamedTuple):
    visit_id: int
    participant_id: str
    visit: str
    before: str
    after: str


@dataclass(frozen=True)
class LabelPlan:
    """The rule cannot be applied while there are `problems`. `confirmation` identifies rule and changes."""

    changes: list[PlannedChange]
    problems: list[str]
    confirmation: str


def plan_label_rule(corpus: Corpus, rule: LabelRule) -> LabelPlan:
    """Return the label changes that `rule` would make. Nothing is written."""
    _validate_thresholds(rule)
    education = _load_education(corpus, rule)
    rows = Visit.objects.filter(participant__corpus=corpus).order_by("pk")
    changes = [
        PlannedChange(pk, participant_code, code, label, new_label)
        for pk, participant_code, code, label, diagnosis, moca, hkbc in rows.values_list(
            "pk", "participant__code", "code", "label", "diagnosis", "moca", "hkbc"
        )
        if (new_label := rule.select_label(diagnosis, rule.classify_scores(moca, hkbc, education.get(pk))))
        != label
    ]
    problems = list(filter(None, map(corpus.get_label_error, sorted({change.after for change in changes}))))
    if unlabelled_ids := {change.visit_id for change in changes if not change.after}:
        used_ids = unlabelled_ids.intersection(
            corpus.recordings.filter_in_use().values_list("visit", flat=True)
        )
        if used_ids:
            message = _("Visits that a study or a run uses would lose their label: %(count)d.")
            problems.append(message % {"count": len(used_ids)})
    content = repr((corpus.pk, asdict(rule), [(change.visit_id, *change[3:]) for change in changes]))
    return LabelPlan(changes, problems, salted_hmac("label_rule", content, algorithm="sha256").hexdigest())


@transaction.atomic
def set_label_rule(*, corpus: Corpus, rule: LabelRule, confirmation: str, actor: User | None) -> LabelPlan:
    """Store `rule` and relabel the visits. `confirmation` must be that of the current plan for `rule`."""
    corpus.refresh_from_db()
    plan, old_rule = plan_label_rule(corpus, rule), corpus.label_rule
    if plan.problems:
        raise InvalidStateError(" ".join(plan.problems))
    if confirmation != plan.confirmation:
        raise InvalidStateError(
            _("Nothing was saved, because the rule or the data changed after the preview. Check it again.")
        )
    if rule != old_rule:
        corpus.label_source, corpus.education_variable = rule.source, rule.education_variable
        corpus.score_thresholds = [asdict(row) for row in rule.thresholds]
        corpus.save(update_fields=["label_source", "education_variable", "score_thresholds"])
        record_event(actor, "corpus.label_rule_set", corpus, f"{format_rule(old_rule)} > {format_rule(rule)}")
    ids_by_transition = defaultdict(list)
    for change in plan.changes:
        ids_by_transition[change.before, change.after].append(change.visit_id)
    for (before, after), ids in ids_by_transition.items():
        for batch in batched(ids, BATCH_SIZE, strict=False):
            _relabel_visits(corpus, Visit.objects.filter(pk__in=batch), before, after, actor)
    return plan


def format_rule(rule: LabelRule) -> str:
    rows = (
        f"{rule.education_variable or 'education'} ≥ {row.min_education_years}: "
        f"MoCA {row.moca_hc}/{row.moca_mci}, HKBC {row.hkbc_hc}/{row.hkbc_mci}"
        for row in rule.thresholds
    )
    return f"{rule.source} ({'; '.join(rows)})"


def _validate_thresholds(rule: LabelRule) -> None:
    years = [row.min_education_years for row in rule.thresholds]
    if years[:1] != [0] or years != sorted(set(years)):
        message = _("The years of education are %(years)s. They must start at 0 and increase with each row.")
        raise InvalidInputError(message % {"years": years})
    for row in rule.thresholds:
        for scale, hc, mci in (("MoCA", row.moca_hc, row.moca_mci), ("HKBC", row.hkbc_hc, row.hkbc_mci)):
            if not 0 <= mci <= hc <= MAX_SCORE:
                message = _(
                    "The %(scale)s thresholds are HC %(hc)d and MCI %(mci)d. Expected 0 ≤ MCI ≤ HC ≤ 30."
                )
                raise InvalidInputError(message % {"scale": scale, "hc": hc, "mci": mci})


def _load_education(corpus: Corpus, rule: LabelRule) -> dict[int, float]:
    """Return the years of education by visit id."""
    if variable := corpus.variables.filter(name=rule.education_variable, kind=Variable.Kind.NUMBER).first():
        return variable.load_values()
    if rule.education_variable or len(rule.thresholds) > 1:
        message = _(
            "Thresholds by education need a numeric variable of this corpus, but “%(name)s” is given."
        )
        raise InvalidInputError(message % {"name": rule.education_variable})
    return {}


def _relabel_visits(
    corpus: Corpus, visits: QuerySet[Visit], before: str, after: str, actor: User | None
) -> None:
    """Write the same rows as `corrections.record_label_change`, with one statement per table."""
    now = Value(timezone.now())
    corrected = visits if before else visits.filter(pk__in=corpus.recordings.filter_in_use().values("visit"))
    _insert_from_query(
        LabelChange, corrected, visit_id=F("pk"), before=Value(before), after=Value(after), at=now
    )
    _insert_from_query(
        AuditEvent,
        visits,
        at=now,
        actor=Value(actor.username if actor else ""),
        action=Value("label.changed"),
        subject=Concat(Value("visit:"), Cast("pk", CharField())),
        detail=Value(f"{before or '-'} > {after or '-'}"),
    )
    visits.update(label=after)


def _insert_from_query(model: type[Model], rows: QuerySet[Visit], **expressions: Any) -> None:
    """Run INSERT ... SELECT, which the ORM lacks. It keeps the write lock short for a large corpus."""
    query, parameters = rows.values_list(*expressions.values()).query.sql_with_params()
    table, *columns = map(connection.ops.quote_name, [model._meta.db_table, *expressions])
    with connection.cursor() as cursor:
        cursor.execute(f"INSERT INTO {table} ({', '.join(columns)}) {query}", parameters)
