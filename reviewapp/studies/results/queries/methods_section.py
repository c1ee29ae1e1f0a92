"""A methods paragraph, generated from a study's settings and counts."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from django.conf import settings
from django.utils import translation
from django.utils.translation import gettext as _

from modeling.metrics import agreement, bootstrap
from reviewapp.models import Assignment, Study
from reviewapp.studies.queries import BlindingSafeguards, join_localized, join_source_names
from reviewapp.studies.results.queries.ratings import get_column
from reviewapp.studies.results.queries.summaries import StudyResults


def write_methods_paragraphs(study: Study) -> dict[str, str]:
    """Return the paragraph in each site language, by language code."""
    methods, paragraphs = _MethodsWriter(StudyResults(study, columns=())), {}
    for language, _name in settings.LANGUAGES:
        with translation.override(language):
            paragraphs[language] = (" " if language == "en" else "").join(methods.iter_sentences())
    return paragraphs


@dataclass(frozen=True)
class _MethodsWriter:
    results: StudyResults

    @property
    def study(self) -> Study:
        return self.results.study

    # Cached, so that all languages share the queries.
    @cached_property
    def safeguards(self) -> BlindingSafeguards:
        return BlindingSafeguards.load_for_study(self.study)

    @cached_property
    def counts(self) -> dict[str, int]:
        assignments = Assignment.objects.filter(case__study=self.study)
        return {
            "flagged": self.results.flag_counts["flagged_recordings"],
            "unfinished": assignments.filter_unfinished().count(),
            "total": assignments.filter_counted().count(),
        }

    def iter_sentences(self) -> Iterator[str]:
        if not self.results.rated:
            return
        if self.results.count_ratings("demo"):
            yield _("These figures include demo ratings, which were invented. They are not results.")
        yield from self.describe_design()
        yield from self.describe_blinding()
        yield from self.describe_evidence()
        yield from self.describe_analysis()

    def describe_design(self) -> Iterator[str]:
        rows = self.results.rated
        rater_counts = Counter(recording for recording, _rater in set(get_column(rows, "recording", "rater")))
        yield _(
            "Raters (n = %(raters)d) scored the explanations of %(recordings)d recordings from "
            "%(participants)d participants (corpora: %(corpora)s; tasks: %(tasks)s). The sources were: "
            "%(sources)s. Each explanation was scored from 1 to 5 on these criteria: %(criteria)s."
        ) % {
            "raters": len(set(get_column(rows, "rater"))),
            "recordings": len(rater_counts),
            "participants": len(set(get_column(rows, "participant"))),
            "corpora": join_localized(sorted(set(get_column(rows, "corpus")))),
            "tasks": join_localized(sorted(set(get_column(rows, "task")))),
            "sources": join_source_names(self.results.arms),
            "criteria": join_localized(self.results.criteria),
        }
        yield _("Recordings were assigned to raters at random, stratified by task (seed %(seed)d).") % {
            "seed": self.study.seed
        }
        if shared := sum(count > 1 for count in rater_counts.values()):
            yield _(
                "Recordings scored independently by more than one rater numbered %(count)d (%(share)s)."
            ) % {
                "count": shared,
                "share": f"{shared / len(rater_counts):.1%}",
            }
        else:
            yield _("Each recording was scored by one rater, so agreement between raters was not measured.")
        if practice := self.study.cases.filter(practice=True).count():
            yield _(
                "Each rater first scored practice cases (n = %(count)d) from other participants and was "
                "shown reference scores; these were excluded from the analysis."
            ) % {"count": practice}
        if revisable := [arm for arm in self.results.arms if arm.revisable]:
            yield _("Raters could revise the text of: %(names)s.") % {"names": join_source_names(revisable)}

    def describe_blinding(self) -> Iterator[str]:
        yield _("The true label and test scores were not displayed.")
        if not self.study.blinded:
            yield _(
                "The sources were named and shown together in a fixed order; raters were not blind to them."
            )
            if saw_label := [arm for arm in self.results.arms if arm.source.saw_label]:
                yield _(
                    "These sources had seen the true label, or were not known not to have, so their text "
                    "may have disclosed it: %(names)s."
                ) % {"names": join_source_names(saw_label)}
            return
        safeguards = self.safeguards
        yield _("Explanations were shown one at a time, with no source name above them.")
        if safeguards.concealed:
            yield _(
                "The order was counterbalanced over cases and raters, and neither it nor the layout "
                "identified these sources, although their style may have: %(names)s."
            ) % {"names": join_source_names(safeguards.concealed)}
        if safeguards.held_back:
            yield _(
                "Sources that had seen the true label, or were not known not to have (%(names)s), were shown "
                "only after the rater had scored the others on all of their cases of that participant; "
                "those earlier scores could then no longer be changed."
            ) % {"names": join_source_names(safeguards.held_back)}
        yield from safeguards.describe_gaps()

    def describe_evidence(self) -> Iterator[str]:
        yield _(
            "Raters could play the recording, whose waveform marked long pauses, and read any transcript."
        )
        if machine := self.study.cases.filter(practice=False, machine_transcript=True).count():
            yield _("Transcripts made by speech recognition, and labelled so, numbered %(count)d.") % {
                "count": machine
            }
        if self.study.quote_links:
            yield _("Quotes in an explanation were linked to the transcript, or marked as not found in it.")

    def describe_analysis(self) -> Iterator[str]:
        yield (
            _(
                "Of %(total)d assignments of a recording to a rater, %(flagged)d were flagged as unratable "
                "and %(unfinished)d were unfinished; only scores that were submitted were analysed."
            )
            % self.counts
        )
        if late_count := self.results.flag_counts["flagged_after_label"]:
            yield _(
                "Of the flagged assignments, %(count)d were flagged after the rater had been shown a source "
                "that saw the true label; their earlier scores were excluded too."
            ) % {"count": late_count}
        if explanation_count := self.results.flag_counts["flagged_explanations"]:
            yield _(
                "Individual explanations flagged as unratable (n = %(count)d) were excluded; the other "
                "scores of those assignments were analysed."
            ) % {"count": explanation_count}
        if trained_on := self.results.count_ratings("trained_on"):
            yield _("In %(count)d ratings the explanation came from a model trained on that participant.") % {
                "count": trained_on
            }
        yield _(
            "Means and differences are given with 95%% percentile intervals from %(count)s bootstrap "
            "resamples of participants, uncorrected for multiple comparisons."
        ) % {"count": f"{bootstrap.RESAMPLE_COUNT:,}"}
        if len(set(get_column(self.results.rated, "recording", "source"))) < len(self.results.rated):
            yield _(
                "Agreement was measured by Krippendorff's ordinal alpha, Gwet's AC2 with quadratic weights "
                "and percent agreement, with intervals from %(count)s resamples of participants."
            ) % {"count": f"{agreement.RESAMPLE_COUNT:,}"}
