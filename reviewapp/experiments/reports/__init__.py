"""An experiment's tables and figures, in the current language."""

from collections.abc import Iterable, Iterator
from datetime import datetime

from django.conf import settings
from django.db.models import Min, QuerySet
from django.utils import translation

from reviewapp.core.result_cache import CachedResult
from reviewapp.experiments.reports import classification, context, explanations
from reviewapp.experiments.reports.outcomes import Outcomes
from reviewapp.experiments.reports.section import ReportSection
from reviewapp.models import Experiment, Job, Recording
from reviewapp.studies.results.queries.summaries import OUTCOME_COLUMNS, StudyResults
from reviewapp.training.queries.data_warnings import count_changed_labels, format_warnings


def iter_report_sections(experiment: Experiment) -> Iterator[ReportSection]:
    """Yield every section for a download or the API. Each carries the warning about changed labels."""
    warnings = format_warnings(count_changed_labels(*get_label_change_scope(experiment)))
    for section in _iter_sections(experiment):
        yield section.add_label_warning(*warnings) if warnings else section


def get_label_change_scope(experiment: Experiment) -> tuple[QuerySet[Recording], datetime]:
    """Return the recordings of `experiment`, and the creation time of its oldest run."""
    recordings = Recording.objects.filter(uses__run__cells__experiment=experiment)
    return recordings, experiment.cells.aggregate(oldest=Min("run__created_at"))["oldest"]


def _iter_sections(experiment: Experiment) -> Iterator[ReportSection]:
    """Yield every section. A study's statistics are computed lazily."""
    outcomes = Outcomes(experiment)
    yield from build_classification_sections(outcomes).get_or_compute()
    yield from build_context_sections(outcomes)
    ratings = (
        context.build_ratings_section(StudyResults(study, OUTCOME_COLUMNS))
        for study in context.get_experiment_studies(experiment)
    )
    yield from (section for section in ratings if section.rows)


def build_classification_sections(outcomes: Outcomes) -> CachedResult[list[ReportSection]]:
    """Return the bootstrap sections, which are slow to compute and depend only on `outcomes`."""

    def compute_statistics() -> list[ReportSection]:
        sections = [
            section for section in classification.iter_classification_sections(outcomes) if section.rows
        ]
        for section in sections:
            section.warnings[:0] = format_warnings({"trained_on": len(outcomes.trained_on_ids)})
        return sections

    name = f"report:{outcomes.experiment.pk}:{translation.get_language()}"
    return CachedResult(name, outcomes.cache_inputs, compute_statistics)


def build_context_sections(outcomes: Outcomes) -> list[ReportSection]:
    corpora = list(dict.fromkeys(corpus for corpus, _task in outcomes.conditions))
    return [
        section
        for section in (
            explanations.build_explanations_section(outcomes),
            context.build_composition_section(corpora),
        )
        if section.rows
    ]


def precompute_reports(job: Job) -> None:
    """Cache, in every language, the reports of the experiments whose last active job was `job`."""
    finished = Experiment.objects.exclude(cells__run__job__state__in=Job.ACTIVE)
    for outcomes in map(Outcomes, finished.filter(cells__run__job=job).distinct()):
        for language, _name in settings.LANGUAGES:
            with translation.override(language):
                build_classification_sections(outcomes).get_or_compute()


def serialize_sections(sections: Iterable[ReportSection]) -> dict[str, dict]:
    """Return `sections` as JSON values, without their SVG figures."""
    return {
        section.key: {
            name: getattr(section, name) for name in ("title", "columns", "rows", "notes", "warnings")
        }
        for section in sections
    }
