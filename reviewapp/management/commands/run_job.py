import os
from argparse import ArgumentParser
from typing import Any

from reviewapp.core.subprocesses import exit_with_parent
from reviewapp.jobs.runner import execute_job
from reviewapp.management import base
from reviewapp.models import Job


class Command(base.Command):
    help = "Used by workers: run a job that has been claimed."
    needs_tables = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("pk", type=int)
        parser.add_argument("attempt", type=int)

    def handle(self, *args: Any, **options: Any) -> None:
        exit_with_parent()
        if hasattr(os, "nice"):
            os.nice(10)  # Give the web process priority.
        if job := Job.objects.filter(pk=options["pk"], attempt=options["attempt"]).first():
            execute_job(job)
