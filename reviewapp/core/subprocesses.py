"""Subprocesses that exit with their parent, even if it is killed."""

import io
import os
import subprocess
import sys
import threading
from queue import SimpleQueue


def spawn_command(*command: str, **environment: str) -> subprocess.Popen[bytes]:
    """Start a `cogreview` command that calls `exit_with_parent`, with extra `environment` variables."""
    # -P removes the working directory from `sys.path`. In a new session, the subprocess does not receive
    # the terminal's SIGINT, so Ctrl+C on the server leaves its job to resume instead of cancelling it.
    arguments = [sys.executable, "-P", "-m", "reviewapp", *command]
    return subprocess.Popen(
        arguments, env=os.environ | environment, stdin=subprocess.PIPE, start_new_session=True
    )


def exit_with_parent() -> SimpleQueue[bytes]:
    """Exit when standard input closes, which happens however the parent process ends.

    Return a queue of the lines that the parent writes until then.
    """
    lines: SimpleQueue[bytes] = SimpleQueue()

    def read_stdin() -> None:
        # Unbuffered: a daemon thread that holds a buffer's lock aborts interpreter shutdown.
        for line in io.FileIO(0, closefd=False):
            lines.put(line)
        os._exit(1)

    threading.Thread(target=read_stdin, daemon=True).start()
    return lines


class PersistentSubprocess:
    """A subprocess that is reused for successive requests, and killed after an idle timeout."""

    def __init__(self, *command: str, idle_timeout_seconds: float) -> None:
        self.command, self.idle_timeout_seconds = command, idle_timeout_seconds
        self.process: subprocess.Popen[bytes] | None = None
        self.idle_timer: threading.Timer | None = None

    def send_line(self, line: str) -> subprocess.Popen[bytes]:
        """Write `line` to the standard input of the subprocess, starting it if necessary."""
        if self.idle_timer:
            self.idle_timer.cancel()
            self.idle_timer.join()  # The timer may be killing the subprocess.
        if self.process is None or self.process.poll() is not None:
            self.process = spawn_command(*self.command)
        assert self.process.stdin
        os.write(self.process.stdin.fileno(), f"{line}\n".encode())
        return self.process

    def start_idle_timer(self) -> None:
        self.idle_timer = threading.Timer(self.idle_timeout_seconds, self.kill_process)
        self.idle_timer.daemon = True
        self.idle_timer.start()

    def kill_process(self) -> None:
        if self.process:
            with self.process:
                self.process.kill()
