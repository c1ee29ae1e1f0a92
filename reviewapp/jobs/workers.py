"""Worker heartbeats, which the status page lists."""

import os
import socket
from collections.abc import Iterable

from django.db import transaction
from django.utils import timezone

from reviewapp.models import Worker


@transaction.atomic
def update_worker_heartbeat(*, queues: Iterable[str]) -> None:
    """Update this process's `Worker` row for each of `queues`, and delete the expired rows."""
    for queue in queues:
        Worker.objects.update_or_create(
            name=f"{socket.gethostname()}:{os.getpid()}", queue=queue, defaults={"seen_at": timezone.now()}
        )
    Worker.objects.exclude(pk__in=Worker.objects.filter_alive()).delete()
