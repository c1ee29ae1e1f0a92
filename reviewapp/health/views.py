from importlib.metadata import version

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from reviewapp.core.web.permissions import require_admin
from reviewapp.health import checks
from reviewapp.health.queries import (
    check_broker,
    check_database,
    check_disk_space,
    check_last_backup,
    check_withdrawals,
    get_model_status,
    get_queue_status,
)


@require_admin
def show_status(request: HttpRequest) -> HttpResponse:
    context = {
        "release": version("cogreview"),
        "warnings": [text for _name, text in checks.iter_security_warnings()],
        "status_items": [
            check_database(),
            check_broker(),
            check_disk_space(),
            check_withdrawals(),
            check_last_backup(),
        ],
        "queues": get_queue_status(),
        "models": get_model_status(),
    }
    return render(request, "health/status.html", context)
