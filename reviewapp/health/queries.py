"""Queries for the status page."""

import shutil
from dataclasses import dataclass
from datetime import timedelta

from django.conf import settings
from django.db import connection
from django.db.models import Count
from django.template.defaultfilters import filesizeformat
from django.urls import reverse
from django.utils import timezone
from django.utils.translation import gettext as _
from kombu.exceptions import OperationalError

from modeling import transcripts
from modeling.pretrained import hub
from modeling.pretrained.catalog import BACKBONES, BERTSCORE_MODEL
from reviewapp.audit.blocklist import find_restored_participants
from reviewapp.jobs.registry import get_arguments_type
from reviewapp.models import Backup, Job, WithdrawalRecord, Worker

# An upload is temporarily stored twice, and then extracted.
MIN_FREE_BYTES = 3 * settings.MAX_UPLOAD_BYTES
MAX_BACKUP_AGE = timedelta(days=7)


@dataclass(frozen=True)
class StatusItem:
    name: str
    text: str
    is_healthy: bool
    url: str = ""


def check_database() -> StatusItem:
    version = connection.get_database_version()[: 3 if connection.vendor == "sqlite" else 2]
    return StatusItem(_("Database"), f"{connection.display_name} {'.'.join(map(str, version))}", True)


def check_broker() -> StatusItem:
    if not settings.REDIS_URL:
        return StatusItem(_("Job queue"), _("Files in the data folder"), True)
    from reviewapp.celery import app  # Slow to import.

    try:
        with app.connection_for_write() as broker_connection:
            broker_connection.ensure_connection(max_retries=0)
    except OperationalError:
        return StatusItem(_("Job queue"), _("Redis does not answer. Jobs wait until it is back."), False)
    return StatusItem(_("Job queue"), "Redis", True)


def check_disk_space() -> StatusItem:
    usage = shutil.disk_usage(settings.DATA_DIR)
    sizes = {"free": filesizeformat(usage.free), "total": filesizeformat(usage.total)}
    return StatusItem(_("Disk"), _("%(free)s free of %(total)s") % sizes, usage.free >= MIN_FREE_BYTES)


def check_last_backup() -> StatusItem:
    """Report the latest archive, and any later attempt that failed or was killed."""
    backup = Backup.objects.filter(state=Backup.State.WRITTEN).first()
    attempt = Backup.objects.filter(pk__gt=backup.pk if backup else 0).first()
    problems = []
    if attempt and not attempt.is_running():
        reason = attempt.error or _("The process was interrupted.")
        problems.append(
            _("The backup to %(path)s failed: %(reason)s") % {"path": attempt.path, "reason": reason}
        )
    if backup is None:
        lines = [_("None yet. On the server, run: cogreview backup FILE"), *problems]
        return StatusItem(_("Last backup"), "\n".join(lines), False)
    if backup.damaged_file_count:
        problems += [describe_damage(backup), *map(describe_damaged_file, backup.damaged_files)]
    summary = (
        f"{timezone.localtime(backup.at):%Y-%m-%d %H:%M} · {filesizeformat(backup.size)} · {backup.path}"
    )
    # A backup dated in the future, after the clock was set back, must not count as recent indefinitely.
    is_recent = abs(timezone.now() - backup.at) < MAX_BACKUP_AGE
    return StatusItem(_("Last backup"), "\n".join([summary, *problems]), is_recent and not problems)


def describe_damage(backup: Backup) -> str:
    return _(
        "Missing or damaged files in the data folder: %(count)d. Everything else was saved. "
        "Keep the older backups, and recover these files from them."
    ) % {"count": backup.damaged_file_count}


def describe_damaged_file(damaged_file: dict[str, str]) -> str:
    templates = {
        "missing": _("%(path)s is missing."),
        "empty": _("%(path)s is empty."),
        "corrupt": _("%(path)s is corrupt."),
        "unreadable": _("%(path)s is unreadable."),
    }
    return templates[damaged_file["fault"]] % damaged_file


def check_withdrawals() -> StatusItem:
    counts = {
        "total": WithdrawalRecord.objects.count(),
        "unfinished": WithdrawalRecord.objects.filter(is_compacted=False).count()
        + len(find_restored_participants()),
    }
    text = _("Total: %(total)d. Unfinished: %(unfinished)d.") % counts
    return StatusItem(_("Withdrawals"), text, not counts["unfinished"], reverse("withdrawals"))


def get_queue_status() -> list[dict]:
    purposes = {
        "quick": _("Imports and scoring"),
        "long": _("Transcription and training"),
        "screen": _("Screening"),
    }
    workers = list(Worker.objects.filter_alive())
    active = Job.objects.filter(state__in=Job.ACTIVE).values_list("kind", "state").annotate(count=Count("pk"))
    counts = [(get_arguments_type(kind).queue, state, count) for kind, state, count in active.order_by()]
    return [
        {
            "name": queue,
            "purpose": purposes[queue],
            "workers": [worker.name for worker in workers if worker.queue == queue],
            **{state: sum(row[2] for row in counts if row[:2] == (queue, state)) for state in Job.ACTIVE},
        }
        for queue in Job.QUEUES
    ]


def get_model_status() -> list[dict]:
    """Return whether worker default pretrained model is on disk, without network access."""
    models: list[tuple[str, str, tuple[str, ...]]] = [
        ("BERTScore", BERTSCORE_MODEL, hub.PATTERNS),
        (_("Transcription"), transcripts.DEFAULT_MODEL, hub.PATTERNS),
    ]
    for backbone, spec in BACKBONES.items():
        models += [(backbone, role.default, role.patterns) for role in spec.roles.values() if role.default]
    return [
        {"purpose": purpose, "name": name, "is_downloaded": bool(hub.find_local_model(name, patterns))}
        for purpose, name, patterns in models
    ]
