"""For each job kind and command: start it, let the injector interrupt it, and check its rows and files.

The `operation_count` of each is about the number of I/O operations in an uninterrupted run.
"""

import hashlib
import itertools
import json
import os
import uuid
from contextlib import suppress
from pathlib import Path

import pytest

from modeling.audio.waveform import SAMPLE_RATE, decode
from modeling.runs import METADATA_FILE_NAME, WEIGHTS_FILE_NAME
from reviewapp.models import Job
from tests.files import build_corpus_rows, write_manifest
from tests.server import Server
from tests.services import create_database, wait_until
from tests.stress.site import call_in_site, get_acknowledged_scores, get_stored_scores

RECORDING_COUNT = 6  # In each new corpus.
RECORDINGS_QUERY = "select public_id, sha256, seconds from reviewapp_recording"
# The job kinds that import torch, whose every restart takes several seconds.
NEURAL_KINDS = {Job.Kind.SCORE, Job.Kind.TRAIN, Job.Kind.GENERATE, Job.Kind.SCREEN}


class Scenarios:
    """Has a method `run_NAME` for each value of `Job.Kind`, and for backup, restore and withdraw."""

    def __init__(self, site, injector, reviser, model_options):
        self.site, self.injector, self.reviser, self.model_options = site, injector, reviser, model_options
        self.serial_numbers, self.restored_count = itertools.count(100), 0
        self.withdrawal_candidates = []  # (corpus name, manifest row), for corpora that a job has processed.
        self.latest_backup = None  # (archive path, acknowledged scores, recording rows)

    def run_check_corpus(self):
        manifest_path = self._write_corpus()
        with self.injector.interrupt_job(Job.Kind.CHECK, 60):
            self._upload_corpus(manifest_path, dry_run=True)
        assert self._get_job_result()["problems"] == []
        assert self._query_corpus(manifest_path, "select r.id from {recordings}") == []
        # The import reuses the audio that the interrupted check staged.
        check_job_id = self.injector.job_id
        with self.injector.interrupt_job(Job.Kind.IMPORT, 30):
            assert self.site.admin.post(f"/jobs/{check_job_id}/confirm/").status_code == 302
        self._check_import(manifest_path)

    def run_import_corpus(self):
        manifest_path = self._write_corpus()
        with self.injector.interrupt_job(Job.Kind.IMPORT, 130):
            self._upload_corpus(manifest_path)
        self._check_import(manifest_path)

    def run_score(self):
        text = f"语句较短，有{next(self.serial_numbers)}次停顿。"
        with self.injector.interrupt_job(Job.Kind.SCORE, 3):
            self.reviser.rate_case(0, **{"revision-1": text, "revision-2": text})
        [(extractor, f1, f1_truncated)] = self.site.run_query(
            "select s.extractor, s.f1, s.f1_truncated from reviewapp_textscore s "
            f"join reviewapp_revision r on r.id = s.revision_id where r.text = '{text}'"
        )
        assert extractor and 0 < f1 == pytest.approx(f1_truncated)

    def run_check_service(self):
        with self.injector.interrupt_job(Job.Kind.CHECK_SERVICE, 2):
            call_in_site(self.site, "queue_service_check")
        assert self._get_job_result() == {"model": "fake-model-002"}

    def run_transcribe(self):
        manifest_path = self._write_corpus(transcript="")
        with self.injector.interrupt_job(Job.Kind.TRANSCRIBE, 14):
            call_in_site(self.site, "import_manifest", str(manifest_path), "transcribe", "--remote")
        texts = self._query_corpus(
            manifest_path, "select t.text from reviewapp_transcript t, {recordings} and t.recording_id = r.id"
        )
        assert len(texts) == RECORDING_COUNT and all("水流出来了" in text for (text,) in texts)

    def run_teach(self):
        manifest_path = self._write_corpus()
        with self.injector.interrupt_job(Job.Kind.TEACH, 36):
            call_in_site(self.site, "import_manifest", str(manifest_path), "teach", "--source", "taught")
        explanations = self._query_corpus(
            manifest_path,
            "select e.text, d.text from reviewapp_explanation e, reviewapp_reply d, {recordings} "
            "and e.recording_id = r.id and d.id = e.distillation_id and d.recording_id = r.id",
        )
        assert len(explanations) == RECORDING_COUNT and all(text == reply for text, reply in explanations)
        assert len(self._get_reply_ids(manifest_path)) == 2 * RECORDING_COUNT

    def run_try_teacher(self):
        manifest_path = self._write_corpus()
        with self.injector.interrupt_job(Job.Kind.TRY_TEACHER, 6):
            call_in_site(self.site, "queue_teacher_trial", str(manifest_path))
        reply_ids = self._get_reply_ids(manifest_path)
        assert len(reply_ids) == 2 and self._get_job_result() == {"replies": reply_ids}

    def run_train(self):
        self._create_references()
        with self.injector.interrupt_job(Job.Kind.TRAIN, 60):
            call_in_site(self.site, "train_model", self.model_options, "--queue")
        run_id = self._get_job_result()["run"]
        reference_directory, directory = (self.site.directory / f"data/runs/{pk}" for pk in (1, run_id))
        assert run_id != 1 and (directory / METADATA_FILE_NAME).exists()
        assert _hash_file(directory / WEIGHTS_FILE_NAME) == _hash_file(
            reference_directory / WEIGHTS_FILE_NAME
        )
        assert _list_complete_files(directory) == _list_complete_files(reference_directory)
        self._check_equal_rows(
            "select recording_id, label, error from reviewapp_prediction where run_id = {}", 1, run_id
        )

    def run_generate(self):
        self._create_references()
        source_name = f"generated{next(self.serial_numbers)}"
        with self.injector.interrupt_job(Job.Kind.GENERATE, 24):
            call_in_site(self.site, "generate_explanations", source_name, "--queue")
        self._check_equal_rows(
            "select e.recording_id, e.text, e.prediction from reviewapp_explanation e "
            "join reviewapp_source s on s.id = e.source_id where s.name = '{}'",
            "reference",
            source_name,
        )

    def run_screen(self):
        self._create_references()
        with self.injector.interrupt_job(Job.Kind.SCREEN, 12):
            call_in_site(self.site, "screen_visit")
        result = self._get_job_result()
        assert (result["done"], result["failed"]) == (2, 0)
        self._check_equal_rows(
            "select recording_id, label, explanation from reviewapp_finding where screening_id = {}",
            1,
            result["screening"],
        )

    def run_redecode_audio(self):
        manifest_path = self._write_corpus()
        with self.injector.interrupt_job(Job.Kind.REDECODE, 180):
            call_in_site(self.site, "queue_redecoding", str(manifest_path))
        recordings = self._query_corpus(manifest_path, "select r.id, r.public_id, r.peaks from {recordings}")
        assert len(recordings) == RECORDING_COUNT
        for pk, public_id, peaks in recordings:
            samples = decode(_get_recording_directory(self.site, public_id) / "playback.flac")
            # Only the third channel has a signal in the second half.
            assert samples[len(samples) // 2 :].any() and bytes(peaks)[-1] > 0
            assert self._count_events("recording.redecoded", f"recording:{pk}") == 1

    def run_backup(self):
        directory = self.site.directory / f"backups{next(self.serial_numbers)}"
        directory.mkdir()
        expected = get_acknowledged_scores(self.site), self.site.run_query(RECORDINGS_QUERY)
        operation_count = 50 + 4 * len(expected[1])
        for attempt in itertools.count():
            archive_path = directory / f"{attempt}.tar"
            if not self.injector.interrupt_command(self.site, ["backup", archive_path], operation_count):
                break
            self._check_copies_listed(directory)
        assert archive_path.exists() and not list(directory.glob(".*"))
        self._check_copies_listed(directory)
        for path in directory.glob("*.tar"):
            server = self._create_empty_site()
            server.run_command("restore", path)
            self._check_restored_site(server, *expected)
        self.latest_backup = archive_path, *expected

    def run_restore(self):
        archive_path, *expected = self.latest_backup
        server, operation_count = self._create_empty_site(), 300 + 16 * len(expected[1])
        while self.injector.interrupt_command(server, ["restore", archive_path], operation_count):
            pass
        self._check_restored_site(server, *expected)

    def run_withdraw(self):
        if not self.withdrawal_candidates:
            call_in_site(self.site, "import_manifest", str(self._write_corpus()))
        corpus_name, row = self.withdrawal_candidates.pop()
        code, previous_rows = row["participant_id"], set(self.site.run_query(RECORDINGS_QUERY))
        own_rows = self.site.run_query(
            "select r.public_id, r.sha256, r.seconds, p.id from reviewapp_recording r, reviewapp_visit v, "
            "reviewapp_participant p "
            f"where v.id = r.visit_id and p.id = v.participant_id and p.code = '{code}'"
        )
        markers = [code.encode(), *filter(None, [row["transcript"].encode()])]
        for public_id, *_columns in own_rows:
            directory = _get_recording_directory(self.site, public_id)
            markers += [(directory / name).read_bytes()[-200:] for name in ("original", "playback.flac")]
        assert all(_find_files_containing(self.site, [marker]) for marker in markers[2:])
        arguments = ["withdraw", code, "--corpus", corpus_name, "--erase"]
        while self.injector.interrupt_command(self.site, arguments, 70 if self.site.postgresql else 25):
            pass
        assert _find_files_containing(self.site, markers) == []
        assert set(self.site.run_query(RECORDINGS_QUERY)) == previous_rows - {row[:3] for row in own_rows}
        assert self._count_events("participant.erased", f"participant:{own_rows[0][3]}") == 1

    def _write_corpus(self, **columns):
        """Write a corpus whose codes, transcripts and audio are unique. Return the manifest's path."""
        number = next(self.serial_numbers)
        rows = [row | columns for row in build_corpus_rows(RECORDING_COUNT // 2, first=10 * number)]
        self.withdrawal_candidates.append((f"corpus{number}", rows[0]))
        return write_manifest(self.site.directory / f"corpus{number}", rows)

    def _upload_corpus(self, manifest_path, **fields):
        files = [("files", (path.name, path.read_bytes())) for path in manifest_path.parent.rglob("*.*")]
        form = {"name": manifest_path.parent.name, **fields}
        self.site.admin.post("/api/corpora/", data=form, files=files).raise_for_status()

    def _query_corpus(self, manifest_path, sql):
        """Run `sql`, in which "{recordings}" is a table list and a WHERE clause for the corpus's rows."""
        tables = "reviewapp_recording r, reviewapp_corpus c"
        condition = f"c.id = r.corpus_id and c.name = '{manifest_path.parent.name}'"
        return self.site.run_query(sql.format(recordings=f"{tables} where {condition}"))

    def _get_reply_ids(self, manifest_path):
        sql = "select y.id from reviewapp_reply y, {recordings} and y.recording_id = r.id order by y.id"
        return [pk for (pk,) in self._query_corpus(manifest_path, sql)]

    def _get_job_result(self):
        [(result,)] = self.site.run_query(
            f"select cast(result as text) from reviewapp_job where id = {self.injector.job_id}"
        )
        return json.loads(result)

    def _count_events(self, action, subject):
        sql = f"select 1 from reviewapp_auditevent where action = '{action}' and subject = '{subject}'"
        return len(self.site.run_query(sql))

    def _create_references(self):
        if not self.site.run_query("select 1 from reviewapp_run"):
            call_in_site(self.site, "create_references", str(self.site.directory), self.model_options)

    def _create_empty_site(self):
        url = create_database(self.site.postgresql.url) if self.site.postgresql else ""
        directory = self.site.directory / f"restored{next(self.serial_numbers)}"
        directory.mkdir()
        variables = {"COGREVIEW_DATA_DIR": str(directory / "data"), "COGREVIEW_DATABASE_URL": url}
        return Server(directory, **self.site.environment | variables)

    def _check_equal_rows(self, sql, reference_key, key):
        expected_rows = sorted(self.site.run_query(sql.format(reference_key)))
        assert expected_rows and sorted(self.site.run_query(sql.format(key))) == expected_rows

    def _check_import(self, manifest_path):
        rows = self._query_corpus(manifest_path, "select r.sha256, c.id from {recordings}")
        expected_hashes = sorted(map(_hash_file, manifest_path.parent.rglob("*.wav")))
        assert sorted(sha256 for sha256, _corpus_id in rows) == expected_hashes
        for table, rows_per_recording in {"transcript": 1, "explanation": 2}.items():
            sql = f"select 1 from reviewapp_{table} t, {{recordings}} and t.recording_id = r.id"
            assert len(self._query_corpus(manifest_path, sql)) == rows_per_recording * RECORDING_COUNT
        assert self._count_events("corpus.imported", f"corpus:{rows[0][1]}") == 1

    def _check_copies_listed(self, directory):
        """Assert that a withdrawal lists each archive and each non-empty partial copy in `directory`."""
        preview = json.loads(self.site.run_command("withdraw", "SECRET900", "--corpus", "c", "--json"))
        partial_copies = {path.parent for path in directory.glob("*/*") if path.stat().st_size}
        assert {*directory.glob("*.tar"), *partial_copies} <= set(map(Path, preview["backups"]))

    def _check_restored_site(self, server, acknowledged_scores, recording_rows):
        restored_scores = get_stored_scores(server).items()
        assert all(item in restored_scores for item in acknowledged_scores.items())
        current_scores = get_stored_scores(self.site).items()
        assert all(item in current_scores for item in restored_scores)
        assert sorted(server.run_query(RECORDINGS_QUERY)) == sorted(recording_rows)
        check_media_files(server)
        assert not list((server.directory / "data/uploads").iterdir())
        self.restored_count += 1


def check_media_files(site):
    """Assert that every recording has intact files and every file has a row. Return the file count."""
    media_directory = site.directory / "data/media"
    rows = {
        _get_recording_directory(site, name): columns for name, *columns in site.run_query(RECORDINGS_QUERY)
    }
    # A worker deletes the audio of a killed import within a few seconds.
    wait_until(lambda: set((media_directory / "recordings").iterdir()) == set(rows), 30)
    for directory, (sha256, seconds) in rows.items():
        assert _list_complete_files(directory) - {"features"} == {"original", "playback.flac"}
        assert _hash_file(directory / "original") == sha256
        assert len(decode(directory / "playback.flac")) == seconds * SAMPLE_RATE
    picture_paths = list(media_directory.glob("pictures/*.webp"))
    assert {_hash_file(path) == path.stem for path in picture_paths} == {True}
    return 2 * len(rows) + len(picture_paths)


def _get_recording_directory(site, public_id):
    return site.directory / "data/media/recordings" / str(uuid.UUID(str(public_id)))


def _hash_file(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _list_complete_files(directory):
    return {path.name for path in directory.iterdir() if path.suffix != ".partial"}


def _find_files_containing(site, markers):
    """Search the data directory and, on PostgreSQL, the table files of the site's database."""
    directories, matching_paths = [site.directory / "data"], []
    if site.postgresql:
        site.run_query("checkpoint")
        [(data_directory, oid)] = site.run_query(
            "select current_setting('data_directory'), oid "
            "from pg_database where datname = current_database()"
        )
        directories.append(Path(data_directory, "base", str(oid)))
    for directory in directories:
        for parent, _subdirectories, names in os.walk(directory):
            for name in names:
                with suppress(FileNotFoundError):  # The site deletes temporary files concurrently.
                    content = Path(parent, name).read_bytes()
                    if any(marker in content for marker in markers):
                        matching_paths.append(Path(parent, name))
    return matching_paths
