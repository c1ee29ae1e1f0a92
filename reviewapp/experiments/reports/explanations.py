"""Generated explanations against their targets, as in the paper's Figures 4 and 5."""

import statistics
from collections import defaultdict

from django.db.models import Avg, Count
from django.utils.translation import gettext as _

from modeling import figures
from modeling.metrics.hit_rate import LOCAL_EXTRACTOR_NAME
from reviewapp.experiments.reports.outcomes import Outcomes, get_method_name
from reviewapp.experiments.reports.section import ReportSection, build_sd_bar, get_mean_sd_headings
from reviewapp.models import Explanation, GenerationScore
from reviewapp.training.queries.data_warnings import (
    format_warnings,
)


def build_explanations_section(outcomes: Outcomes) -> ReportSection:
    extractor = outcomes.experiment.keyword_model or LOCAL_EXTRACTOR_NAME
    measures = {
        "f1": "BERTScore F1",
        "f1_truncated": _("BERTScore F1, first 510 tokens only"),
        "hit_rate": f"{_('Hit rate')} ({extractor})",
    }
    runs = outcomes.experiment.cells.values("run")
    scores = GenerationScore.objects.filter(prediction__run__in=runs, extractor=extractor).exclude(
        prediction__recording__in=outcomes.select_trained_on()
    )
    grouped = scores.values_list(
        "prediction__run", "prediction__recording__corpus", "prediction__recording__task"
    )
    means = {row[:3]: row[3:] for row in grouped.annotate(Count("pk"), *(Avg(name) for name in measures))}

    columns = [
        _("Condition"),
        _("Method"),
        _("Recordings"),
        *(heading for name in measures.values() for heading in get_mean_sd_headings(name)),
        _("Note"),
    ]
    section = ReportSection("explanations", _("Explanations against their targets"), columns)
    series: dict[str, dict[str, list]] = {key: defaultdict(list) for key in measures}
    generating_methods = [
        method
        for method in outcomes.methods
        if outcomes.cells[method, outcomes.conditions[0]][0].run.targets_id
    ]
    for condition in outcomes.conditions:
        for method in generating_methods:
            keys = [(cell.run_id, cell.corpus_id, cell.task_id) for cell in outcomes.cells[method, condition]]
            reason = outcomes.get_unavailable_reason(method, [condition])
            link = outcomes.build_url(method, condition)
            seeds = [means[key] for key in keys] if not reason and all(key in means for key in keys) else []
            cells = []
            for index, measure in enumerate(measures, 1):
                mean, sd = _compute_mean_sd([seed[index] for seed in seeds])
                series[measure][get_method_name(method)].append(build_sd_bar(mean, sd, link))
                cells += [mean, sd]
            section.add_row(
                link,
                outcomes.get_condition_name(condition),
                get_method_name(method),
                seeds[0][0] if seeds else 0,
                *cells,
                "" if seeds else reason or _("No test recording has a target."),
            )
    if generating_methods:
        groups = [outcomes.get_condition_name(condition) for condition in outcomes.conditions]
        section.figures = {
            key: figures.bars(groups, series[key], measures[key], (0, 1)) for key in ("f1", "hit_rate")
        }
    section.notes.append(
        _("Mean and SD over seeds, on the test recordings that have a target. An empty explanation scores 0.")
    )
    section.warnings += format_warnings({"trained_on": len(outcomes.trained_on_ids)})
    if cut := Explanation.objects.filter(source__run__in=runs, cut=True).count():
        section.warnings.append(
            _("Explanations that were cut short, and are scored as they stand: %(count)d.") % {"count": cut}
        )
    return section


def _compute_mean_sd(values: list[float | None]) -> tuple[float | None, float | None]:
    defined = [value for value in values if value is not None]
    if not defined or len(defined) < len(values):
        return None, None
    return statistics.fmean(defined), statistics.stdev(defined) if len(defined) > 1 else None
