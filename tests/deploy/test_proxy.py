"""Caddy with deploy/Caddyfile as the app's reverse proxy."""

import hashlib
import os
import ssl
import subprocess
from contextlib import suppress

import httpx2
import pytest

from tests.files import write_wav
from tests.server import Server, rate_next_case
from tests.services import find_free_port, find_program, wait_until


@pytest.fixture(scope="module")
def site(tmp_path_factory, deploy):
    caddy, directory = find_program("caddy"), tmp_path_factory.mktemp("proxy")
    url, plain_port = f"https://127.0.0.1:{find_free_port()}", find_free_port()
    global_options = f"{{\n admin off\n default_bind 127.0.0.1\n http_port {plain_port}\n"
    (directory / "Caddyfile").write_text((deploy / "Caddyfile").read_text().replace("{\n", global_options, 1))
    with Server(directory, "demo", COGREVIEW_PUBLIC_URL=url) as server:
        variables = dict.fromkeys(("HOME", "XDG_DATA_HOME", "XDG_CONFIG_HOME"), str(directory))
        variables |= {"COGREVIEW_PUBLIC_URL": url, "COGREVIEW_UPSTREAM": f"127.0.0.1:{server.port}"}
        with subprocess.Popen([caddy, "run"], cwd=directory, env=os.environ | variables) as proxy:

            def sign_in(name):
                with suppress(OSError, httpx2.ConnectError):  # until Caddy has issued its certificates
                    ssl_context = ssl.create_default_context(
                        cafile=directory / "caddy/pki/authorities/local/root.crt"
                    )
                    return server.create_client(
                        name, server.get_password(name), base_url=url, verify=ssl_context
                    )

            try:
                server.admin, server.rater = wait_until(lambda: sign_in("admin")), sign_in("rater1")
                server.plain_url = f"http://127.0.0.1:{plain_port}"
                yield server
            finally:
                proxy.kill()


def test_range_request_and_submit(site):
    url = site.rater.get("/").headers["Location"] + "audio"
    full_response, range_response = (
        site.rater.get(url),
        site.rater.get(url, headers={"Range": "bytes=70000-70999"}),
    )
    assert (range_response.status_code, range_response.content) == (206, full_response.content[70_000:71_000])
    assert range_response.headers["Content-Range"] == f"bytes 70000-70999/{len(full_response.content)}"
    assert "private" in range_response.headers["Cache-Control"]
    assert rate_next_case(site.rater).json()["submitted"]


def test_https_is_enforced(site):
    assert [cookie.secure for cookie in site.rater.cookies.jar] == [True, True]
    assert "max-age" in site.rater.get("/review/").headers["Strict-Transport-Security"]
    assert httpx2.get(site.plain_url, trust_env=False).headers["Location"].startswith("https://")


def test_large_upload_is_intact(site, tmp_path):
    audio = write_wav(tmp_path / "long.wav")
    size, length = 300_000_000, audio.stat().st_size
    with audio.open("r+b") as file:  # a chunk that decoders skip, so that the import is quick
        file.seek(length)
        file.write(b"JUNK" + size.to_bytes(4, "little"))
        file.truncate(length + 8 + size)
    with audio.open("rb") as file:
        files = [("files", ("m.csv", b"participant_id,audio,label\np1,long.wav,HC\n")), ("files", file)]
        job = site.admin.post("/api/corpora/", data={"name": "large"}, files=files).raise_for_status().json()
        file.seek(0)
        expected_digest = hashlib.file_digest(file, "sha256").hexdigest()
    wait_until(
        lambda: site.admin.get(f"/api/jobs/{job['id']}/").json()["state"] not in ("queued", "running"), 180
    )
    assert site.run_query("select sha256 from reviewapp_recording where code = 'long'") == [
        (expected_digest,)
    ]
