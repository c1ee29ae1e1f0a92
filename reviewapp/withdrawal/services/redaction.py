"""Remove a participant's identifiers from job rows, which are kept after a withdrawal."""

import re
from collections.abc import Collection
from typing import Any

from django.db import transaction

from reviewapp.jobs.registry import get_arguments_type
from reviewapp.models import Job

PLACEHOLDER = "[…]"
REDACTED_FIELDS = ("log", "error", "result", "subject", "arguments")


def redact_jobs(*, identifiers: Collection[str], referencing_job_ids: Collection[int]) -> None:
    """Replace `identifiers` with `PLACEHOLDER`.

    The log, error and result of every job are redacted, because a failed job may have read any file.
    So are the subject and arguments of the jobs in `referencing_job_ids`.
    """
    longest_first = "|".join(map(re.escape, sorted(filter(None, identifiers), key=len, reverse=True)))
    # P1 matches in P1_AFT.wav and in 受试者P1, but not in P10.
    pattern = re.compile(rf"(?<![A-Za-z0-9])(?:{longest_first})(?![A-Za-z0-9])")

    def redact_value(value: Any) -> Any:
        if isinstance(value, dict):
            # The `reason` of a failure entry describes the participant too.
            if isinstance(code := value.get("recording"), str) and code in identifiers:
                return dict.fromkeys(value, PLACEHOLDER)
            return {key: redact_value(item) for key, item in value.items()}
        if isinstance(value, list):
            return [redact_value(item) for item in value]
        return pattern.sub(PLACEHOLDER, value) if isinstance(value, str) else value

    def get_changes(job: Job) -> dict[str, Any]:
        fields = {name: redact_value(getattr(job, name)) for name in ("log", "error", "result")}
        if job.pk in referencing_job_ids:
            arguments_type = get_arguments_type(job.kind)
            unredacted = arguments_type.unredacted
            fields["subject"] = job.subject if "subject" in unredacted else redact_value(job.subject)
            fields["arguments"] = {
                name: value if name in unredacted else redact_value(value)
                for name, value in job.arguments.items()
            }
            arguments_type.redact_result(fields["result"] or {}, PLACEHOLDER)
        return {name: value for name, value in fields.items() if value != getattr(job, name)}

    # Search outside the write lock. Inside it, search again only if the job has changed since.
    for job_id in list(Job.objects.values_list("pk", flat=True)):
        rows = Job.objects.filter(pk=job_id)
        if (job := rows.first()) and (changes := get_changes(job)):
            with transaction.atomic():
                if current := rows.first():
                    is_unchanged = all(
                        getattr(current, name) == getattr(job, name) for name in REDACTED_FIELDS
                    )
                    rows.update(**changes if is_unchanged else get_changes(current))
