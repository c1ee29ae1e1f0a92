import shutil
import tarfile

import pytest

from modeling.errors import InvalidInputError
from reviewapp.core import archives
from reviewapp.corpora.importing.readers.directory import (
    extract_archives,
    list_files,
    require_archives_extracted,
)
from tests.files import write_manifest, write_wav
from tests.legacy_zip import build_legacy_zip


@pytest.fixture(autouse=True)
def english(settings):
    settings.LANGUAGE_CODE = "en"


@pytest.fixture
def upload_directory(tmp_path):
    (tmp_path / "upload").mkdir()
    return tmp_path / "upload"


def write_tar(path, names, **options):
    source = write_wav(path.parent.parent / "source.wav")
    with tarfile.open(path, "w:gz", **options) as archive:
        for name in names:
            archive.add(source, name)
    return path


def list_extracted_names(path, temporary_directory, **options):
    return [file.name for file in list_files(extract_archives(path, temporary_directory, **options))]


@pytest.mark.parametrize("suffix", [".tgz", ".tar.gz"])
def test_release_in_tar_parts(run_command, upload_directory, suffix):
    write_tar(upload_directory / f"train{suffix}", ["AD/AD_F_012345_001.wav"])
    write_tar(upload_directory / f"test{suffix}", ["HC_M_222222_001.wav"])
    assert run_command("import_corpus", upload_directory, "--name", "c")["recordings"] == 2


@pytest.mark.parametrize("name", ["test.tgz", "test.rar", "test.7z", "test.7z.001", "test.z01"])
def test_unextracted_part_is_reported(run_command, upload_directory, name):
    write_wav(upload_directory / "train/AD/AD_F_012345_001.wav")
    write_tar(upload_directory / name, ["HC_M_222222_001.wav"])
    [problem] = run_command("import_corpus", upload_directory, "--name", "c")["problems"]
    assert name in problem["message"]


def test_extracted_tar_may_remain(upload_directory):
    write_wav(upload_directory / "a.wav")
    write_tar(upload_directory / "a.tgz", ["a.wav"])
    assert require_archives_extracted(upload_directory) is None


@pytest.mark.parametrize(("encoding", "option"), [("gbk", None), ("utf-8", None), ("big5", "big5")])
def test_entry_name_encoding(upload_directory, tmp_path, encoding, option):
    (upload_directory / "a.zip").write_bytes(build_legacy_zip({"訪談/錄音.wav": b"a"}, encoding))
    write_tar(upload_directory / "b.tgz", ["訪談/錄音.wav"], encoding=encoding, format=tarfile.GNU_FORMAT)
    assert list_extracted_names(upload_directory, tmp_path, encoding=option) == ["錄音.wav"] * 2


@pytest.mark.parametrize(("limit", "value"), [("MAX_FILE_COUNT", 1), ("MAX_EXTRACTED_BYTES", 20_000)])
def test_tar_limits(upload_directory, tmp_path, monkeypatch, limit, value):
    monkeypatch.setattr(archives, limit, value)
    with pytest.raises(InvalidInputError, match="holds more than"):
        extract_archives(write_tar(upload_directory / "a.tgz", ["a.wav", "b.wav"]), tmp_path)


@pytest.mark.parametrize("kept_bytes", [2000, -4])
def test_truncated_tar(upload_directory, tmp_path, kept_bytes):
    path = write_tar(upload_directory / "a.tgz", ["a.wav"])
    path.write_bytes(path.read_bytes()[:kept_bytes])
    with pytest.raises(InvalidInputError, match="damaged"):
        extract_archives(path, tmp_path)


def test_tar_entry_outside_root(upload_directory, tmp_path):
    with pytest.raises(InvalidInputError, match="leads outside"):
        extract_archives(write_tar(upload_directory / "a.tgz", ["../a.wav"]), tmp_path)


def test_manifest_beside_zip(run_command, upload_directory, tmp_path):
    write_wav(tmp_path / "audio/ward/a.wav")
    shutil.make_archive(upload_directory / "recordings", "zip", tmp_path / "audio")
    write_manifest(upload_directory, [{"participant_id": "P1", "audio": "a.wav"}], audio=False)
    result = run_command("import_corpus", upload_directory, "--name", "c")
    assert (result["problems"], result["new_recordings"]) == ([], 1)
