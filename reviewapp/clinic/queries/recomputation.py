"""Describe what an upgrade changed in a stored screening, from its `values.recomputed` audit events."""

import re
from ast import literal_eval
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _

from modeling.metrics.voting import majority
from reviewapp.models import AuditEvent, Finding, Screening, Split

# One entry of an event's `detail`, such as "finding:12 label 'HC' → 'AD'".
CHANGE_PATTERN = re.compile(r"(\w+):(\d+) (label|contradicts) (\S+) → ")


def describe_recomputations(screening: Screening, findings: Sequence[Finding]) -> Iterator[str]:
    """Yield a message with the date and the previous values for each event that changed the report."""
    for event in _find_events(f"screening:{screening.pk}"):
        labels, marks = (_parse_old_values(event, "finding", field) for field in ("label", "contradicts"))
        labels_by_task, descriptions = defaultdict(list), []
        for finding in findings:
            code, label = finding.recording.task.code, labels.get(finding.pk, finding.label)
            if label:
                labels_by_task[code].append(label)
            description = f"{code} {label or _('No verdict')}"
            if marks.get(finding.pk, finding.contradicts):
                description += f" ({_('Text argues for another category')})"
            descriptions.append(description)
        yield _(
            "An upgrade recomputed this result on %(time)s. Before that, the vote was %(vote)s: %(tasks)s. "
            "Replace any report that was printed earlier."
        ) % {
            "time": _format_time(event),
            "vote": majority(labels_by_task) or _("No verdict"),
            "tasks": "; ".join(descriptions),
        }
    if screening.test_metrics is None:
        yield from _describe_old_accuracy(screening)


def _describe_old_accuracy(screening: Screening) -> Iterator[str]:
    run = screening.run
    members = run.members.filter(split=Split.TEST).exclude(recording__visit__label="")
    predictions = run.predictions.filter(recording__in=members.values("recording"))
    for event in _find_events(f"run:{run.pk}"):
        labels = _parse_old_values(event, "prediction", "label")
        rows = list(predictions.values_list("pk", "label", "recording__visit__label"))
        if any(pk in labels for pk, _label, _truth in rows):
            accuracy = sum(labels.get(pk, label) == truth for pk, label, truth in rows) / len(rows)
            yield _(
                "An upgrade recomputed the model's test result on %(time)s. "
                "Before that, its accuracy was %(accuracy)s."
            ) % {"time": _format_time(event), "accuracy": f"{accuracy:.1%}"}


def _find_events(subject: str) -> QuerySet[AuditEvent]:
    return AuditEvent.objects.filter(action="values.recomputed", subject=subject).order_by("pk")


def _parse_old_values(event: AuditEvent, model_name: str, field: str) -> dict[int, Any]:
    """Return the value of `field` before `event`, by primary key."""
    return {
        int(pk): literal_eval(value)
        for changed_model, pk, changed_field, value in CHANGE_PATTERN.findall(event.detail)
        if (changed_model, changed_field) == (model_name, field)
    }


def _format_time(event: AuditEvent) -> str:
    return f"{timezone.localtime(event.at):%Y-%m-%d %H:%M}"
