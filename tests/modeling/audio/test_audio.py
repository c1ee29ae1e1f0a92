import csv
import tracemalloc
import wave

import av
import numpy as np
import pytest

from modeling.audio import matching, quality, silence, waveform
from modeling.errors import UserFacingError
from tests.shared import DATA, needs_shared_data

FORMATS = DATA / "formats"
RATE = waveform.SAMPLE_RATE
TONE = 0.5 * np.sin(np.arange(RATE) * 2 * np.pi * 440 / RATE)


def list_formats():
    if not FORMATS.is_dir():
        return []
    rows = csv.DictReader((FORMATS / "expected.csv").read_text("utf-8").splitlines())
    return [pytest.param(row, id=row["file"]) for row in rows]


def write_wav(path, *channels, rate=RATE):
    with wave.open(str(path), "wb") as file:
        file.setparams((len(channels), 2, rate, 0, "NONE", ""))
        file.writeframes(np.rint(np.stack(channels, axis=1) * 32768).astype("<i2").tobytes())
    return path


def write_recording(directory, content):
    (directory / "recording").write_bytes(content)
    return directory / "recording"


def compute_rms(samples):
    return np.sqrt((samples[: 4 * RATE].reshape(-1, 320) ** 2).mean(axis=1))


@needs_shared_data
@pytest.mark.parametrize("row", list_formats())
def test_decoded_duration(row):
    samples = waveform.decode(FORMATS / row["file"])
    if row["codec"] == "amr_nb":
        seconds = 4.22  # 211 frames, including the silence frames that FFmpeg drops
    elif row["file"].lower().endswith(".m4a"):
        seconds = 4.204  # the source's and the edit list's duration; FFmpeg 5.1 also decoded the AAC padding
    else:
        seconds = float(row["ffmpeg_decoded_s"])
    assert (samples.dtype, samples.ndim) == (np.float32, 1)
    assert len(samples) / RATE == pytest.approx(seconds, abs=0.002)


@needs_shared_data
@pytest.mark.parametrize("name", ["amr_nb_8k.amr", "3gp_amr_nb_8k.3gp"])
def test_amr_pause_alignment(name):
    with wave.open(str(DATA / "mandarin/utterances/BAC009S0764W0121.wav")) as file:
        spoken = np.frombuffer(file.readframes(4 * RATE), "<i2") / 32768
    assert np.corrcoef(compute_rms(spoken), compute_rms(waveform.decode(FORMATS / name)))[0, 1] > 0.9


def test_amr_wb_keeps_silence_frames(tmp_path):
    speech, comfort_noise, no_data = b"\x04" + bytes(17), b"\x4c" + bytes(5), b"\x7c"
    stream = b"#!AMR-WB\n" + speech * 20 + comfort_noise + no_data * 9 + speech * 20
    assert len(waveform.decode(write_recording(tmp_path, stream))) == RATE


@pytest.mark.parametrize(
    ("gains", "expected"),
    [((1,), 1), ((1, 1), 1), ((0, 1), 1), ((1, 0), 1), ((1, -1), 1), ((1, 0.5), 0.75), ((0, 0), 0)],
)
def test_downmix_gain(tmp_path, gains, expected):
    path = write_wav(tmp_path / "a.wav", *(TONE * gain for gain in gains))
    np.testing.assert_allclose(waveform.decode(path), TONE * expected, atol=1e-4)


def test_downmix_keeps_quiet_channel(tmp_path):
    path = write_wav(tmp_path / "a.wav", np.r_[TONE, 0 * TONE], np.r_[0 * TONE, TONE / 50])
    np.testing.assert_allclose(waveform.decode(path)[RATE:], TONE / 100, atol=1e-4)


def test_resampling_is_continuous(tmp_path):
    path = write_wav(
        tmp_path / "a.wav", 0.5 * np.sin(np.arange(220_500) * 2 * np.pi / 44_100 * 440), rate=44_100
    )
    np.testing.assert_allclose(waveform.decode(path)[100:-100], np.tile(TONE, 5)[100:-100], atol=1e-3)


@needs_shared_data
def test_concatenated_mp3(tmp_path):
    parts = [(FORMATS / name).read_bytes() for name in ("mp3_vbr_no_xing.mp3", "mp3_cbr_44k_stereo.mp3")]
    samples = waveform.decode(write_recording(tmp_path, b"".join(parts) + bytes(3000)))
    assert len(samples) / RATE == pytest.approx(4.232 + 4.204, abs=0.1)


