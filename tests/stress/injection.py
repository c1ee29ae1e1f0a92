"""Inject faults into a job or a command, and repeat it as an admin would until it succeeds."""

import subprocess
import time
from collections import Counter
from contextlib import contextmanager

from tests.services import wait_until
from tests.stress.site import get_acknowledged_scores

TIMEOUT_SECONDS = 300
MAX_RETRY_COUNT = 3


class FaultInjector:
    """Injects `pending_faults` in order, each before a random I/O operation of a job or command."""

    def __init__(self, site):
        self.site, self.pending_faults = site, []
        self.fault_counts, self.job_errors = Counter(), Counter()  # The first is keyed by (target, fault).
        self.start_time = time.monotonic()

    @contextmanager
    def interrupt_job(self, kind, operation_count):
        """The block queues a job of `kind`. Return when that job is done, with its id in `job_id`."""
        [(previous_job_id,)] = self.site.run_query("select max(id) from reviewapp_job")
        self._set_breakpoint(operation_count)
        yield
        [(self.job_id,)] = self.site.run_query(
            f"select id from reviewapp_job where id > {previous_job_id} and kind = '{kind}'"
        )
        retry_count = 0
        while (event := wait_until(self._poll_job, TIMEOUT_SECONDS)) != "done":
            if event == "paused":
                self._inject_fault(kind)
                self._set_breakpoint(operation_count)
                retry_count = 0
            else:
                [(error,)] = self.site.run_query(f"select error from reviewapp_job where id = {self.job_id}")
                self.job_errors[error] += 1
                retry_count += 1
                assert retry_count <= MAX_RETRY_COUNT, error
                self.site.admin.post(f"/api/jobs/{self.job_id}/retry/")
        self.site.breakpoint.resume_process()

    def interrupt_command(self, server, arguments, operation_count):
        """Run a command with the settings of `server`. Return True if killed, False if it succeeded."""
        self._set_breakpoint(operation_count)
        command = [*server.program, *map(str, arguments)]
        with subprocess.Popen(
            command, env=server.environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
        ) as process:
            try:
                wait_until(
                    lambda: self.site.breakpoint.get_hit() or process.poll() is not None, TIMEOUT_SECONDS
                )
                if process.returncode is None:
                    self._inject_fault(arguments[0])
                    return True
            finally:
                process.kill()
                self.site.breakpoint.resume_process()
            assert process.returncode == 0, process.stderr.read().decode()
            return False

    def _set_breakpoint(self, operation_count):
        if self.pending_faults:
            self.site.breakpoint.set_operation(self.site.random.randint(1, operation_count))

    def _poll_job(self):
        """Return "paused", "done" or "failed", or None while the job is active."""
        if self.site.breakpoint.get_hit():
            return "paused"
        time.sleep(0.2)
        [(state,)] = self.site.run_query(f"select state from reviewapp_job where id = {self.job_id}")
        return state if state in ("done", "failed") else None

    def _inject_fault(self, target):
        fault, hit = self.pending_faults.pop(0), self.site.breakpoint.get_hit()
        fault(self.site, hit["process_id"])
        self.site.breakpoint.resume_process()
        self.fault_counts[str(target), fault.__name__] += 1
        print(
            f"{time.monotonic() - self.start_time:4.0f} s, fault {self.fault_counts.total()}:",
            f"{fault.__name__} in {target} at {hit['location']}",
            flush=True,
        )

    def wait_for_submission(self):
        """Wait until the raters have submitted again, which shows that the site has recovered."""
        previous_count = len(get_acknowledged_scores(self.site))
        wait_until(lambda: len(get_acknowledged_scores(self.site)) > previous_count, TIMEOUT_SECONDS)
