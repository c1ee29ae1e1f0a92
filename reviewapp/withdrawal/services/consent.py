"""Unblock a withdrawn participant who has consented again."""

from django.db import transaction
from django.utils.translation import gettext as _

from modeling.errors import InvalidInputError
from reviewapp.audit.blocklist import export_blocklist
from reviewapp.audit.services import record_event
from reviewapp.models import User, WithdrawalRecord


@transaction.atomic
def record_consent(*, corpus_name: str, code: str, actor: User | None) -> list[int]:
    """Unblock the code and audio of each withdrawal of `code`, and return those withdrawals' ids."""
    records = WithdrawalRecord.objects.find_by_code(corpus_name, code)
    if not records:
        message = _("No participant with the code %(code)s has withdrawn from the corpus %(corpus)s.")
        raise InvalidInputError(message % {"code": code, "corpus": corpus_name})
    for record in records:
        if WithdrawalRecord.objects.filter(pk=record.pk, has_new_consent=False).update(has_new_consent=True):
            record_event(actor, "participant.consented", record)
    transaction.on_commit(export_blocklist)
    return [record.pk for record in records]
