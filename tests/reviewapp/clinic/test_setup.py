from django.utils import translation

from modeling.audio import waveform
from reviewapp.clinic.queries import protocol
from reviewapp.models import SpeechTask
from tests.clinic import VOICE_PATHS, build_upload


def test_bundled_clips(ward):
    with translation.override("zh-hans"):
        assert all(
            len(waveform.decode(step.clip)) > 48_000
            for step in protocol.build_collection_steps(ward).values()
        )


def test_edited_instruction_needs_clip(link, ward, admin, client):
    SpeechTask.objects.filter(code="AFT").update(instruction="请说出水果的名称。")
    assert ("AFT/clip" in client.get(link).text, client.get(link + "AFT/clip").status_code) == (False, 404)
    admin.post(f"/visits/setup/{ward.pk}/", {"step": "AFT", "clip": build_upload(VOICE_PATHS[0])})
    assert client.get(link + "AFT/clip").getvalue().startswith(b"fLaC")
