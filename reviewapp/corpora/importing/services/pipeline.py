"""Run an import: read, decode, compare, plan and store."""

import hashlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from django.conf import settings
from django.db import IntegrityError, transaction
from django.utils.translation import activate, get_language
from django.utils.translation import gettext as _

from modeling.errors import InvalidInputError, InvalidStateError, UserFacingError
from modeling.storage import hash_file
from reviewapp.core.db.snapshot import open_read_snapshot
from reviewapp.corpora.importing.readers.directory import CorpusDirectory
from reviewapp.corpora.importing.readers.inputs import read_input
from reviewapp.corpora.importing.readers.manifest import ImportProblem, Manifest, ManifestEntry
from reviewapp.corpora.importing.readers.mapping import merge_mappings
from reviewapp.corpora.importing.services import duplicates
from reviewapp.corpora.importing.services.audio_store import track_moved_audio
from reviewapp.corpora.importing.services.imports import ImportArguments
from reviewapp.corpora.importing.services.merging import ManifestMerge
from reviewapp.corpora.importing.services.overlap import PittOverlapResolver
from reviewapp.corpora.importing.services.reports import ImportReport, build_report
from reviewapp.corpora.importing.services.undo_log import lock_imports
from reviewapp.corpora.importing.services.writing import PlanWriter, StalePlanError
from reviewapp.corpora.importing.staging import StagedAudio
from reviewapp.corpora.importing.staging_pool import MAX_WORKERS, open_staging_pool
from reviewapp.models import Corpus, Recording, User
from reviewapp.models.corpora import PITT
from reviewapp.models.label_rules import LabelSource

Progress = Callable[[str, int, int], None]
RETRY_COUNT = 3


def import_corpus(
    arguments: ImportArguments,
    *,
    dry_run: bool = False,
    progress: Progress,
    on_stored: Callable[[ImportReport], None] = lambda report: None,
    actor: User | None,
) -> ImportReport:
    """Return a report of all problems. Store the manifest if there are none and `dry_run` is false.

    `on_stored` is called inside the transaction that commits the import.
    """
    try:
        progress(_("Reading the manifest"), 0, 0)
        remembered = Corpus.objects.filter(name=arguments.name).values_list("import_mapping", flat=True)
        manifest, directory = read_input(
            Path(arguments.path),
            label_tables=[Path(name) for name in arguments.labels],
            temporary_directory=arguments.work_directory,
            loose=arguments.loose,
            mapping=merge_mappings(remembered.first(), arguments.mapping),
            encoding=arguments.encoding,
        )
        attempt = partial(
            _attempt_import, arguments, manifest, directory, dry_run, progress, on_stored, actor
        )
        for _retry in range(RETRY_COUNT):
            with suppress(StalePlanError, IntegrityError):  # Another writer invalidated the plan.
                return attempt()
        return attempt()
    except UserFacingError as error:
        return ImportReport(problems=[ImportProblem(None, "", str(error))], problem_count=1)


def _attempt_import(
    arguments: ImportArguments,
    manifest: Manifest,
    directory: CorpusDirectory,
    dry_run: bool,
    progress: Progress,
    on_stored: Callable[[ImportReport], None],
    actor: User | None,
) -> ImportReport:
    corpus = _get_corpus(arguments, manifest)
    checksums, work_directory = _load_checksums(corpus), arguments.work_directory
    staged, audio_problems = _stage_entries(manifest.entries, checksums, directory, work_directory, progress)
    progress(_("Comparing recordings by sound"), 0, 0)
    matches = duplicates.find_duplicates(corpus, staged)
    progress(_("Checking") if dry_run else _("Saving"), 0, 0)
    # Merging the Pitt releases deletes rows, which the undo log cannot revert. They have under 400 files.
    is_pitt = _has_pitt_release(manifest)
    with (
        lock_imports(),
        track_moved_audio() as move_audio,
        transaction.atomic() if is_pitt else nullcontext(),
    ):
        with open_read_snapshot():
            corpus = _get_corpus(arguments, manifest)
            if _load_checksums(corpus) != checksums:
                raise StalePlanError
            overlap = PittOverlapResolver(corpus, manifest, matches, actor) if is_pitt else None
            merge = ManifestMerge(
                corpus,
                replace(manifest, entries=overlap.entries) if overlap else manifest,
                staged,
                update=arguments.update,
                allow_scores=bool(arguments.label_source) or not manifest.has_diagnosis_column,
            )
            writer, new_recordings = PlanWriter(merge.plan, actor), merge.plan.new_rows[Recording]
            groups = duplicates.group_duplicates(corpus, matches, [row.code for row in new_recordings])
        report = build_report(merge, manifest, audio_problems, overlap.pairs if overlap else [])
        if overlap:
            report.notes += overlap.list_notes()
        elif matches:
            message = _("Pairs of recordings that sound the same: %(count)d. The corpus page lists them.")
            report.notes.append(message % {"count": len(matches)})
        if report.problems or dry_run:
            if is_pitt:
                transaction.set_rollback(True)
            return report
        if arguments.fingerprint not in (None, report.fingerprint):
            raise InvalidStateError(
                _("The corpus has changed since the preview, which is no longer valid. Check again.")
            )

        def finish_import() -> None:
            if manifest.mapping:
                Corpus.objects.filter(pk=corpus.pk).update(import_mapping=manifest.mapping)
            report.corpus = corpus.pk
            on_stored(report)

        move_audio(
            (row, staged[row.code], _get_staging_directory(work_directory, row.code))
            for row in new_recordings
        )
        writer.write_plan(groups, finish_import)
        return report


