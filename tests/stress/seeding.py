"""Create data and queue jobs. `tests.stress.site.call_in_site` calls these in a process of the site."""

import wave
from pathlib import Path
from unittest.mock import patch

import numpy as np
from django.contrib.auth.hashers import make_password
from django.core.management import call_command

from modeling.audio import transcoding
from modeling.audio.waveform import SAMPLE_RATE, decode
from reviewapp.clinic.services.screenings import start_screening
from reviewapp.demo.seed import DATA_DIRECTORY
from reviewapp.explanations.services.teaching import start_teacher_trial
from reviewapp.jobs.runner import execute_job
from reviewapp.models import Assignment, Corpus, Recording, Run, Source, User, Visit
from reviewapp.providers.services.configuration import start_service_check
from reviewapp.studies.services import studies
from tests.files import build_corpus_rows, write_manifest


def create_open_study(directory, rater_count, cases_per_rater):
    """Import the corpus "c" and open a study of its test split. Return the case URLs, by username."""
    rows = build_corpus_rows(rater_count * cases_per_rater // 2) + build_corpus_rows(
        6, split="train", first=900
    )
    call_command("import_corpus", write_manifest(Path(directory, "c"), rows), "--name", "c", verbosity=0)
    password = make_password("x")
    User.objects.create(username="admin", role="admin", password=password)
    raters = [
        User.objects.create(username=f"rater{index:03}", role="rater", password=password)
        for index in range(rater_count)
    ]
    arms = [(Source.objects.get(name=name), name == "teacher") for name in ("teacher", "model")]
    splits = [(Corpus.objects.get(), "test")]
    study = studies.create_study(name="s", splits=splits, arms=arms, raters=raters, actor=None)
    studies.open_study(study=study, actor=None)
    return {
        rater.username: [row.get_absolute_url() for row in Assignment.objects.filter(rater=rater)]
        for rater in raters
    }


def import_manifest(manifest_path, *command):
    """Import a corpus that is named after the manifest's directory, and queue `command` for it."""
    corpus_name = Path(manifest_path).parent.name
    call_command("import_corpus", manifest_path, "--name", corpus_name, verbosity=0)
    call_command("allow_sending", "--corpus", corpus_name, "--host", "127.0.0.1")  # The fake service.
    if command:
        call_command(*command, "--corpus", corpus_name, "--queue")


def queue_service_check():
    start_service_check(use="audio", actor=User.objects.get(username="admin"))


def queue_teacher_trial(manifest_path):
    import_manifest(manifest_path)
    admin = User.objects.get(username="admin")
    start_teacher_trial(recording=Recording.objects.latest("pk"), source_name="trial", actor=admin)


def queue_redecoding(manifest_path):
    """Append a tone in a third channel to each file, and import the files without that channel."""
    for path in Path(manifest_path).parent.rglob("*.wav"):
        channels = np.kron([[1, 0], [0, 0], [0, 1]], decode(path))
        with wave.open(str(path), "wb") as file:
            file.setparams((3, 2, SAMPLE_RATE, 0, "NONE", ""))
            file.writeframes(np.rint(channels.T * 32768).astype("<i2").tobytes())
    with patch.object(transcoding, "compute_mix_weights", return_value=np.float32([0.5, 0.5, 0])):
        import_manifest(manifest_path, "redecode_audio", "--apply")


def train_model(model_options, *options):
    call_command("train", "--corpus", "c", "--targets", "teacher", "--epochs", "3", *model_options, *options)


def generate_explanations(source_name, *options):
    call_command(
        "generate", "--run", "1", "--corpus", "c", "--source", source_name, "--max-new-tokens", "8", *options
    )


def screen_visit(queue=True):
    visit = Visit.objects.get(participant__corpus__name="speech")
    job = start_screening(run=Run.objects.get(pk=1), visit=visit, actor=None, queue=queue).job
    if not queue:
        execute_job(job)


def create_references(directory, model_options):
    """Without any fault, create run 1, the source "reference" and screening 1."""
    speech = decode(DATA_DIRECTORY / "audio/d01-aft.opus")
    rows = [{"participant_id": "speaker", "audio": f"{task}.wav", "task": task} for task in ("AFT", "PR")]
    manifest_path = write_manifest(Path(directory, "speech"), rows)
    for row, samples in zip(rows, speech[: 12 * SAMPLE_RATE].reshape(2, -1), strict=True):
        with wave.open(str(manifest_path.with_name(row["audio"])), "wb") as file:
            file.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
            file.writeframes(np.rint(samples * 32767).astype("<i2").tobytes())
    import_manifest(str(manifest_path))
    train_model(model_options)
    generate_explanations("reference")
    screen_visit(queue=False)
