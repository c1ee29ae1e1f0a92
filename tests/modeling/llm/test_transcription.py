import pytest

from modeling.llm.client import Client
from modeling.llm.errors import RequestError
from modeling.llm.transcription import transcribe_audio
from modeling.transcripts import Segment
from tests.fake_service import MODEL, Response, make_completion

pytestmark = pytest.mark.parametrize("fake", ["openai"], indirect=True)
ALLOW_FAKE_HOST = {"allowed_hosts": ["127.0.0.1"]}


def test_segments_have_times_and_simplified_text(fake, client, make_sample):
    fake.script(make_completion("這個小孩\n在拿餅乾"))
    transcript, model = transcribe_audio(client, make_sample(seconds=2).audio, "zh-CN", **ALLOW_FAKE_HOST)
    assert [(segment.text, round(segment.start), round(segment.end)) for segment in transcript.segments] == [
        ("这个小孩", 0, 1),
        ("在拿饼干", 1, 2),
    ]
    assert model == MODEL
    assert b"zhang-san" not in fake.requests[0].raw


def test_falls_back_to_json_once(fake, client, make_sample):
    fake.supports_timestamps, fake.always = False, make_completion("Um, a boy.")
    for _ in range(2):
        assert transcribe_audio(client, make_sample().audio, "en", **ALLOW_FAKE_HOST)[0].segments == (
            Segment("Um, a boy."),
        )
    assert [request.body["response_format"] for request in fake.requests] == ["verbose_json", "json", "json"]


def test_keeps_speakers_and_drops_invalid_times(fake, client, make_sample):
    segments = [{"text": "a", "start": 0, "end": 1, "speaker": 0}, {"text": "b", "start": 5, "end": 2}]
    fake.script(Response(200, {"text": "a b", "segments": segments, "model": "paraformer"}))
    transcript, model = transcribe_audio(client, make_sample().audio, "en", **ALLOW_FAKE_HOST)
    assert (transcript.segments, model) == ((Segment("a", 0, 1, "0"), Segment("b")), "paraformer")


@pytest.mark.parametrize(
    "scripted_response",
    ["empty", "malformed", "too_large", Response(200, []), Response(200, {"text": "a", "segments": [1]})],
)
def test_unusable_response_fails_the_request(fake, client, make_sample, scripted_response):
    fake.script(scripted_response)
    with pytest.raises(RequestError):
        transcribe_audio(client, make_sample().audio, "en", **ALLOW_FAKE_HOST)


def test_check_sends_a_tone(fake):
    fake.script("empty")
    assert Client(fake.service()).check_service("transcription").model == MODEL
    assert fake.requests[0].seconds == [pytest.approx(2)]


def test_other_errors_do_not_disable_timestamps(fake, client, make_sample):
    fake.script("too_long")
    with pytest.raises(RequestError, match="token limit"):
        transcribe_audio(client, make_sample().audio, "en", **ALLOW_FAKE_HOST)
    transcribe_audio(client, make_sample().audio, "en", **ALLOW_FAKE_HOST)
    assert [request.body["response_format"] for request in fake.requests] == ["verbose_json"] * 2