@needs_shared_data
@pytest.mark.parametrize("row", list_formats())
def test_rejects_truncated_file(tmp_path, row):
    if row["file"] in ("mp3_vbr_no_xing.mp3", "wav_s16_16k_streamed.wav"):
        pytest.skip("the file declares no duration")
    content = (FORMATS / row["file"]).read_bytes()
    with pytest.raises(UserFacingError):
        waveform.decode(write_recording(tmp_path, content[: len(content) // 2]))


@needs_shared_data
@pytest.mark.parametrize(
    "name",
    [
        "aac_adts_44k.aac",
        "flac_s16_16k.flac",
        "m4a_aac_44k.m4a",
        "mediarecorder_fragmented.mp4",
        "mediarecorder_opus.webm",
        "mp3_vbr_44k.mp3",
        "opus_48k.opus",
        "wma_v2_44k.wma",
    ],
)
def test_rejects_corrupt_packets(tmp_path, name):
    content = bytearray((FORMATS / name).read_bytes())
    middle, size = len(content) // 2, len(content) // 8
    content[middle : middle + size] = bytes(size)
    with pytest.raises(UserFacingError, match="damaged"):
        waveform.decode(write_recording(tmp_path, content))


def test_rejects_wav_data_beyond_header_size(tmp_path):
    content = write_wav(tmp_path / "a.wav", TONE).read_bytes()
    with pytest.raises(UserFacingError, match="damaged"):
        waveform.decode(write_recording(tmp_path, content + content[44:]))


@pytest.mark.parametrize(("extension", "codec"), [("flac", "flac"), ("m4a", "alac"), ("mka", "flac")])
def test_gbk_container_and_stream_tags(tmp_path, extension, codec):
    path = tmp_path / f"tagged.{extension}"
    with av.open(
        path, "w", container_options={"write_crc32": "0"} if extension == "mka" else {}
    ) as container:
        stream = container.add_stream(codec, RATE, layout="mono")
        container.metadata["title"] = stream.metadata["handler_name"] = "NAME"
        frame = av.AudioFrame.from_ndarray(TONE[None].astype(np.float32), format="flt", layout="mono")
        frame.sample_rate, frame.pts = RATE, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    content = path.read_bytes()
    assert b"NAME" in content
    path.write_bytes(content.replace(b"NAME", "录音".encode("gbk")))
    np.testing.assert_allclose(waveform.decode(path), TONE, atol=1e-4)


def test_gbk_wav_tags(tmp_path):
    content = write_wav(tmp_path / "a.wav", TONE).read_bytes()
    tag = b"LIST\x10\0\0\0INFOINAM\x04\0\0\0" + "录音".encode("gbk")
    assert len(waveform.decode(write_recording(tmp_path, content[:36] + tag + content[36:]))) == RATE


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"", "empty"), (b"id,label\n" * 99, "cannot be read"), (b"RIFF\x04\0\0\0WAVE", "cannot be read")],
    ids=["no bytes", "a table", "half a header"],
)
def test_rejects_non_audio(tmp_path, content, cause):
    with pytest.raises(UserFacingError, match=cause):
        waveform.decode(write_recording(tmp_path, content))


def test_rejects_empty_wav(tmp_path):
    with pytest.raises(UserFacingError, match="empty"):
        waveform.decode(write_wav(tmp_path / "a.wav", TONE[:0]))


def test_rejects_video_without_audio(tmp_path):
    with av.open(tmp_path / "a.mp4", "w") as container:
        stream = container.add_stream("mpeg4", 25, width=16, height=16)
        container.mux([*stream.encode(av.VideoFrame(16, 16, "yuv420p")), *stream.encode(None)])
    with pytest.raises(UserFacingError, match="no audio track"):
        waveform.decode(tmp_path / "a.mp4")


@pytest.mark.parametrize(
    ("name", "script"),
    [
        ("b.wav", "ffconcat version 1.0\nfile other.flac\n"),
        ("b.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nother.flac\n#EXT-X-ENDLIST\n"),
    ],
    ids=["concat", "hls"],
)
def test_playlist_cannot_open_other_files(tmp_path, name, script):
    waveform.write_playback(TONE, tmp_path / "other.flac")
    (tmp_path / name).write_text(script)
    with av.open(tmp_path / name) as unrestricted:
        assert next(unrestricted.decode(audio=0)).samples
    with pytest.raises(UserFacingError):
        waveform.decode(tmp_path / name)


