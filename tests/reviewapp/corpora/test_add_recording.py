import pytest

from modeling.errors import UserFacingError
from reviewapp.corpora.importing.services.imports import add_recording
from reviewapp.models import Recording
from tests.files import write_manifest

pytestmark = pytest.mark.usefixtures("english")


def test_add_recording_is_atomic(corpus, tmp_path, settings):
    stored = Recording.objects.first()
    details = {"visit": stored.visit, "task": stored.task, "language": "zh", "actor": None}
    added = add_recording(source=stored.original, code="new", **details)
    assert added.playback.exists()
    assert list(stored.copies.all()) == [added]
    with pytest.raises(UserFacingError, match="already holds"):
        add_recording(source=stored.original, code="new", **details)
    with pytest.raises(UserFacingError, match="cannot be read"):
        add_recording(source=write_manifest(tmp_path, [{"a": 1}]), code="text", **details)
    assert len(list((settings.MEDIA_ROOT / "recordings").iterdir())) == Recording.objects.count() == 13
