import re
import socket
import tempfile
import threading
import time
from argparse import ArgumentParser
from ipaddress import ip_address
from typing import Any

from django.conf import settings
from django.core.management import call_command
from django.urls import reverse
from django.utils.translation import gettext as _

from modeling.errors import ConfigurationError
from reviewapp.accounts.services.users import get_setup_token
from reviewapp.core.subprocesses import spawn_command
from reviewapp.management import base
from reviewapp.models import Job
from reviewapp.server import webserver


class Command(base.Command):
    help = "Migrate, then run the web server and the workers."
    needs_tables = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--host", default="127.0.0.1", help="0.0.0.0 lets other computers connect.")
        parser.add_argument("--port", type=int, default=8000)
        parser.add_argument("--no-workers", action="store_true", help="They run as services of their own.")

    def handle(self, *args: Any, **options: Any) -> None:
        proxy = _build_proxy_options()
        listener = _create_listener(options["host"], options["port"])
        call_command("migrate", verbosity=0, skip_checks=True)
        host, port = listener.getsockname()[:2]
        # Without a public URL, clients may use any host name of this machine.
        allow_any_host = not proxy and not ip_address(host).is_loopback
        settings.ALLOWED_HOSTS = [*settings.ALLOWED_HOSTS, "*" if allow_any_host else host]
        display_host = (
            socket.gethostname() if ip_address(host).is_unspecified else f"[{host}]" if ":" in host else host
        )
        server = webserver.create_server(listener, **proxy)
        self.print_startup_message(settings.PUBLIC_URL or f"http://{display_host}:{port}")
        self.stdout.flush()
        for queue in () if options["no_workers"] else Job.QUEUES:
            threading.Thread(target=_supervise_worker, args=[queue], daemon=True).start()
        # Large uploads are buffered in a temporary file, which must stay in the data directory.
        tempfile.tempdir = str(settings.UPLOADS_DIR)
        import reviewapp.celery  # noqa: F401  (eagerly, so that the first revision does not wait for it)

        webserver.tune_garbage_collector()
        server.run()

    def print_startup_message(self, address: str) -> None:
        self.stdout.write(_("CogReview is running at %(address)s/ (Ctrl+C stops it).") % {"address": address})
        self.stdout.write(_("Data directory: %(path)s") % {"path": settings.DATA_DIR})
        if token := get_setup_token():
            link = address + reverse("first_admin", args=[token])
            self.stdout.write(
                _("Create the first admin through this one-time link: %(link)s") % {"link": link}
            )


def _build_proxy_options() -> dict[str, Any]:
    if not settings.PUBLIC_URL:
        return {}
    if not re.fullmatch(r"https://[a-z0-9.-]+(:\d+)?", settings.PUBLIC_URL):
        raise ConfigurationError(
            _("COGREVIEW_PUBLIC_URL must look like https://10.0.0.5 or https://name:8443, with no path.")
        )
    # Only the scheme header is trusted, and forging it grants no access.
    return {"trusted_proxy": "*", "trusted_proxy_headers": {"x-forwarded-proto"}}


def _create_listener(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise ConfigurationError(
            _("Cannot listen on %(host)s:%(port)d (%(error)s). Choose another --port or --host.")
            % {"host": host, "port": port, "error": error}
        ) from None


def _supervise_worker(queue: str) -> None:
    while True:
        with spawn_command("worker", queue, "--supervised") as worker:
            worker.wait()
        time.sleep(1)
