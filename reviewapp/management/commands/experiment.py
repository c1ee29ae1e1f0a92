import time
from argparse import ArgumentParser
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from django.utils.translation import gettext as _

from modeling.errors import InvalidStateError
from reviewapp.experiments import plans, reports
from reviewapp.experiments.reports.files import iter_report_files
from reviewapp.experiments.services import cancel_unfinished_runs, get_experiment_runs, start_experiment
from reviewapp.jobs.runner import execute_job
from reviewapp.jobs.services import claim_job, requeue_stale_jobs
from reviewapp.management.base import ReportingCommand, write_output
from reviewapp.models import Experiment, Job
from reviewapp.templatetags.display import format_number


class Command(ReportingCommand):
    help = "Run the experiment that a TOML file describes. Run it again to retry what failed."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("file", type=Path)
        mode = parser.add_mutually_exclusive_group()
        mode.add_argument("--dry-run", action="store_true", help="Check it, and count its runs and calls.")
        mode.add_argument("--queue", action="store_true", help="Leave the runs to the workers and return.")
        mode.add_argument(
            "--output", type=Path, help="Write the report's tables and figures in this directory."
        )

    def handle(self, *args: Any, **options: Any) -> None:
        preview = start_experiment(
            plan=plans.read_plan(options["file"]), actor=None, dry_run=options["dry_run"]
        )
        for line in preview.format_notices():
            self.stderr.write(line, style_func=str)
        result: dict[str, Any] = {
            "new_runs": preview.new_run_count,
            "reused_runs": len(preview.reused_run_ids),
            "data": preview.data_counts,
            "report": {},
        }
        if preview.experiment and not options["dry_run"]:
            result["experiment"] = preview.experiment.pk
        if not preview.experiment or options["dry_run"] or options["queue"]:
            self.report(result, options)
            return
        self.execute_runs(preview.experiment, show_bar=options["verbosity"] > 0)
        sections = list(reports.iter_report_sections(preview.experiment))
        if output_directory := options["output"]:
            output_directory.mkdir(parents=True, exist_ok=True)
            for name, content in iter_report_files(sections):
                write_output(content, output_directory / name)
        self.report(result | {"report": reports.serialize_sections(sections)}, options)
        if stopped := get_experiment_runs(preview.experiment).exclude(job__state=Job.State.DONE):
            raise InvalidStateError(
                "\n".join(f"{run}: {run.job.error or run.job.get_state_display()}" for run in stopped)
            )

    def execute_runs(self, experiment: Experiment, *, show_bar: bool) -> None:
        """Execute the active runs of `experiment`, or wait for those that workers have claimed."""
        while active := list(get_experiment_runs(experiment).filter(job__state__in=Job.ACTIVE)):
            job = next(filter(None, (claim_job(run.job_id) for run in active)), None)
            if job is None:
                time.sleep(1)
                requeue_stale_jobs()
                continue
            if show_bar:
                self.stderr.write(_("Runs left: %(count)d") % {"count": len(active)}, style_func=str)
            execute_job(job, show_bar=show_bar)
            if Job.objects.filter(pk=job.pk, state=Job.State.CANCELLED).exists():
                cancel_unfinished_runs(experiment=experiment, actor=None)
                return

    def describe(self, result: dict[str, Any]) -> Iterator[str]:
        for table in result["report"].values():
            yield f"\n{table['title']}"
            for row in [table["columns"], *table["rows"]]:
                yield "\t".join(
                    format_number(cell, 3) if cell is None or isinstance(cell, float) else str(cell)
                    for cell in row
                )
            yield from table["warnings"]
