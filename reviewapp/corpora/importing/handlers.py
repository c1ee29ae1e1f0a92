"""The job handler for an import and for its dry run."""

import shutil
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from django.utils.translation import gettext as _

from modeling.errors import InvalidStateError
from reviewapp.corpora.importing.services.imports import ImportArguments, ImportCheckArguments
from reviewapp.corpora.importing.services.pipeline import import_corpus
from reviewapp.corpora.importing.services.reports import IDENTIFYING_FIELDS, ImportReport
from reviewapp.jobs.runner import JobFailedError, ProgressReporter
from reviewapp.jobs.services import update_arguments
from reviewapp.models import Job


def run_import(job: Job, arguments: ImportArguments, progress: ProgressReporter) -> dict[str, Any]:
    dry_run = isinstance(arguments, ImportCheckArguments)
    if arguments.stored:
        shutil.rmtree(arguments.work_directory, ignore_errors=True)
        return arguments.stored
    if arguments.uploaded and not Path(arguments.path).exists():
        raise InvalidStateError(_("The uploaded files are no longer on the server. Upload them again."))

    def store_report(report: ImportReport) -> None:
        empty_lists: dict[str, Any] = {name: [] for name in IDENTIFYING_FIELDS}
        update_arguments(job, replace(arguments, stored=asdict(replace(report, **empty_lists))))

    report = None
    try:
        report = import_corpus(
            arguments, dry_run=dry_run, progress=progress, on_stored=store_report, actor=job.created_by
        )
    finally:
        # Keep an upload that can still be mapped, checked again, confirmed or retried.
        is_previewed = dry_run or arguments.fingerprint
        if not arguments.uploaded or (report and (report.corpus or not is_previewed)):
            shutil.rmtree(arguments.work_directory, ignore_errors=True)
    if report.problems:
        message = _("Nothing was imported. Problems found: %(count)d.") % {"count": report.problem_count}
        raise JobFailedError(message, asdict(report))
    return asdict(report)
