import shutil

import pytest
from django.core.management import call_command

from modeling.errors import InvalidStateError
from reviewapp.audit.blocklist import Blocklist, check_not_withdrawn
from reviewapp.models import AuditEvent, Participant, Recording
from tests.files import build_corpus_rows

pytestmark = pytest.mark.slow

CODE = "SECRET000"
ERASE = ("withdraw", CODE, "--corpus", "clinic", "--erase")


@pytest.fixture
def sha256(import_rows):
    import_rows(build_corpus_rows(people=2))
    return Recording.objects.filter(visit__participant__code=CODE).first().sha256


def is_blocked(sha256):
    blocklist = Blocklist()
    by_code = bool(blocklist.get_error(corpus_name="clinic", code=CODE))
    assert by_code == bool(blocklist.get_error(sha256=sha256))
    return by_code


def test_code_is_blocked_in_its_corpus(sha256, run_command):
    run_command(*ERASE)
    with pytest.raises(InvalidStateError, match="has withdrawn"):
        check_not_withdrawn(corpus_name="clinic", code=" ｓecret000")
    with pytest.raises(InvalidStateError, match="This audio"):
        check_not_withdrawn(corpus_name="other", code="new", sha256=sha256)
    check_not_withdrawn(corpus_name="other", code=CODE)
    check_not_withdrawn(corpus_name="clinic", code="SECRET001", sha256=Recording.objects.first().sha256)


@pytest.mark.parametrize("entry_point", ["page", "api", "command"])
def test_consent_unblocks(entry_point, sha256, run_command, admin):
    record_consent = {
        "page": lambda code: admin.post(
            "/withdrawals/", {"corpus": "clinic", "code": code, "has_consented": "on"}
        ),
        "api": lambda code: admin.post(
            "/api/withdrawals/consent/", {"corpus": "clinic", "participant": code}
        ),
        "command": lambda code: run_command("record_consent", code, "--corpus", "clinic"),
    }[entry_point]
    run_command(*ERASE)
    record_consent("SECRET001")
    assert is_blocked(sha256)
    record_consent(CODE)
    record_consent(CODE)
    assert not is_blocked(sha256)
    event = AuditEvent.objects.get(action="participant.consented")
    assert event.actor == ("" if entry_point == "command" else "boss")


@pytest.mark.parametrize("source", ["later backup", "beside the archive", "option"])
def test_blocklist_survives_restore(source, sha256, run_command, settings, tmp_path):
    archive, options = tmp_path / "site.tar", []
    run_command("backup", archive)
    run_command(*ERASE)
    if source == "later backup":
        run_command("backup", tmp_path / "later.tar")
        archive = shutil.copy(tmp_path / "later.tar", tmp_path / "moved.tar")
    elif source == "option":
        archive = shutil.copy(archive, tmp_path / "moved.tar")
        options = ["--withdrawals", settings.DATA_DIR / "withdrawals.json"]
    call_command("flush", interactive=False, verbosity=0)

    result = run_command("restore", archive, *options)

    assert result["withdrawn"] == ([] if source == "later backup" else [f"clinic/{CODE}"])
    assert is_blocked(sha256)
    assert Participant.objects.filter(code=CODE).count() == len(result["withdrawn"])


def test_withdraw_explains_unmatched_code(sha256, run_command):
    variant = run_command("withdraw", "ｓecret000", "--corpus", "clinic", "--erase")
    assert f"is stored as {CODE}" in variant["error_message"] and not is_blocked(sha256)
    run_command(*ERASE)
    assert "already been erased" in run_command(*ERASE)["error_message"]
