"""Loading of model files that are incomplete, corrupt or of another model."""

import json
import logging
import shutil
from fnmatch import fnmatch
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

from benchmarks.random_models import WRITERS
from modeling.errors import UserFacingError
from modeling.pretrained.catalog import BACKBONES
from modeling.settings import Settings

pytestmark = pytest.mark.slow

BEATS = "beats/BEATs_iter3_plus_AS2M_finetuned_on_AS2M_cpt2.pt"
SALMONN = "salmonn/salmonn_7b_v0.pth"
LORA = "llama_model.base_model.model.model.layers.1.self_attn.v_proj.lora_B.default.weight"


def edit_tensors(path, change):
    is_safetensors = path.suffix == ".safetensors"
    content = {name: t.clone() for name, t in load_file(path).items()} if is_safetensors else torch.load(path)
    change(content.get("model", content))
    (save_file if is_safetensors else torch.save)(content, path)


@pytest.mark.parametrize(
    ("name", "file", "tensor"),
    [
        ("kimi-audio", "kimi/model-2-of-5.safetensors", "model.layers.1.self_attn.k_proj.bias"),
        ("kimi-audio", "kimi/model-5-of-5.safetensors", "model.vq_adaptor.layers.4.weight"),
        ("kimi-audio", "kimi/model-6-of-6.safetensors", "lm_head.weight"),
        ("kimi-audio", "kimi/whisper-large-v3/model.safetensors", "model.encoder.conv1.weight"),
        ("kimi-audio", "glm/model.safetensors", "codebook.weight"),
        ("salmonn", SALMONN, LORA),
        ("salmonn", SALMONN, "speech_Qformer.bert.encoder.layer.1.crossattention.self.key.weight"),
        ("salmonn", BEATS, "encoder.pos_conv.0.weight_g"),
        ("salmonn", "vicuna/pytorch_model-00002-of-00002.bin", "model.norm.weight"),
        ("qwen2.5-omni", "model-00001-of-00003.safetensors", "thinker.audio_tower.proj.bias"),
        ("qwen2.5-omni", "model-00002-of-00003.safetensors", "thinker.lm_head.weight"),
    ],
)
def test_missing_tensor(write_backbone, name, file, tensor):
    model = write_backbone(name)
    edit_tensors(model.directory / file, lambda tensors: tensors.pop(tensor))
    with pytest.raises(UserFacingError, match=f"lacks the tensor {tensor}"):
        model.load_all()


def test_wrong_tensor_shape(write_backbone):
    model = write_backbone("salmonn")
    edit_tensors(model.directory / SALMONN, lambda tensors: tensors.update({LORA: torch.zeros(40, 8)}))
    with pytest.raises(UserFacingError, match=r"lora_B.* has shape \[40, 8\], where \[32, 8\]"):
        model.load_all()


def test_unused_tensors_are_logged(write_backbone, caplog):
    with caplog.at_level(logging.INFO, "modeling"):
        write_backbone("kimi-audio").load_all()
    for unused in ("model.mimo_layers.*.mlp.up_proj.weight", "model.decoder.", "ema_count"):
        assert unused in caplog.text
    for used in ("vq_adaptor", "model.layers.*.mlp", "model.encoder.", "codebook"):
        assert used not in caplog.text


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("kimi-audio", "kimi/model-3-of-5.safetensors"),
        ("kimi-audio", "kimi/model.safetensors.index.json"),
        ("kimi-audio", "kimi/tiktoken.model"),
        ("kimi-audio", "glm/config.json"),
        ("salmonn", BEATS),
        ("salmonn", "vicuna/tokenizer.model"),
        ("qwen2.5-omni", "tokenizer.json"),
    ],
)
def test_truncated_file(write_backbone, name, file):
    model = write_backbone(name)
    path = model.directory / file
    path.write_bytes(path.read_bytes()[:101])
    with pytest.raises(UserFacingError, match=f"{path.name} is damaged"):
        model.load_all()


def test_missing_shard(write_backbone):
    model = write_backbone("kimi-audio")
    (model.directory / "kimi/model-6-of-6.safetensors").unlink()
    with pytest.raises(UserFacingError, match=r"model-6-of-6\.safetensors is missing"):
        model.load_all()


def test_pickle_is_not_executed(write_backbone, tmp_path):
    class ExecutablePickle:
        def __reduce__(self):
            return Path.touch, (tmp_path / "executed",)

    model = write_backbone("salmonn")
    torch.save({"model": ExecutablePickle()}, model.directory / SALMONN)
    with pytest.raises(UserFacingError, match="something other than weights"):
        model.load_all()
    assert not (tmp_path / "executed").exists()


@pytest.mark.parametrize(
    ("name", "file", "setting", "value"),
    [
        ("kimi-audio", "glm/config.json", "pooling_type", "max"),
        ("kimi-audio", "kimi/config.json", "architectures", ["Qwen2ForCausalLM"]),
        ("qwen2.5-omni", "config.json", "model_type", "qwen2_audio"),
    ],
)
def test_wrong_model_config(write_backbone, name, file, setting, value):
    model = write_backbone(name)
    path = model.directory / file
    path.write_text(json.dumps(json.loads(path.read_text()) | {setting: value}))
    with pytest.raises(UserFacingError, match=f"another model: {setting}"):
        model.load_encoder()


@pytest.mark.parametrize("prefix", ["encoder.", "model.encoder."])
def test_speech_tokenizer_prefixes(write_backbone, prefix):
    model = write_backbone("kimi-audio")
    path = model.directory / "glm/model.safetensors"
    codebook = load_file(path)["codebook.weight"].clone()
    edit_tensors(path, lambda tensors: tensors.update({prefix + n: tensors.pop(n) for n in list(tensors)}))
    assert torch.equal(model.load_encoder().speech_tokenizer.codebook.weight.cpu(), codebook)


def test_lora_merge_leaves_files_unchanged(write_backbone):
    model = write_backbone("salmonn")
    # If the dtype matches the file's, a CPU weight shares memory with the mapped file.
    path = model.directory / "vicuna/pytorch_model-00001-of-00002.bin"
    torch.save({name: tensor.float() for name, tensor in torch.load(path).items()}, path)
    before = path.read_bytes()
    model.load_backbone()
    assert path.read_bytes() == before


@pytest.mark.parametrize("name", WRITERS)
def test_catalog_patterns_are_sufficient(write_backbone, name):
    model = write_backbone(name)
    for role, directory in model.settings.models.items():
        for path in [path for path in Path(directory).rglob("*") if path.is_file()]:
            relative = path.relative_to(directory).as_posix()
            if not any(fnmatch(relative, pattern) for pattern in BACKBONES[name].roles[role].patterns):
                path.unlink()
    model.load_all()


def test_speech_synthesis_files_are_excluded():
    patterns = BACKBONES["kimi-audio"].roles["model"].patterns
    for file in ("audio_detokenizer/model.pt", "vocoder/config.json", "modeling_moonshot_kimia.py"):
        assert not any(fnmatch(file, pattern) for pattern in patterns)


def test_beats_directory_is_required():
    with pytest.raises(UserFacingError, match="“beats” cannot be downloaded"):
        Settings(backbone="salmonn")


def test_backbone_loads_without_encoder_files(write_backbone):
    model = write_backbone("salmonn")
    for directory in ("beats", "whisper"):
        shutil.rmtree(model.directory / directory)
    assert model.load_backbone().tokenize("正常")
