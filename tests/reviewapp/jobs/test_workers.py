"""Tests that run real worker processes."""

import json

from tests.files import build_corpus_rows, write_manifest
from tests.server import Server, wait_until


def test_killed_training_resumes_to_same_weights(tmp_path, tiny_options):
    train_command = [
        "train",
        "--corpus",
        "c",
        "--targets",
        "teacher",
        "--epochs",
        40,
        "--json",
        *tiny_options,
    ]
    with Server(tmp_path) as server:
        server.run_command(
            "import_corpus", write_manifest(tmp_path / "c", build_corpus_rows(split="train")), "--name", "c"
        )
        server.run_command(*train_command, "--queue")
        wait_until(
            lambda: (
                (tmp_path / "data/runs/1").exists()
                and server.run_query("select 1 from reviewapp_run where history != '[]'")
            ),
            300,
        )
        server.kill()
        assert not (tmp_path / "data/runs/1/run.json").exists()
        # Expire the heartbeat instead of waiting for HEARTBEAT_TIMEOUT.
        server.run_query("update reviewapp_job set heartbeat = '2000-01-01 00:00:00'")
        server.start()
        wait_until(
            lambda: (
                server.run_query("select state, attempt from reviewapp_job where kind = 'train'")
                == [("done", 2)]
            ),
            300,
        )
        assert json.loads(server.run_command(*train_command))["run"] == 2
    resumed, uninterrupted = (
        (tmp_path / f"data/runs/{run}/weights.safetensors").read_bytes() for run in (1, 2)
    )
    assert resumed == uninterrupted