def _get_corpus(arguments: ImportArguments, manifest: Manifest) -> Corpus:
    """Return the stored corpus or an unsaved one, and reject options that contradict a stored one."""
    default_classes = Corpus.Classes.TWO if _has_pitt_release(manifest) else Corpus.Classes.THREE
    default_source = (
        LabelSource.DIAGNOSIS if manifest.has_diagnosis_column else LabelSource.DIAGNOSIS_OR_SCORES
    )
    corpus = Corpus.objects.filter(name=arguments.name).first() or Corpus(
        name=arguments.name,
        classes=arguments.classes or default_classes,
        label_source=arguments.label_source or default_source,
    )
    if arguments.classes and arguments.classes != corpus.classes:
        raise InvalidInputError(
            _("The corpus %(name)s has the classes %(classes)s, which cannot change.")
            % {"name": corpus.name, "classes": corpus.classes}
        )
    if arguments.label_source and arguments.label_source != corpus.label_source:
        raise InvalidInputError(
            _("The label rule of %(name)s is “%(rule)s”. Change it on the corpus page before importing.")
            % {"name": corpus.name, "rule": corpus.get_label_source_display()}
        )
    return corpus


def _has_pitt_release(manifest: Manifest) -> bool:
    return any(entry.release in PITT for entry in manifest.entries)


def _load_checksums(corpus: Corpus) -> dict[str, str]:
    return dict(Recording.objects.filter(corpus=corpus.pk or 0).values_list("code", "sha256"))


def _get_staging_directory(work_directory: Path, code: str) -> Path:
    return work_directory / "staged" / hashlib.sha256(code.encode()).hexdigest()


def _stage_entries(
    entries: Sequence[ManifestEntry],
    stored: dict[str, str],
    directory: CorpusDirectory,
    work_directory: Path,
    progress: Progress,
) -> tuple[dict[str, StagedAudio], list[ImportProblem]]:
    def stage_entry(entry: ManifestEntry) -> StagedAudio | ImportProblem | None:
        name = entry.values["audio"]
        try:
            path = directory.find_file(name)
            if entry.code in stored:
                if path and hash_file(path) != stored[entry.code]:
                    raise InvalidInputError(
                        _("The corpus already holds different audio under this recording_id.")
                    )
                return None
            if path is None:
                raise InvalidInputError(_("The file was not found."))
            return stage_one(path, _get_staging_directory(work_directory, entry.code))
        except (UserFacingError, PermissionError) as error:
            return entry.build_problem("audio", str(error) if name in str(error) else f"{name}: {error}")

    first = {entry.code: entry for entry in reversed(entries)}
    entries = [entry for entry in entries if first[entry.code] is entry and entry.values.get("audio")]
    staged, problems = {}, []
    with open_staging_pool(sum(entry.code not in stored for entry in entries)) as stage_one:
        pool = ThreadPoolExecutor(
            MAX_WORKERS, initializer=activate, initargs=(get_language() or settings.LANGUAGE_CODE,)
        )
        try:
            for done, (entry, result) in enumerate(
                zip(entries, pool.map(stage_entry, entries), strict=True), 1
            ):
                progress(_("Decoding audio"), done, len(entries))
                if isinstance(result, ImportProblem):
                    problems.append(result)
                elif result:
                    staged[entry.code] = result
        finally:
            pool.shutdown(cancel_futures=True)
    return staged, problems
