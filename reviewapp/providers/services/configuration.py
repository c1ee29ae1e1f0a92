"""The configured language-model services, and the job that tests one."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, cast

from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from modeling.errors import ConfigurationError
from modeling.llm.service import Service
from reviewapp.jobs.registry import JobArguments, register_job_kind
from reviewapp.jobs.services import create_job
from reviewapp.models import Corpus, Job, User
from reviewapp.providers.queries import get_allowed_hosts

ServiceUse = Literal["audio", "text", "transcription"]
# The environment variable prefixes of each use, in order of precedence.
PREFIXES = {
    "audio": ("COGREVIEW_LLM",),
    "text": ("COGREVIEW_TEXT_LLM", "COGREVIEW_LLM"),
    "transcription": ("COGREVIEW_ASR",),
}
USES = {
    "audio": gettext_lazy("Teacher and few-shot classification"),
    "text": gettext_lazy("Keywords and reading categories"),
    "transcription": gettext_lazy("Transcription"),
}


def get_service(use: str) -> Service | None:
    return next(filter(None, map(Service.from_environment, PREFIXES[use])), None)


def require_service(use: str, corpora: Iterable[Corpus] = ()) -> Service:
    """Return the service for `use`. Raise ConfigurationError if it is unset or not allowed for `corpora`."""
    service = get_service(use)
    if service is None:
        raise ConfigurationError(
            _(
                "No service is set up for this. Set %(prefix)s_BASE_URL, %(prefix)s_MODEL and "
                "%(prefix)s_API_KEY."
            )
            % {"prefix": PREFIXES[use][-1]}
        )
    for corpus in corpora:
        if not service.is_allowed(get_allowed_hosts([corpus.pk])):
            raise ConfigurationError(
                _(
                    "%(host)s is outside the hospital, and no admin has allowed the corpus %(corpus)s to be "
                    "sent there. An admin can allow it on the corpus's page."
                )
                % {"host": service.host, "corpus": corpus}
            )
    return service


@register_job_kind(
    Job.Kind.CHECK_SERVICE,
    handler="reviewapp.providers.handlers.run_service_check",
    reads_participant_data=False,
)
@dataclass(frozen=True)
class ServiceCheckArguments(JobArguments):
    use: ServiceUse


def start_service_check(*, use: str, actor: User) -> Job:
    service = require_service(use)
    return create_job(ServiceCheckArguments(cast(ServiceUse, use)), subject=service.host, actor=actor)


def format_call_count(call_count: int, service: Service) -> str:
    values = {"calls": call_count, "model": service.model, "host": service.host}
    return _("Calls to make: %(calls)d, to %(model)s at %(host)s.") % values
