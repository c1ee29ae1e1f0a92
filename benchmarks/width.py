"""Time every page, API endpoint and command that needs no model: `python -m benchmarks.width [SIZE...]`.

Each size is a fresh site from tests/full_site.py. A request is timed on the server, to its last byte. `first`
is its first run in the process, and `again` the median of the next three, or the next one if it is slow.
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

# The multiple of the paper's participant count, the duration in seconds of the requested recording, and the
# number of projects, each with its own corpora, runs, studies and accounts.
SIZES = {
    "paper": (1, 60, 1),
    "ten-times": (10, 60, 1),
    "ten-projects": (1, 60, 10),
    "30-minutes": (1, 1800, 1),
}
# In order: the last ones change the site.
COMMANDS = (
    "migrate",
    "check --deploy",
    "reset_password paper-staff",
    "set_saw_label paper-teacher yes",
    "allow_sending --corpus paper-PUTH --host example.invalid --withdraw",
    "export_corpus paper-PUTH",
    "export_ratings paper-plain",
    "export_ratings paper-plain --format xlsx",
    "export_ratings paper-plain --format jsonl",
    "evaluate_predictions predictions.csv",
    "rater_agreement ratings.csv",
    "import_corpus one/manifest.csv --name paper-PUTH",
    "backup site.backup",
    "restore site.backup",
    "withdraw te0000 --corpus paper-PUTH",
    "withdraw te0000 --corpus paper-PUTH --erase",
    "compact",
)


def time_requests(size: str, directory: Path, cpu: bool) -> None:
    """Must run in a new process, because Django reads the data directory once, at startup."""
    import django

    django.setup()
    from benchmarks import width_requests

    width_requests.run_benchmark(*SIZES[size], directory, time.thread_time if cpu else time.perf_counter)


def time_command(line: str, directory: Path, cpu: bool) -> None:
    empty = {"COGREVIEW_DATA_DIR": str(directory / "restored")} if line.startswith("restore") else {}
    start_time = time.perf_counter()
    with tempfile.TemporaryFile() as output:
        command = [sys.executable, "-m", "reviewapp", *line.split()]
        child = subprocess.Popen(command, cwd=directory, env=os.environ | empty, stdout=output, stderr=output)
        _pid, child.returncode, usage = os.wait4(child.pid, 0)
        output.seek(0)
        if child.returncode:
            raise SystemExit(f"{line}: {output.read().decode()}")
    seconds = usage.ru_utime + usage.ru_stime if cpu else time.perf_counter() - start_time
    print(f"{seconds:8.2f} {usage.ru_maxrss / 1024:8.0f}  cogreview {line}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", metavar="SIZE", help=", ".join(SIZES))
    parser.add_argument("--cpu", action="store_true", help="Count processor time, for a busy machine.")
    options = parser.parse_args()
    if unknown := set(options.sizes) - set(SIZES):
        parser.error(f"no such size: {', '.join(unknown)}")
    for name in [name for name in os.environ if name.startswith("COGREVIEW_")]:
        del os.environ[name]  # never a real site's database or services
    for size in options.sizes or SIZES:
        with tempfile.TemporaryDirectory() as name:
            directory = Path(name)
            os.environ["COGREVIEW_DATA_DIR"] = str(directory / "data")
            os.environ["DJANGO_SETTINGS_MODULE"] = "reviewapp.settings"
            print(f"\n{size}\nfirst ms again ms  queries", flush=True)
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                pool.submit(time_requests, size, directory, options.cpu).result()
            print(f"\n{size}\n seconds  peak MB", flush=True)
            for line in COMMANDS:
                time_command(line, directory, options.cpu)


if __name__ == "__main__":
    main()
