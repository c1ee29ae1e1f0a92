"""Kill a command at a chosen point."""

import os
import signal
from pkgutil import resolve_name

import pytest
from django.core.management import call_command
from django.db import connection


def kill_command(function_name, *arguments, call_number=1):
    """Run a command in a child process, and send it SIGKILL at that call of "module:function"."""
    if not hasattr(os, "fork"):
        pytest.skip("requires fork")
    connection.close()  # A connection must not be shared with the child.
    if not (process_id := os.fork()):
        try:
            module_name, name = function_name.split(":")
            module, calls = resolve_name(module_name), []
            function = getattr(module, name)

            def count_call(*args, **kwargs):
                calls.append(None)
                if len(calls) == call_number:
                    os.kill(os.getpid(), signal.SIGKILL)
                return function(*args, **kwargs)

            setattr(module, name, count_call)
            call_command(*map(str, arguments))
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(process_id, 0)[1]) == -signal.SIGKILL
