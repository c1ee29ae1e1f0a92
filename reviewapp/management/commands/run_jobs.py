from typing import Any

from django.utils import translation

from reviewapp.core.subprocesses import exit_with_parent
from reviewapp.jobs.runner import execute_job
from reviewapp.management import base
from reviewapp.models import Job


class Command(base.Command):
    help = "Used by workers: run each claimed job that standard input names, so that a model stays loaded."
    needs_tables = False

    def handle(self, *args: Any, **options: Any) -> None:
        lines = exit_with_parent()
        while True:
            pk, attempt = map(int, lines.get().split())
            if job := Job.objects.filter(pk=pk, attempt=attempt).first():
                with translation.override(job.language):
                    execute_job(job)
