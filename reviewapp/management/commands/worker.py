import os
import warnings
from argparse import ArgumentParser
from typing import Any

from celery.exceptions import SecurityWarning

from reviewapp.celery import app
from reviewapp.core.subprocesses import exit_with_parent
from reviewapp.management import base


class Command(base.Command):
    help = "Run one Celery worker. `serve` starts one for each queue."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("queues", help="quick, long or screen; several with commas between.")
        parser.add_argument("--supervised", action="store_true", help="Stop when standard input closes.")

    def handle(self, *args: Any, **options: Any) -> None:
        if options["supervised"]:
            exit_with_parent()
        # Jobs write progress to their rows, so the libraries' progress bars are disabled.
        os.environ.update({"CELERY_SKIP_CHECKS": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1"})
        # OpenMP's default spin count slows a job down severely when it shares its cores.
        os.environ.setdefault("GOMP_SPINCOUNT", "10000")
        # Celery's warning about running as root names an option that this command does not have.
        warnings.simplefilter("ignore", SecurityWarning)
        standalone_options = ["--without-gossip", "--without-mingle", "--without-heartbeat"]
        app.worker_main(
            [
                "--quiet",
                "worker",
                "--pool=solo",
                "--loglevel=ERROR",
                "--queues",
                options["queues"],
                *standalone_options,
            ]
        )
