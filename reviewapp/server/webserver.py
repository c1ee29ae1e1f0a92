"""The Waitress server that `cogreview serve` runs."""

import gc
import socket
from typing import Any

import waitress
from django.conf import settings
from django.core.wsgi import get_wsgi_application

from reviewapp.server.body_limit import BodyLimitChannel


def create_server(listener: socket.socket, **options: Any) -> Any:
    """Return a server on `listener`. `options` are passed to Waitress."""
    server = waitress.create_server(
        get_wsgi_application(),
        sockets=[listener],
        threads=8,
        connection_limit=500,
        asyncore_use_poll=True,
        max_request_body_size=settings.MAX_UPLOAD_BYTES,
        **options,
    )
    server.channel_class = BodyLimitChannel
    return server


def tune_garbage_collector() -> None:
    """Freeze startup objects and collect less often, so that garbage collection does not stall a request."""
    gc.freeze()
    gc.set_threshold(20_000)
