"""Audio decoding and FLAC encoding with FFmpeg, for `modeling.audio.waveform`."""

import io
import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import groupby
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

from modeling.audio.mixing import compute_mix_weights, mix_segments, mix_tracks
from modeling.audio.truncation import is_truncated
from modeling.audio.waveform import MAX_SECONDS, SAMPLE_RATE, build_damaged_audio_error
from modeling.errors import InvalidInputError
from modeling.messages import _

# Self-contained formats only: playlist and script demuxers would open other files or URLs.
ALLOWED_FORMATS = (
    "wav,w64,aiff,caf,au,nistsphere,flac,ape,wv,mp3,aac,ac3,ogg,amr,dss,mov,matroska,asf,avi,flv"
)
SILK_SIGNATURE = b"#!SILK"
# Upper bound on timestamp jitter and codec padding.
TOLERANCE_SECONDS = 0.2
# The frame types that AMR uses during a pause (DTX). FFmpeg drops them, which would shorten the pause.
AMR_SILENCE_FRAME_TYPES = {"amr_nb": (8, 15), "amr_wb": (9, 14, 15)}
AMR_FRAMES_PER_SECOND = 50
# Packets that are not audio: tags between concatenated MP3 files, and trailing tags or padding.
MP3_NON_AUDIO_PATTERN = re.compile(rb"\0*(ID3|TAG|APETAG|LYRICS|\Z)")
# A call to the resampler costs more than resampling one frame, so frames are batched.
BLOCK_SAMPLES = 1 << 16
# The default level takes 1.5 times as long, and its output is only 3% smaller.
FLAC_OPTIONS = {"compression_level": "3", "frame_size": "4096"}


def decode_file(path: Path) -> np.ndarray:
    """Return the mono mix of every channel of every audio track in `path`."""
    try:
        with _open_container(path) as container:
            durations = _sum_packet_durations(container)
            streams = container.streams.audio
            start_times = [float((stream.start_time or 0) * (stream.time_base or 0)) for stream in streams]
        delays = {index: start_times[index] - min(start_times) for index in range(len(durations))}
        _check_duration(max(durations[index] + delay for index, delay in delays.items()))
        samples = mix_tracks(_decode_track(path, index, delay) for index, delay in delays.items())
    except (av.FFmpegError, OSError, ValueError) as error:
        raise InvalidInputError(_("The file cannot be read as audio.")) from error
    if not len(samples):
        raise InvalidInputError(_("The recording is empty."))
    return samples


def count_channels(path: Path) -> list[int]:
    """Return the number of channels in each audio track of `path`, without decoding it."""
    try:
        with _open_container(path) as container:
            return [stream.codec_context.layout.nb_channels for stream in container.streams.audio]
    except (av.FFmpegError, OSError, ValueError) as error:
        raise InvalidInputError(_("The file cannot be read as audio.")) from error


def encode_flac(pcm: Iterable[np.ndarray]) -> bytes:
    file = io.BytesIO()  # FFmpeg would report a full disk as an error of its own
    # Without bitexact, FFmpeg adds a tag of its own.
    with av.open(file, "w", "flac", container_options={"fflags": "+bitexact"}) as container:
        stream = container.add_stream("flac", SAMPLE_RATE, FLAC_OPTIONS, layout="mono", format="s16")
        for chunk in pcm:
            frame = av.AudioFrame.from_ndarray(chunk[None], format="s16", layout="mono")
            frame.sample_rate = SAMPLE_RATE
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return file.getvalue()


def _open_container(path: Path) -> InputContainer:
    with path.open("rb") as file:
        header = file.read(16)
    if not header:
        raise InvalidInputError(_("The recording is empty."))
    if SILK_SIGNATURE in header:
        raise InvalidInputError(
            _(
                "The file is a WeChat or QQ voice message in the SILK format, which cannot be decoded. "
                "Convert it to WAV or MP3 first, for example with silk-v3-decoder."
            )
        )
    container = av.open(
        # An absolute path cannot be parsed as a URL.
        str(path.absolute()),
        container_options={"format_whitelist": ALLOWED_FORMATS, "protocol_whitelist": "file"},
    )
    has_decoder = [stream.codec_context is not None for stream in container.streams.audio]
    if not any(has_decoder):
        container.close()
        raise InvalidInputError(_("The file has no audio track that can be read."))
    if not all(has_decoder):
        container.close()
        raise InvalidInputError(
            _("Audio track %(number)d has an unsupported codec. Export the recording as WAV or MP3.")
            % {"number": has_decoder.index(False) + 1}
        )
    return container


def _sum_packet_durations(container: InputContainer) -> list[float]:
    """Return each track's duration in seconds without decoding. Headers often estimate or omit it."""
    streams = container.streams.audio
    ticks = {stream.index: 0 for stream in streams}
    for packet in container.demux(*streams):
        ticks[packet.stream_index] += packet.duration or 0
    return [float(ticks[stream.index] * (stream.time_base or 0)) for stream in streams]


