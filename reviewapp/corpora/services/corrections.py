"""Correct the fields of a recording, its visit and its participant."""

from collections.abc import Mapping
from typing import Any

from django.db import transaction
from django.db.models import Model
from django.utils.translation import gettext as _

from modeling.errors import InvalidInputError, InvalidStateError
from reviewapp.audit.services import record_event
from reviewapp.corpora.queries.variables import format_value
from reviewapp.corpora.services import splits
from reviewapp.models import LabelChange, Recording, User, Variable, Visit

# The label is computed from these and from the education variable.
EDITABLE_VISIT_FIELDS = ("diagnosis", "moca", "hkbc", "mmse", "age", "sex")


@transaction.atomic
def correct_recording(*, recording: Recording, changes: Mapping[str, Any], actor: User) -> None:
    """Apply `changes`, whose keys are task, language, split and those that `update_visit` accepts."""
    recording = Recording.objects.select_for_update().select_related("visit").get(pk=recording.pk)
    visit = recording.visit

    if details := _assign_fields(recording, changes, ("task", "language")):
        if Recording.objects.filter(pk=recording.pk).filter_in_use().exists():
            raise InvalidStateError(
                _("A study or a run holds this recording, so its task and language cannot change.")
            )
        recording.save(update_fields=["task", "language"])
        record_event(actor, "recording.corrected", recording, "; ".join(details))
    update_visit(visit=visit, changes=changes, action="visit.corrected", actor=actor)
    if "split" in changes:
        splits.move_participant(participant=visit.participant, split=changes["split"], actor=actor)


def update_visit(*, visit: Visit, changes: Mapping[str, Any], action: str, actor: User) -> None:
    """Apply EDITABLE_VISIT_FIELDS and `variable:NAME` keys, then the label rule. Call in a transaction."""
    rule, old_label = visit.participant.corpus.label_rule, visit.label
    old_result = rule.select_label(visit.diagnosis, visit.scored_label or "")
    details = _assign_fields(visit, changes, EDITABLE_VISIT_FIELDS) + _save_variables(visit, changes)
    if details:
        new_result = rule.select_label(visit.diagnosis, visit.scored_label or "")
        # A label that was imported from a corpus with another rule survives an unrelated edit.
        if new_result != old_result or "diagnosis" in changes or not old_label:
            visit.label = new_result
        visit.save()
        record_event(actor, action, visit, "; ".join(details))
    if visit.label != old_label:
        record_label_change(visit, old_label, actor)


def _assign_fields(row: Model, changes: Mapping[str, Any], names: tuple[str, ...]) -> list[str]:
    """Set the fields in `names` whose value differs in `changes`, and return an audit detail for each."""
    details = []
    for name in names:
        if name in changes and changes[name] != getattr(row, name):
            details.append(_format_change(name, getattr(row, name), changes[name]))
            setattr(row, name, changes[name])
    return details


def _save_variables(visit: Visit, changes: Mapping[str, Any]) -> list[str]:
    """Store the `variable:NAME` values that differ, and return an audit detail for each."""
    details = []
    for variable in visit.participant.corpus.variables.all():
        if (key := f"variable:{variable}") not in changes:
            continue
        rows = variable.values.filter(visit=visit)
        old_value = rows.values_list(variable.value_field, flat=True).first()
        if (value := None if changes[key] == "" else changes[key]) != old_value:
            rows.delete()
            if value is not None:
                variable.values.create(visit=visit, **{variable.value_field: value})
            # The audit trail outlives a withdrawal, so it receives no value that could identify a person.
            is_identifying = variable.kind != Variable.Kind.NUMBER
            details.append(key if is_identifying else _format_change(key, old_value, value))
    return details


def _format_change(name: str, *values: object) -> str:
    return f"{name}: " + " > ".join("-" if value in (None, "") else format_value(value) for value in values)


def record_label_change(visit: Visit, before: str, actor: User | None) -> None:
    """Validate the saved `visit.label`, and record its change from `before`. Call in a transaction."""
    in_use = visit.recordings.filter_in_use().exists()
    if in_use and not visit.label:
        raise InvalidStateError(_("A study or a run holds this visit, so it needs a label."))
    if error := visit.participant.corpus.get_label_error(visit.label):
        raise InvalidInputError(error)
    if before or in_use:  # The first label of an unused visit affects no result.
        LabelChange.objects.create(visit=visit, before=before, after=visit.label)
    record_event(actor, "label.changed", visit, f"{before or '-'} > {visit.label or '-'}")
