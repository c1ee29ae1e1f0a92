"""Conversion of the directory layouts of the ADReSS, ADReSSo and NCMMSC releases to a manifest."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from django.utils.translation import gettext as _

from modeling.errors import InvalidInputError
from modeling.storage import hash_file
from reviewapp.core.tables.reader import normalize_heading
from reviewapp.corpora.importing.readers.directory import AUDIO_SUFFIXES, list_files
from reviewapp.corpora.importing.readers.manifest import Manifest, ManifestEntry
from reviewapp.corpora.importing.readers.release_tables import apply_release_tables
from reviewapp.models.corpora import PITT, Release, Split

# Clips of the same audio, unlabelled copies, the progression task, and speaker segmentations.
SKIPPED_DIRECTORY = re.compile(r".*(audiochunks|dataset6s|nonelabel)|progression|segmentation")
ADRESS_DIRECTORIES = {"fullwaveenhancedaudio", "cc", "cd"}
ADRESS_NAME = re.compile(r"S\d{3}", re.IGNORECASE)
ADRESSO_NAME = re.compile(r"adrs(o|dt)\d+", re.IGNORECASE)
# One released name has a hyphen before its part number.
NCMMSC_NAME = re.compile(r"(?:(AD|MCI|HC)_)?([FM])_(\d{6})[_-]\d{3}", re.IGNORECASE)
LABELS_BY_DIRECTORY = {"cc": "HC", "cn": "HC", "hc": "HC", "mci": "MCI", "cd": "AD", "ad": "AD"}


def read_release(root: Path, labels: Sequence[Path], *, encoding: str | None = None) -> Manifest | None:
    """Return None if `root` holds no release's recordings. `labels` are the tables that the user named."""
    # The root's own name counts, because it can be `train` or `test`. Its parents do not.
    directory_names = {
        path: [
            normalize_heading(name) for name in (root.resolve().name, *path.parent.relative_to(root).parts)
        ]
        for path in list_files(root)
    }
    files = [
        path for path, names in directory_names.items() if not any(map(SKIPPED_DIRECTORY.fullmatch, names))
    ]
    manifest, paths_by_code = Manifest(), dict[str, Path]()
    unused_audio = {path for path in directory_names if path.suffix.lower() in AUDIO_SUFFIXES}
    for path in files:
        if path in unused_audio and (entry := _build_entry(path.stem, directory_names[path], manifest)):
            entry.values["audio"] = path.relative_to(root).as_posix()
            if (first_path := paths_by_code.setdefault(entry.code, path)) == path:
                manifest.entries.append(entry)
                unused_audio.remove(path)
            elif hash_file(first_path) != hash_file(path):
                message = _("Two different files have this name: %(first)s and %(second)s.")
                names = {"first": first_path.relative_to(root), "second": path.relative_to(root)}
                manifest.problems.append(entry.build_problem("audio", message % names))
    if not manifest.entries:
        return None
    if len({entry.release in PITT for entry in manifest.entries}) > 1:
        raise InvalidInputError(
            _("This folder holds NCMMSC as well as ADReSS or ADReSSo. Import them separately.")
        )

    transcript_paths = {path.stem.upper(): path for path in files if path.suffix.lower() == ".cha"}
    for entry in manifest.entries:
        if entry.code in transcript_paths:
            entry.values["transcript_file"] = transcript_paths[entry.code].relative_to(root).as_posix()
    apply_release_tables(manifest, files=files, label_paths=labels, encoding=encoding)
    _assign_visits(manifest.entries)
    for directory, count in Counter(path.parent.relative_to(root) for path in sorted(unused_audio)).items():
        manifest.notes.append(
            _("Audio files passed over in %(folder)s: %(count)d.") % {"folder": directory, "count": count}
        )
    return manifest


def _build_entry(stem: str, directory_names: list[str], manifest: Manifest) -> ManifestEntry | None:
    """Return the values that a file's name and directories encode, or None if it belongs to no release."""
    directory_label = LABELS_BY_DIRECTORY.get(directory_names[-1])
    split = _infer_split(directory_names) or (Split.TRAIN if directory_label else None)
    values: dict[str, str | None] = {"label": directory_label, "task": "CTD", "language": "en"}
    # Other corpora also have files named S001.
    if ADRESS_NAME.fullmatch(stem) and ADRESS_DIRECTORIES & set(directory_names):
        release, code = Release.ADRESS, stem.upper()
        values |= {"participant_id": code, "split": split or Split.TEST}
    elif match := ADRESSO_NAME.fullmatch(stem):
        release, code = Release.ADRESSO, stem.lower()
        values |= {"participant_id": code, "split": Split.TRAIN if match[1] in "oO" else Split.TEST}
    elif match := NCMMSC_NAME.fullmatch(stem.upper()):
        release, code = Release.NCMMSC, stem.upper()
        label, sex, speaker = match.groups()
        split = split or (None if label else Split.TEST)
        values = {"participant_id": speaker, "label": label or directory_label, "sex": sex, "split": split}
    else:
        return None
    entry = ManifestEntry(None, code, {column: str(value) for column, value in values.items() if value})
    entry.release = release
    if directory_label and directory_label != values["label"]:
        manifest.problems.append(
            entry.build_problem("label", _("Its name and its folder give different labels."))
        )
    return entry


def _infer_split(directory_names: list[str]) -> str | None:
    """Return the split in the innermost name that has one, such as testdata or test_have_label."""
    for name in reversed(directory_names):
        train, test = re.search("train|训练", name), re.search("(?<!la)test|测试", name)
        if bool(train) != bool(test):
            return Split.TRAIN if train else Split.TEST
    return None


def _assign_visits(entries: list[ManifestEntry]) -> None:
    """Give a visit per label to the NCMMSC speaker who has two, so that the voice stays in one split."""
    labels = defaultdict(set)
    for entry in entries:
        labels[entry.values["participant_id"]].add(entry.values.get("label"))
    for entry in entries:
        # Only labels in file names create visits. Two labels from a table are reported as a conflict.
        if len(labels[entry.values["participant_id"]]) > 1 and (match := NCMMSC_NAME.fullmatch(entry.code)):
            entry.values["visit"] = match[1]
