"""Base classes and helpers for the management commands."""

import json
import os
import sys
from argparse import ArgumentParser
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand, CommandError
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.db.models import Model, QuerySet
from django.utils.translation import gettext as _

from modeling.errors import ConfigurationError, InvalidInputError, UserFacingError
from modeling.storage import open_file_atomically
from reviewapp.jobs.runner import execute_job
from reviewapp.models import Job


class Command(BaseCommand):
    """Reports a UserFacingError as one message and a non-zero exit status."""

    requires_system_checks: list[str] = []
    needs_tables = True

    def execute(self, *args: Any, **options: Any) -> Any:
        try:
            if self.needs_tables:
                _check_tables()
            return super().execute(*args, **options)
        except BrokenPipeError:
            # The reader closed the pipe, as `| head` does.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        except (UserFacingError, OSError) as error:
            raise CommandError(error) from None


class ReportingCommand(Command):
    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--json", action="store_true", help="Print the result as one JSON object.")

    def report(self, result: dict[str, Any], options: dict[str, Any]) -> None:
        if options["json"]:
            self.stdout.write(json.dumps(result))
        else:
            for line in self.describe(result):
                self.stdout.write(line)

    def describe(self, result: dict[str, Any]) -> Iterable[str]:
        raise NotImplementedError


class JobCommand(ReportingCommand):
    """Runs a job in the foreground, or queues it for the workers."""

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--queue", action="store_true", help="Hand the job to the workers and return.")

    def start(self, options: dict[str, Any]) -> Job:
        raise NotImplementedError

    def describe(self, result: dict[str, Any]) -> Iterable[str]:
        yield from format_failures(result)
        yield _("Done: %(done)s. Failed: %(failed)s. Already there: %(skipped)s.") % result

    def handle(self, *args: Any, **options: Any) -> None:
        job = self.start(options)
        if options["queue"]:
            queued = _("Job %(id)d is waiting for a worker.") % {"id": job.pk}
            self.stdout.write(json.dumps({"job": job.pk}) if options["json"] else queued)
            return
        execute_job(job, show_bar=options["verbosity"] > 0)
        job.refresh_from_db()
        if job.result is not None:
            self.report({"job": job.pk, **job.result}, options)
        if job.state != Job.State.DONE:
            raise CommandError(job.error or _("The job was cancelled."))


def format_failures(result: dict[str, Any]) -> list[str]:
    return [f"{failure['recording']}: {failure['reason']}" for failure in result["failures"]]


def get_by_name[Row: Model](rows: QuerySet[Row], name: str | int, field: str = "name") -> Row:
    if row := rows.filter(**{field: name}).first():
        return row
    raise build_not_found_error(name, rows.values_list(field, flat=True)[:20])


def build_not_found_error(name: object, choices: Iterable[object]) -> InvalidInputError:
    known = ", ".join(map(str, choices)) or "—"
    return InvalidInputError(
        _("“%(name)s” was not found. The choices are: %(known)s") % {"name": name, "known": known}
    )


def write_output(chunks: Iterable[bytes], target: Path | None) -> None:
    """Write `chunks` atomically to `target`, or to standard output if it is None."""
    if target is None:
        sys.stdout.buffer.writelines(chunks)
        sys.stdout.buffer.flush()
        return
    with open_file_atomically(target) as file:
        file.writelines(chunks)


def _check_tables() -> None:
    executor = MigrationExecutor(connection)
    if executor.migration_plan(executor.loader.graph.leaf_nodes()):
        raise ConfigurationError(
            _("The data directory %(path)s is not set up. Run “cogreview migrate” first.")
            % {"path": settings.DATA_DIR}
        )
