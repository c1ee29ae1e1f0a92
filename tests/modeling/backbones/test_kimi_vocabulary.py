from base64 import b64encode

from modeling.neural.backbones.kimi_audio.vocabulary import Vocabulary


def test_control_token_ids(tmp_path):
    path = tmp_path / "tiktoken.model"
    path.write_bytes(b"".join(b"%s %d\n" % (b64encode(n.to_bytes(3)), n) for n in range(151_643)))
    ids = Vocabulary(path, 152_064)
    assert (ids.user_start, ids.assistant_start, ids.turn_end) == (151670, 151671, 151645)
    assert (ids.media_begin, ids.media_end, ids.reply_in_text) == (151661, 151663, 151675)
    assert (ids.blank_token, ids.text_end) == (151666, 151667)
