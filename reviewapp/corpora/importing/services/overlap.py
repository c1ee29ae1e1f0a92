"""Merge ADReSS with ADReSSo, which are subsets of the Pitt corpus and share recordings and speakers."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from shutil import rmtree

from django.db import transaction
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from modeling.audio.matching import Match
from modeling.errors import InvalidStateError
from modeling.sampling.splits import build_component_lookup
from reviewapp.audit.services import record_event
from reviewapp.corpora.importing.readers.manifest import Manifest, ManifestEntry
from reviewapp.models import Corpus, Participant, Recording, Split, User
from reviewapp.models.common import MAX_NAME
from reviewapp.models.corpora import PITT, Release

REMAINING_RISK = gettext_lazy(
    "ADReSS and ADReSSo are merged by sound, which finds the same recording but not the same person at "
    "another visit. A test speaker may still be in the training set, so test figures may be too high."
)


@dataclass(frozen=True)
class DuplicatePair:
    kept: str
    dropped: str
    similarity: float | None  # None if `dropped` is a different recording of a test speaker.
    was_stored: bool


@dataclass(eq=False)
class RecordingCandidate:
    """A recording that is stored or listed in the manifest."""

    code: str
    release: str
    participant_code: str
    split: str
    stored: Recording | None = None
    is_protected: bool = False  # It is in use, or cannot be imported again from a release.

    @property
    def is_test(self) -> bool:
        return self.split == Split.TEST


class PittOverlapResolver:
    """Drop duplicates and merge speakers. The constructor writes, so a dry run must roll back."""

    def __init__(
        self, corpus: Corpus, manifest: Manifest, matches: Sequence[Match], actor: User | None
    ) -> None:
        self.actor, self.speakers = actor, manifest.speakers
        self.pairs: list[DuplicatePair] = []
        self.moved_count = 0  # Stored recordings whose split changes.
        self.candidates = _load_candidates(corpus, manifest.entries)
        self.overrides: dict[str, dict[str, str]] = {}
        self._prefer_adresso_test()
        # Build the lookup first, because a dropped duplicate still links the speakers of both releases.
        matched_pairs = [(match.first, match.second) for match in matches]
        get_speaker = build_component_lookup([*matched_pairs, *self._list_speaker_links()])
        self._drop_duplicates(matches)
        for group in self._group_candidates(get_speaker):
            self._merge_speaker(self._drop_test_leaks(group))
        # A stored recording keeps the participant, visit and split from an earlier merge or correction.
        cleared = dict.fromkeys(("participant_id", "visit", "split"))
        self.entries = [
            replace(entry, values=entry.values | self.overrides.get(entry.code, cleared))
            for entry in manifest.entries
            if entry.code in self.candidates
        ]

    def list_notes(self) -> Iterator[str]:
        releases = {candidate.release for candidate in self.candidates.values()}
        if self.moved_count:
            yield _("Stored recordings that change their split: %(count)d.") % {"count": self.moved_count}
        if Release.ADRESSO in releases and not self.speakers:
            yield _("Without the speaker table, dx-mmse.csv, each ADReSSo recording counts as one person.")
        if releases >= set(PITT):
            yield str(REMAINING_RISK)

    def _prefer_adresso_test(self) -> None:
        """Move the ADReSS test set to train when the ADReSSo test set is present."""
        test_set = [candidate for candidate in self.candidates.values() if candidate.is_test]
        adresso_test_set = [candidate for candidate in test_set if candidate.release == Release.ADRESSO]
        is_new = not any(candidate.stored for candidate in adresso_test_set)
        for candidate in test_set if adresso_test_set else ():
            if candidate.release == Release.ADRESS and (is_new or not candidate.stored):
                candidate.split = Split.TRAIN

    def _list_speaker_links(self) -> Iterator[tuple[str, str]]:
        """Yield pairs of recording codes that share a participant or a Pitt speaker."""
        first_codes: dict[tuple[str, str], str] = {}
        for code, candidate in self.candidates.items():
            yield code, first_codes.setdefault(("participant", candidate.participant_code), code)
            if speaker := self.speakers.get(code.casefold()):
                yield code, first_codes.setdefault(("speaker", speaker), code)

    def _drop_duplicates(self, matches: Sequence[Match]) -> None:
        similarities: dict[str, float] = defaultdict(float)
        for match in matches:
            for code in (match.first, match.second):
                similarities[code] = max(similarities[code], match.similarity)
        get_root = build_component_lookup((match.first, match.second) for match in matches)
        for group in self._group_candidates(get_root):
            # The last criterion prefers ADReSS, whose recordings have transcripts.
            kept = max(
                group, key=lambda c: (c.is_protected, c.is_test, bool(c.stored), c.release == Release.ADRESS)
            )
            if any(candidate.is_test for candidate in group):
                kept.split = Split.TEST
            for candidate in group:
                if candidate is not kept and not candidate.is_protected:
                    self._drop_candidate(candidate, kept, similarities[candidate.code])

    def _drop_test_leaks(self, group: list[RecordingCandidate]) -> list[RecordingCandidate]:
        """Drop a test speaker's training recordings. Moving them would change the published test set."""
        test_candidate = next((candidate for candidate in group if candidate.is_test), None)
        for candidate in group:
            if test_candidate and not candidate.is_test and not candidate.is_protected:
                self._drop_candidate(candidate, test_candidate, None)
        return [candidate for candidate in group if candidate.code in self.candidates]

    def _merge_speaker(self, group: list[RecordingCandidate]) -> None:
        """Assign `group` to one participant and one split. Stored candidates precede new ones."""
        first = group[0]
        split = Split.TEST if any(candidate.is_test for candidate in group) else first.split
        for candidate in group:
            if candidate.stored and first.stored:
                self._move_recording(candidate.stored, first.stored.visit.participant_id, split)
            else:
                self.overrides[candidate.code] = {
                    "participant_id": first.participant_code,
                    "visit": "" if len(group) == 1 else candidate.code,
                    "split": split,
                }

    def _move_recording(self, recording: Recording, participant_id: int, split: str) -> None:
        visit, participant = recording.visit, recording.visit.participant
        if participant.split != split:
            if recording.uses.exists():
                raise InvalidStateError(
                    _(
                        "Merging would move %(code)s to another split, but a run has used it where it is. "
                        "Import ADReSS and ADReSSo under a new name."
                    )
                    % {"code": recording.code}
                )
            Participant.objects.filter(pk=participant.pk).update(split=split, drawn_for_dev=False)
            self.moved_count += 1
        if participant.pk != participant_id:
            visit.participant_id = participant_id
            visit.code = f"{participant.code} {visit.code}".strip()[:MAX_NAME]
            visit.save()
            Participant.objects.filter(pk=participant.pk, visits=None).delete()

    def _drop_candidate(
        self, candidate: RecordingCandidate, kept: RecordingCandidate, similarity: float | None
    ) -> None:
        del self.candidates[candidate.code]
        self.pairs.append(DuplicatePair(kept.code, candidate.code, similarity, bool(candidate.stored)))
        if recording := candidate.stored:
            record_event(self.actor, "recording.merged_away", recording)
            transaction.on_commit(partial(rmtree, recording.directory, ignore_errors=True))
            recording.delete()
            if not recording.visit.recordings.exists():
                recording.visit.delete()
                Participant.objects.filter(pk=recording.visit.participant_id, visits=None).delete()

    def _group_candidates(self, get_root: Callable[[str], str]) -> list[list[RecordingCandidate]]:
        groups = defaultdict(list)
        for code, candidate in self.candidates.items():
            groups[get_root(code)].append(candidate)
        return list(groups.values())


def _load_candidates(corpus: Corpus, entries: Sequence[ManifestEntry]) -> dict[str, RecordingCandidate]:
    recordings = Recording.objects.filter(corpus=corpus.pk or 0)
    in_use_ids = set(recordings.filter_in_use().values_list("pk", flat=True))
    candidates = {
        recording.code: RecordingCandidate(
            recording.code,
            recording.release,
            recording.visit.participant.code,
            recording.visit.participant.split,
            stored=recording,
            is_protected=recording.pk in in_use_ids or recording.release not in PITT,
        )
        for recording in recordings.select_related("visit__participant")
        .defer("peaks", "contour")
        .order_by("pk")
    }
    for entry in entries:
        candidates.setdefault(
            entry.code, RecordingCandidate(entry.code, entry.release, entry.code, entry.values["split"])
        )
    return candidates
