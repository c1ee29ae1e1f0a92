from collections.abc import Mapping

from django.db import transaction
from django.utils.translation import gettext as _

from modeling.errors import InvalidInputError, InvalidStateError
from reviewapp.audit.services import record_event
from reviewapp.models import Run, Source, Study, User
from reviewapp.models.common import MAX_NAME


def get_or_create_source(*, name: str, kind: str, run: Run | None = None) -> Source:
    """Return the source `name`. Raise InvalidInputError if it exists with another `kind` or `run`."""
    name = " ".join(name.split())
    if not 0 < len(name) <= MAX_NAME:
        raise InvalidInputError(
            _("The source name has %(length)d characters. Expected 1 to %(limit)d.")
            % {"length": len(name), "limit": MAX_NAME}
        )
    defaults = {"name": name, "kind": kind, "run": run, "saw_label": run is None}
    source, _created = Source.objects.get_or_create(name__iexact=name, defaults=defaults)
    if (source.kind, source.run) != (kind, run):
        raise InvalidInputError(
            _("The source “%(name)s” belongs to something else. Choose another name.") % {"name": name}
        )
    return source


@transaction.atomic
def set_saw_label(*, answers: Mapping[Source, bool], actor: User | None) -> None:
    """Set `Source.saw_label` of each source in `answers`."""
    for source, saw_label in answers.items():
        if not Source.objects.filter(pk=source.pk).exclude(saw_label=saw_label).update(saw_label=saw_label):
            continue
        if source.kind == Source.Kind.TEACHER:
            raise InvalidStateError(
                _("“%(name)s” is a teacher, and a teacher is given the label.") % {"name": source}
            )
        blinded = Study.objects.filter(arms__source=source, blinded=True)
        if open_study := blinded.exclude(state=Study.State.DRAFT).first():
            raise InvalidStateError(
                _("The answer for “%(name)s” cannot change: it is in the blinded study “%(study)s”.")
                % {"name": source, "study": open_study}
            )
        source.saw_label = saw_label
        record_event(actor, "source.saw_label_set", source, "yes" if saw_label else "no")
