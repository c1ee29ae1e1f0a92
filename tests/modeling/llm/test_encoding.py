import av
import numpy as np
import pytest

from modeling.audio.waveform import decode
from modeling.llm.client import Client
from modeling.llm.encoding import encode_clips
from modeling.llm.errors import RequestError
from modeling.llm.prompts import PromptBuilder
from modeling.llm.teacher import analyse_recording


def test_audio_within_limit_is_lossless(make_sample, tmp_path):
    original = make_sample().audio
    [clip] = encode_clips([original], 100_000)
    (tmp_path / "sent").write_bytes(clip.data)
    assert np.array_equal(decode(tmp_path / "sent"), decode(original))


@pytest.mark.parametrize("max_bytes", [200_000, 96_000, 70_000, 52_000])
def test_long_audio_is_compressed(fake, make_sample, max_bytes):
    fake.max_bytes = max_bytes
    analyse_recording(
        Client(fake.service()), make_sample(seconds=10), PromptBuilder(), allowed_hosts=[fake.host]
    )
    assert fake.requests[0].seconds == [pytest.approx(10.1, abs=0.1)]


def test_oversized_audio_is_rejected(fake, make_sample):
    with pytest.raises(RequestError, match="minutes"):
        analyse_recording(
            Client(fake.service(max_mb=0.04)),
            make_sample(seconds=10),
            PromptBuilder(),
            allowed_hosts=[fake.host],
        )
    assert fake.requests == []


@pytest.mark.parametrize("max_bytes", [10_000, 100_000])
def test_metadata_is_removed(tmp_path, max_bytes):
    path = tmp_path / "tagged.flac"
    frame = av.AudioFrame.from_ndarray(np.zeros((1, 16_000), np.int16), format="s16", layout="mono")
    frame.sample_rate = 16_000
    with av.open(str(path), "w") as file:
        file.metadata["title"] = "Zhang San"
        stream = file.add_stream("flac", 16_000, layout="mono", format="s16")
        file.mux([*stream.encode(frame), *stream.encode(None)])
    assert b"Zhang San" in path.read_bytes()
    [clip] = encode_clips([path], max_bytes)
    assert b"Zhang San" not in clip.data
    assert b"ID3" not in clip.data


def test_unreadable_file_fails_the_request(tmp_path):
    with pytest.raises(RequestError, match="cannot be read"):
        encode_clips([tmp_path / "missing.wav"], 100_000)
