"""Pause a job or command before its Nth I/O operation. See `tests.stress.faults.Breakpoint`.

Python imports this module at startup in every process that has its directory on PYTHONPATH.
"""

import json
import os
import sys
import threading
import time
import traceback
from collections import Counter
from pathlib import Path

COMMANDS = {"run_job", "run_jobs", "backup", "restore", "withdraw"}
FILE_EVENTS = {"open", "os.rename", "os.remove", "os.mkdir", "os.rmdir"}
WRITE_STATEMENTS = ("INSERT", "UPDATE", "DELETE", "TRUNCATE", "VACUUM", "CREATE TABLE")

site_directory = Path(os.environ["STRESS_SITE_DIRECTORY"])
request_path, hit_path = site_directory / "breakpoint.request", site_directory / "breakpoint.hit"
operation_counts, lock = Counter(), threading.Lock()


def count_operation(*, is_last=False):
    with lock:
        if not request_path.exists():
            return
        request = json.loads(request_path.read_text())
        operation_counts[request["id"]] += 1
        if is_last or operation_counts[request["id"]] == request["operation_number"]:
            pause_process(operation_counts[request["id"]])


def pause_process(operation_number):
    """Create `hit_path`, and block until the test deletes it."""
    frames = [frame for frame in traceback.extract_stack() if "/reviewapp/" in frame.filename]
    location = " > ".join(frame.name for frame in frames[-3:])
    hit = {"process_id": os.getpid(), "location": f"operation {operation_number}, {location}"}
    request_path.write_text(json.dumps(hit))
    request_path.rename(hit_path)
    while hit_path.exists():
        time.sleep(0.02)


def handle_audit_event(event, arguments):
    if event == "socket.connect":
        count_operation()
    elif event in FILE_EVENTS and not isinstance(arguments[0], int):
        path = os.fsdecode(arguments[0])
        # `shutil.rmtree` passes names that are relative to a directory descriptor.
        is_site_file = path.startswith(str(site_directory)) or (event == "os.remove" and "/" not in path)
        if is_site_file and path != str(request_path):
            count_operation()


def handle_statement(execute, sql, parameters, many, context):
    is_job_update = sql.startswith('UPDATE "reviewapp_job"')
    is_progress_update = is_job_update and ('"log" =' in sql or '"heartbeat" =' in sql)
    if sql.startswith(WRITE_STATEMENTS) and not is_progress_update:
        count_operation(is_last=is_job_update and "done" in parameters)
    return execute(sql, parameters, many, context)


def install_hooks(connection, **_signal):
    """Start counting at the first database connection, which follows the startup of Python and Django."""
    if threading.current_thread() is threading.main_thread():
        connection_created.disconnect(install_hooks)
        connection.execute_wrappers.insert(0, handle_statement)
        sys.addaudithook(handle_audit_event)


if COMMANDS.intersection(sys.orig_argv):
    from django.db.backends.signals import connection_created

    connection_created.connect(install_hooks)
    # At its usual low priority, a job gets almost no CPU time on a busy test machine.
    os.nice = lambda _increment: 0
