"""Audio files and requests for tests of collection and screening."""

import re

import numpy as np
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client

from modeling.audio import waveform
from reviewapp.demo.seed import DATA_DIRECTORY

VOICE_PATHS = sorted((DATA_DIRECTORY / "audio").glob("*.opus"))
REGISTRATION_FORM = {
    "code": "P1",
    "language": "zh",
    "age": 71,
    "history": "on",
    "able": "on",
    "consented": "on",
}


def build_upload(path):
    return SimpleUploadedFile(path.name, path.read_bytes())


def write_audio(path, samples):
    waveform.write_playback(samples.astype(np.float32), path)
    return path


def upload_take(link, task, path, **fields):
    return Client(enforce_csrf_checks=True).post(
        f"{link}{task}/take", {"audio": build_upload(path), **fields}
    )


def load_csrf_field(client, url):
    """Return the CSRF field of one rendering of the page at `url`, which a double click posts twice."""
    return {
        "csrfmiddlewaretoken": re.search('name="csrfmiddlewaretoken" value="(.+?)"', client.get(url).text)[1]
    }