def test_rejects_overlong_before_decoding(tmp_path):
    path = write_wav(tmp_path / "a.wav", np.zeros(100 * (waveform.MAX_SECONDS + 1)), rate=100)
    tracemalloc.start()
    try:
        with pytest.raises(UserFacingError, match="longer than 120 minutes"):
            waveform.decode(path)
        assert tracemalloc.get_traced_memory()[1] < 1e6
    finally:
        tracemalloc.stop()


@pytest.mark.slow
@pytest.mark.parametrize("channels", [1, 2])
def test_peak_memory(tmp_path, channels):
    minutes = 10
    path = write_wav(tmp_path / "a.wav", *[np.tile(np.r_[TONE, 0 * TONE], 30 * minutes)] * channels)
    tracemalloc.start()
    try:
        samples = waveform.decode(path)
        waveform.write_playback(samples, tmp_path / "copy")
        for compute in (
            waveform.compute_peaks,
            matching.compute_loudness_contour,
            quality.detect_faults,
            silence.find_quiet_spans,
        ):
            compute(samples)
        assert tracemalloc.get_traced_memory()[1] < (channels + 0.5) * samples.nbytes
    finally:
        tracemalloc.stop()
    np.testing.assert_array_equal(waveform.decode(tmp_path / "copy"), samples)


def test_playback_is_lossless_and_untagged(tmp_path):
    samples = np.r_[np.rint(TONE * 32768), -32768, 32767].astype(np.float32) / 32768
    waveform.write_playback(samples, tmp_path / "copy")
    with av.open(tmp_path / "copy") as container:
        stream = container.streams.audio[0]
        assert (container.format.name, stream.codec_context.format.name, stream.duration) == (
            "flac",
            "s16",
            len(samples),
        )
        assert container.metadata == stream.metadata == {}
    np.testing.assert_array_equal(waveform.decode(tmp_path / "copy"), samples)


def test_peaks_are_normalized():
    assert list(waveform.compute_peaks(np.array([0, 0, 0.1, -0.5, 0.05, 0.1]), 3)) == [0, 255, 51]


def test_peaks_of_silent_and_short_audio():
    assert waveform.compute_peaks(np.zeros(RATE)) == bytes(600)
    assert list(waveform.compute_peaks(np.array([0.1, 0.5]), 4)) == [51, 51, 255, 255]


@pytest.mark.parametrize("channel_count", [3, 4, 6, 8, 16])
def test_every_channel_is_mixed(tmp_path, channel_count):
    channels = np.kron(np.eye(channel_count), TONE)  # Each channel has the tone in a different second.
    samples = waveform.decode(write_wav(tmp_path / "a.wav", *channels))
    np.testing.assert_allclose(samples, np.tile(TONE, channel_count) / channel_count, atol=1e-4)


@pytest.mark.parametrize("gains", [(0, 0, 1), (1, -1, 1, -1)])
def test_multichannel_gain(tmp_path, gains):
    path = write_wav(tmp_path / "a.wav", *(TONE * gain for gain in gains))
    np.testing.assert_allclose(waveform.decode(path), TONE, atol=1e-4)


def test_every_track_is_mixed(tmp_path):
    with av.open(tmp_path / "a.mka", "w") as container:
        streams = [container.add_stream("flac", RATE, layout="mono") for _index in range(3)]
        for stream, samples, start in zip(streams, (TONE, 0 * TONE, TONE), (0, 0, 2 * RATE), strict=True):
            frame = av.AudioFrame.from_ndarray(samples[None].astype(np.float32), format="flt", layout="mono")
            frame.sample_rate, frame.pts = RATE, start
            container.mux([*stream.encode(frame), *stream.encode(None)])
    expected = np.r_[TONE, 0 * TONE, TONE] / 2
    np.testing.assert_allclose(waveform.decode(tmp_path / "a.mka"), expected, atol=1e-4)


@pytest.mark.parametrize("prefix", [b"", b"\x02", b"#!AMR\n\x02"])
def test_silk_is_named(tmp_path, prefix):
    with pytest.raises(UserFacingError, match=r"WeChat.*SILK.*Convert"):
        waveform.decode(write_recording(tmp_path, prefix + b"#!SILK_V3" + bytes(100)))
