import io
import os
from datetime import timedelta

import pytest
from django.core.management import call_command
from django.utils import timezone

from reviewapp.health import checks
from reviewapp.jobs import workers
from reviewapp.jobs.services import create_job
from reviewapp.models import Backup, Worker
from reviewapp.providers.services.configuration import ServiceCheckArguments


def test_status_page(admin, run_command, tmp_path, monkeypatch):
    monkeypatch.setenv("COGREVIEW_MODELS_DIR", str(tmp_path))
    page = admin.get("/status/")
    assert (page.text.count("No worker is running"), "None yet" in page.text) == (3, True)

    (model := tmp_path / "Qwen/Qwen3-8B").mkdir(parents=True)
    (model / "config.json").touch()
    workers.update_worker_heartbeat(queues=["quick", "long"])
    create_job(ServiceCheckArguments("text"), subject="s", actor=None)
    run_command("backup", tmp_path / "site.tar")
    page = admin.get("/status/")
    assert (page.text.count("No worker is running"), "site.tar" in page.text) == (1, True)
    assert [queue["queued"] for queue in page.context["queues"]] == [1, 0, 0]
    downloaded = {model["name"]: model["is_downloaded"] for model in page.context["models"]}
    assert (downloaded["Qwen/Qwen3-8B"], downloaded["Qwen/Qwen2.5-Omni-7B"]) == (True, False)
    assert page.context["status_items"][-1].is_healthy

    for table, column in ((Worker, "seen_at"), (Backup, "at")):
        table.objects.update(**{column: timezone.now() - timedelta(days=8)})
    page = admin.get("/status/")
    assert (page.text.count("No worker is running"), page.context["status_items"][-1].is_healthy) == (
        3,
        False,
    )


@pytest.mark.skipif(os.name != "posix", reason="file modes")
def test_deploy_check_warnings(settings, monkeypatch, tmp_path):
    tmp_path.chmod(0o750)
    settings.DATA_DIR, settings.DEMO, settings.REDIS_URL = tmp_path, True, "redis://broker.invalid/0"
    monkeypatch.setenv("COGREVIEW_LLM_BASE_URL", "http://teacher.invalid/v1")
    monkeypatch.setenv("COGREVIEW_LLM_MODEL", "m")
    monkeypatch.setenv("COGREVIEW_ASR_MODEL", "m")
    output = io.StringIO()
    call_command("check", "--deploy", "--tag", "security", stderr=output)
    for expected in ("PUBLIC_URL", "chmod 700", "demo's", "BROKER_URL", "LLM_BASE_URL", "ASR_BASE_URL"):
        assert expected in output.getvalue()
    monkeypatch.setenv("COGREVIEW_INTERNAL_HOSTS", "teacher.invalid")
    assert "service_tls" not in dict(checks.iter_security_warnings())


def test_clock_set_back(admin, run_command, tmp_path):
    workers.update_worker_heartbeat(queues=["quick"])
    run_command("backup", tmp_path / "earlier.tar")
    for table, column in ((Worker, "seen_at"), (Backup, "at")):
        table.objects.update(**{column: timezone.now() + timedelta(days=8)})
    run_command("backup", tmp_path / "later.tar")
    page = admin.get("/status/").text
    assert (page.count("No worker is running"), "later.tar" in page) == (3, True)