def _decode_track(path: Path, track_index: int, delay_seconds: float) -> np.ndarray:
    """Return one track as mono, preceded by `delay_seconds` of silence."""

    @cache
    def compute_weights(channel_count: int) -> np.ndarray:
        """Decode the track a second time, so that memory never holds more than two whole channels."""
        with _open_container(path) as container:
            blocks = (
                block for block in _decode_blocks(container, track_index) if len(block) == channel_count
            )
            return compute_mix_weights(sum((block @ block.T for block in blocks), np.zeros(1)))

    with _open_container(path) as container:
        blocks = (
            compute_weights(len(block))[None] @ block if len(block) > 2 else block
            for block in _decode_blocks(container, track_index)
        )
        segments = [_concatenate_blocks(group, channels) for channels, group in groupby(blocks, len)]
        if not segments:
            return np.zeros(0, np.float32)
        seconds = sum(len(segment[0]) for segment in segments) / SAMPLE_RATE
        if is_truncated(path, container, track_index, seconds + TOLERANCE_SECONDS):
            raise build_damaged_audio_error(seconds)
    samples = mix_segments(segments)
    return np.pad(samples, (round(delay_seconds * SAMPLE_RATE), 0)) if delay_seconds else samples


def _decode_blocks(container: InputContainer, track_index: int) -> Iterator[np.ndarray]:
    return _resample_frames(_reject_gaps(_decode_frames(container, track_index)))


def _decode_frames(container: InputContainer, track_index: int) -> Iterator[av.AudioFrame | None]:
    """Yield the decoded frames, and None for each packet that fails to decode."""
    stream = container.streams.audio[track_index]
    decoder = stream.codec_context
    codec = decoder.codec.canonical_name
    if codec == "flac":
        decoder.options = {"err_detect": "crccheck+explode"}
    for packet in container.demux(stream):
        if (
            codec in AMR_SILENCE_FRAME_TYPES
            and packet.size
            and bytes(packet)[0] >> 3 & 15 in AMR_SILENCE_FRAME_TYPES[codec]
        ):
            silence = np.zeros((1, decoder.sample_rate // AMR_FRAMES_PER_SECOND), np.float32)
            frame = av.AudioFrame.from_ndarray(silence, format="fltp", layout="mono")
            frame.sample_rate = decoder.sample_rate
            yield frame
            continue
        try:
            yield from decoder.decode(packet)
        except av.FFmpegError:
            if not (codec == "mp3" and MP3_NON_AUDIO_PATTERN.match(bytes(packet))):
                yield None


def _reject_gaps(frames: Iterable[av.AudioFrame | None]) -> Iterator[av.AudioFrame]:
    """Raise on a gap in the timestamps: removing it would hide a pause, and padding it would add one."""
    seconds, expected_start = 0.0, None
    for frame in frames:
        if frame is None:
            raise build_damaged_audio_error(seconds)
        start, duration = frame.time, frame.samples / frame.sample_rate
        if start is not None and expected_start is not None and start > expected_start + TOLERANCE_SECONDS:
            raise build_damaged_audio_error(seconds)
        expected_start = None if start is None else start + duration
        seconds += duration
        _check_duration(seconds)
        yield frame


def _resample_frames(frames: Iterable[av.AudioFrame]) -> Iterator[np.ndarray]:
    """Yield (channels, samples) blocks at SAMPLE_RATE. The input format may change within a file."""
    for (*_rest, channels), group in groupby(
        frames, lambda frame: (frame.sample_rate, frame.format.name, frame.layout.nb_channels)
    ):
        # The layout is kept, because FFmpeg's downmix drops some channels, such as the third of three.
        resampler = av.AudioResampler("flt" if channels > 2 else "fltp", rate=SAMPLE_RATE)
        for batch in _batch_frames(group):
            for block in resampler.resample(batch):
                yield block.to_ndarray().reshape(-1, channels).T if channels > 2 else block.to_ndarray()


def _batch_frames(frames: Iterable[av.AudioFrame]) -> Iterator[av.AudioFrame | None]:
    """Yield frames of about BLOCK_SAMPLES, and then None, which flushes a resampler."""
    fifo = av.AudioFifo()
    for frame in frames:
        frame.pts = None
        fifo.write(frame)
        if fifo.samples >= BLOCK_SAMPLES:
            yield fifo.read()
    if fifo.samples:
        yield fifo.read()
    yield None


def _concatenate_blocks(blocks: Iterable[np.ndarray], channels: int) -> list[np.ndarray]:
    """Return one array per channel. A bytearray grows in place; `np.concatenate` would double the memory."""
    buffers = [bytearray() for _channel in range(channels)]
    for block in blocks:
        for buffer, samples in zip(buffers, block, strict=True):
            buffer.extend(samples.data)
    return [np.frombuffer(buffer, np.float32) for buffer in buffers]


def _check_duration(seconds: float) -> None:
    if seconds > MAX_SECONDS + TOLERANCE_SECONDS:
        raise InvalidInputError(
            _("The recording is longer than %(minutes)d minutes.") % {"minutes": MAX_SECONDS // 60}
        )
