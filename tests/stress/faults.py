"""Faults, and the breakpoint that times them. A fault affects only processes that the test started.

Each fault is a function of the site and the id of a process that is paused at the breakpoint.
"""

import json
import os
import resource
import signal
import time
import uuid
from contextlib import suppress
from pathlib import Path

from tests.services import wait_until

HOOKS_DIRECTORY = Path(__file__).with_name("hooks")


class Breakpoint:
    """Pauses a job or command before a file operation, a network connection or a writing SQL statement."""

    def __init__(self, directory):
        self.request_path, self.hit_path = directory / "breakpoint.request", directory / "breakpoint.hit"

    def set_operation(self, operation_number):
        """Pause at `operation_number`. A job with fewer operations pauses before it is marked as done."""
        temporary_path = self.request_path.with_suffix(".partial")
        temporary_path.write_text(json.dumps({"id": uuid.uuid4().hex, "operation_number": operation_number}))
        temporary_path.rename(self.request_path)

    def get_hit(self):
        """Return the `process_id` and `location` of the paused process, or None."""
        return json.loads(self.hit_path.read_text()) if self.hit_path.exists() else None

    def resume_process(self):
        self.request_path.unlink(missing_ok=True)
        self.hit_path.unlink(missing_ok=True)


def list_process_tree(process_id):
    """Return the command lines of `process_id` and its descendants, by process id."""
    command_lines = {}
    with suppress(FileNotFoundError, ProcessLookupError):
        command_lines[process_id] = Path(f"/proc/{process_id}/cmdline").read_text().split("\0")
        for children_path in Path(f"/proc/{process_id}/task").glob("*/children"):
            with suppress(FileNotFoundError, ProcessLookupError):
                for child_id in children_path.read_text().split():
                    command_lines |= list_process_tree(int(child_id))
    return command_lines


def kill_process(_site, process_id):
    os.kill(process_id, signal.SIGKILL)
    _wait_for_exit(process_id)


def kill_worker(site, process_id):
    _kill_parent(process_id)
    _expire_heartbeats(site)


def kill_web_server(site, process_id):
    site.kill()
    _wait_for_exit(process_id)
    _expire_heartbeats(site)
    site.start()


def fill_disk(site, _process_id):
    """For a few seconds, make every write beyond a fixed file offset fail."""
    _limit_file_size(site, site.random.choice([0, 100, 5000, 12_000]))
    site.breakpoint.resume_process()
    time.sleep(site.random.uniform(1, 3))
    # The second pass covers a child process that was created during the first.
    for _pass in range(2):
        _limit_file_size(site, resource.RLIM_INFINITY)


def crash_database(site, _process_id):
    site.postgresql.stop("immediate")
    site.breakpoint.resume_process()
    site.postgresql.start()


def crash_broker(site, process_id):
    """Queue the job again while its worker is down, and discard the broker's messages."""
    _kill_parent(process_id)
    [(job_id,)] = site.run_query("select id from reviewapp_job where state = 'running'")
    for action in ("cancel", "retry"):
        site.admin.post(f"/api/jobs/{job_id}/{action}/").raise_for_status()
    if site.redis:
        site.redis.stop()
        site.redis.start()
    else:
        queue_directory = site.directory / "data/queue"
        for message_path in [*queue_directory.glob("*.msg"), queue_directory / "0.quick.msg"]:
            message_path.write_bytes(b"")
    _expire_heartbeats(site, "queued")


def _read_process_status(process_id):
    """Return the state code and the parent's id. The state of a reaped process is "Z", like a zombie's."""
    try:
        state, parent_id, *_fields = Path(f"/proc/{process_id}/stat").read_text().rpartition(")")[2].split()
    except FileNotFoundError, ProcessLookupError:
        return "Z", None
    return state, int(parent_id)


def _wait_for_exit(process_id):
    wait_until(lambda: _read_process_status(process_id)[0] == "Z")


def _kill_parent(process_id):
    os.kill(_read_process_status(process_id)[1], signal.SIGKILL)
    _wait_for_exit(process_id)


def _expire_heartbeats(site, state="running"):
    """Skip the wait for HEARTBEAT_TIMEOUT."""
    site.run_query(f"update reviewapp_job set heartbeat = '2000-01-01 00:00:00' where state = '{state}'")


def _limit_file_size(site, byte_count):
    for process_id in list_process_tree(site.process.pid):
        with suppress(ProcessLookupError):
            resource.prlimit(process_id, resource.RLIMIT_FSIZE, (byte_count, resource.RLIM_INFINITY))
