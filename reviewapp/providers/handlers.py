"""Send a test request to a language-model service."""

from typing import Any

from django.utils.translation import gettext as _

from modeling.llm.client import Client
from reviewapp.jobs.runner import ProgressReporter
from reviewapp.models import Job
from reviewapp.providers.services.configuration import ServiceCheckArguments, require_service


def run_service_check(
    job: Job, arguments: ServiceCheckArguments, progress: ProgressReporter
) -> dict[str, Any]:
    progress(_("Waiting for the service"))
    with Client(require_service(arguments.use)) as client:
        return {"model": client.check_service(arguments.use).model}
