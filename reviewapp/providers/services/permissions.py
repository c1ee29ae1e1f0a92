"""Grant and revoke permission to send a corpus to an external host."""

from django.db import transaction
from django.utils.translation import gettext as _

from modeling.errors import InvalidInputError
from reviewapp.audit.services import record_event
from reviewapp.models import Corpus, Permission, User
from reviewapp.providers.services.configuration import USES, get_service


def get_external_hosts() -> list[str]:
    services = filter(None, map(get_service, USES))
    return sorted({service.host for service in services if not service.internal})


@transaction.atomic
def allow_host(*, corpus: Corpus, host: str, actor: User | None) -> None:
    if host not in get_external_hosts():
        raise InvalidInputError(_("No outside service is set up at %(host)s.") % {"host": host})
    if Permission.objects.get_or_create(corpus=corpus, host=host)[1]:
        record_event(actor, "corpus.sending_allowed", corpus, host)


@transaction.atomic
def forbid_host(*, corpus: Corpus, host: str, actor: User | None) -> None:
    """Revoke the permission for `host`. A running job stops before its next request."""
    if corpus.permissions.filter(host=host).delete()[0]:
        record_event(actor, "corpus.sending_forbidden", corpus, host)
