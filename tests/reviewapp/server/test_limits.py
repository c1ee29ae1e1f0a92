"""Input that exceeds a documented limit is rejected with a message that names the limit."""

import io
import os
import struct
import subprocess
import sys

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client
from PIL import Image

from reviewapp.server import rate_limit
from tests.files import write_wav
from tests.stress.parsers import build_workbook, build_zip

HEADER_CELLS = {"A1": "participant_id", "B1": "audio"}
GB = 2**30
# Imports each path and prints its report, with RLIMIT_AS set to 1 GB above the initial address space.
IMPORT_SCRIPT = """
import resource, sys, django
django.setup()
from django.core.management import CommandError, call_command
call_command("migrate", verbosity=0, skip_checks=True)
used_bytes = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used_bytes + 2**30,) * 2)
for path in sys.argv[1:]:
    try:
        call_command("import_corpus", path, "--name", "c", "--json", verbosity=0)
    except CommandError as error:
        print(error, file=sys.stderr)
"""


def build_zip_declaring_size(size, count):
    archive = bytearray(build_zip({f"{number}.wav": "" for number in range(count)}))
    offset = 0
    while (offset := archive.find(b"PK\1\2", offset + 1)) > 0:
        struct.pack_into("<I", archive, offset + 24, size)
    return bytes(archive)


def write_long_recording(directory):
    """Write a three-hour WAV file with a 10 Hz sample rate, and return a manifest that lists it."""
    with write_wav(directory / "long.wav", seconds=7).open("r+b") as file:
        file.seek(24)
        file.write(struct.pack("<II", 10, 20))
    return b"participant_id,audio\np,long.wav\n"


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")
def test_oversized_imports_are_rejected(tmp_path):
    repeated = {f"C{row}": "a" * 32_000 for row in range(2, 7000)}
    inputs = {
        "far.xlsx": (build_workbook(HEADER_CELLS | {"XFD1048576": 1}), "too many cells"),
        "repeats.xlsx": (build_workbook(HEADER_CELLS | repeated), "too much text"),
        "rows.csv": (b"participant_id,audio\n" + b"p,a\n" * 100_100, "100,000 rows"),
        "columns.csv": (b"participant_id,audio\n" + b"," * 10**6, "16,384 columns"),
        "bytes.csv": (b"", "200 MB"),
        "text.csv": (b"recording_id,transcript\nr," + b"a" * 20_001, "20000 characters"),
        "audio.csv": (write_long_recording(tmp_path), "120 minutes"),
        "bomb.zip": (build_zip_declaring_size(3 * GB, 11), "32 GB"),
        "parts/1.zip": (build_zip_declaring_size(3 * GB, 6), None),
        "parts/2.zip": (build_zip_declaring_size(3 * GB, 6), None),
    }
    (tmp_path / "parts").mkdir()
    for name, (content, _message) in inputs.items():
        (tmp_path / name).write_bytes(content)
    os.truncate(tmp_path / "bytes.csv", 201 * 2**20)
    expected = {name: message for name, (_content, message) in inputs.items() if message} | {"parts": "32 GB"}
    process = subprocess.run(
        [sys.executable, "-c", IMPORT_SCRIPT, *(tmp_path / name for name in expected)],
        env=os.environ | {"TEST_DATABASE_URL": "", "DJANGO_SETTINGS_MODULE": "tests.settings"},
        capture_output=True,
        text=True,
        timeout=120,
    )
    reports = process.stdout.splitlines()
    assert len(reports) == len(expected), process.stderr
    for message, report in zip(expected.values(), reports, strict=True):
        assert message in report


def test_oversized_or_svg_picture_is_rejected(admin):
    Image.new("1", (8000, 8000)).save(large := io.BytesIO(), "PNG")
    script = b'<svg xmlns="http://www.w3.org/2000/svg"><script>alert(1)</script></svg>'
    for content, message in ((large.getvalue(), "50 megapixels"), (script, "not a picture")):
        form = {"code": "NEW", "name": "n", "upload": SimpleUploadedFile("p.png", content)}
        assert message in admin.post("/tasks/new/", form).text


def test_rate_limit_is_per_account(raters, monkeypatch):
    monkeypatch.setattr(rate_limit, "PER_ACCOUNT", 3)
    monkeypatch.setattr(rate_limit, "PER_ADDRESS", 4)
    client = Client()  # one middleware instance and one IP address

    def get_statuses(user, count):
        client.force_login(user) if user else client.logout()
        return [client.get("/healthz").status_code for _request in range(count)]

    assert get_statuses(None, 5) == [200] * 4 + [429]
    assert get_statuses(raters[1], 3) == [200] * 3
    assert get_statuses(raters[0], 4) == [200] * 3 + [429]
    response = client.get("/review/")
    assert "Too many requests" in response.text
    retry_time = rate_limit.time.monotonic() + int(response["Retry-After"])
    monkeypatch.setattr(rate_limit.time, "monotonic", lambda: retry_time)
    assert client.get("/review/").status_code == 200
