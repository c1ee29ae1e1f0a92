"""The counterparts of the paper's Table 1, Figures 3 to 5 and Figure 6a."""

from collections.abc import Iterator, Mapping
from typing import Any

from django.utils.translation import gettext as _

from modeling import figures
from modeling.metrics.class_wise import class_wise
from modeling.metrics.evaluation import Evaluation, SeedSummary, evaluate
from modeling.metrics.predictions import LabeledPrediction
from modeling.metrics.significance import apply_holm_correction, compare
from modeling.metrics.voting import vote
from reviewapp.experiments.plans import CONTROLS
from reviewapp.experiments.reports.outcomes import Condition, Outcomes, get_method_name
from reviewapp.experiments.reports.section import ReportSection, build_sd_bar, get_mean_sd_headings
from reviewapp.providers.services.text_extraction import LOCAL_READER
from reviewapp.training.queries.data_warnings import (
    format_warnings,
)

Evaluations = Mapping[tuple[str, Condition], Evaluation]


def iter_classification_sections(outcomes: Outcomes) -> Iterator[ReportSection]:
    evaluations = {
        (method, condition): _evaluate_predictions(
            outcomes.get_labeled_predictions(method, [condition]),
            outcomes.get_unavailable_reason(method, [condition]),
        )
        for method, condition in outcomes.cells
    }
    yield _build_accuracy_section(outcomes, evaluations)
    yield _build_tests_section(outcomes)
    yield _build_voting_section(outcomes, evaluations)
    yield from _iter_class_sections(outcomes)


def _evaluate_predictions(predictions: list[LabeledPrediction], unavailable_reason: str) -> Evaluation:
    reason = unavailable_reason or _("No labelled test recording is independent of the training data.")
    return evaluate(predictions) if predictions else Evaluation.build_undefined(reason)


def _get_summary_headings(name: str) -> list[str]:
    return [*get_mean_sd_headings(name), name + " " + _("CI from"), name + " " + _("CI to")]


def _get_summary_cells(summary: SeedSummary) -> list[Any]:
    return [summary.mean, summary.sd, *(summary.ci or (None, None))]


def _build_bar(summary: SeedSummary, link: str) -> figures.Bar:
    return build_sd_bar(summary.mean, summary.sd, link)


def _format_note(result: Evaluation, *summaries: SeedSummary) -> str:
    unanswered = _("Predictions with no answer, counted as wrong: %(count)d.") % {"count": result.unanswered}
    return " ".join(
        dict.fromkeys(
            filter(
                None, [*(summary.reason for summary in summaries), unanswered if result.unanswered else None]
            )
        )
    )


def _build_accuracy_section(outcomes: Outcomes, evaluations: Evaluations) -> ReportSection:
    columns = [
        _("Condition"),
        _("Method"),
        _("Recordings"),
        _("Seeds"),
        *_get_summary_headings(_("Accuracy")),
        *_get_summary_headings("AUROC"),
        _("Note"),
    ]
    section = ReportSection(
        "classification",
        _("Accuracy and AUROC"),
        columns,
        warnings=list(_iter_control_warnings(outcomes, evaluations)),
    )
    for condition in outcomes.conditions:
        for method in outcomes.methods:
            result = evaluations[method, condition]
            section.add_row(
                outcomes.build_url(method, condition),
                *(
                    outcomes.get_condition_name(condition),
                    get_method_name(method),
                    result.recordings,
                    len(result.seeds),
                ),
                *(
                    *_get_summary_cells(result.accuracy),
                    *_get_summary_cells(result.auroc),
                    _format_note(result, result.accuracy, result.auroc),
                ),
            )
    groups = [outcomes.get_condition_name(condition) for condition in outcomes.conditions]
    for key, name in (("accuracy", _("Accuracy")), ("auroc", "AUROC")):
        series = {
            get_method_name(method): [
                _build_bar(
                    getattr(evaluations[method, condition], key), outcomes.build_url(method, condition)
                )
                for condition in outcomes.conditions
            ]
            for method in outcomes.methods
        }
        section.figures[key] = figures.bars(groups, series, name, (0, 1))
    section.notes.append(
        _(
            "Mean over seeds. Error bars are one SD. Each CI is a 95 per cent interval from 10,000 "
            "resamples of participants."
        )
    )
    if any(name.endswith("*") for name in groups):
        section.notes.append(_("* The joint model did not learn from this task."))
    if readers := [
        _("the local rule-based reader") if reader == LOCAL_READER else reader
        for reader in outcomes.list_readers()
    ]:
        section.notes.append(
            _("The categories were read out of the explanations by:") + " " + ", ".join(readers)
        )
    if error_count := outcomes.select_predictions().exclude(error="").count():
        message = _(
            "Predictions that failed with an error, and count as wrong: %(count)d. Retry them before you "
            "use these figures."
        )
        section.warnings.append(message % {"count": error_count})
    section.warnings += format_warnings(outcomes.data_counts)
    return section


def _iter_control_warnings(outcomes: Outcomes, evaluations: Evaluations) -> Iterator[str]:
    """Yield a warning where a method's accuracy, or its CI's lower bound, is not above a control's."""
    for control in CONTROLS:
        for method in (name for name in outcomes.methods if name not in CONTROLS):
            not_better, within_ci = [], []
            for condition in outcomes.conditions:
                accuracy, control_accuracy = (
                    evaluations[method, condition].accuracy,
                    evaluations[control, condition].accuracy.mean,
                )
                if accuracy.mean is None or control_accuracy is None:
                    continue
                if accuracy.mean <= control_accuracy + 1e-9:
                    not_better.append(outcomes.get_condition_name(condition))
                elif not accuracy.ci or accuracy.ci[0] <= control_accuracy + 1e-9:
                    within_ci.append(outcomes.get_condition_name(condition))
            for message, names in (
                (_("%(method)s does not beat “%(control)s” in accuracy on: %(conditions)s."), not_better),
                (
                    _("%(method)s is ahead of “%(control)s”, but within its own CI, on: %(conditions)s."),
                    within_ci,
                ),
            ):
                if names:
                    yield message % {
                        "method": get_method_name(method),
                        "control": get_method_name(control),
                        "conditions": ", ".join(names),
                    }


def _build_tests_section(outcomes: Outcomes) -> ReportSection:
    first_method, *others = outcomes.methods
    columns = [
        _("Condition"),
        _("Against"),
        _("Pairs"),
        _("Only ours right"),
        _("Only theirs right"),
        _("Gain in true-class probability"),
    ]
    title = _("Tests of %(method)s against the others") % {"method": get_method_name(first_method)}
    section = ReportSection(
        "tests", title, [*columns, _("Statistical test"), "p", _("Holm-adjusted p"), _("Note")]
    )
    comparisons = {
        (condition, method): compare(*prediction_lists)
        for condition in outcomes.conditions
        for method in others
        if all(
            prediction_lists := [
                outcomes.get_labeled_predictions(name, [condition]) for name in (first_method, method)
            ]
        )
    }
    for ((condition, method), result), adjusted in zip(
        comparisons.items(), apply_holm_correction([result.p for result in comparisons.values()]), strict=True
    ):
        test = {"wilcoxon": "Wilcoxon", "mcnemar": "McNemar"}.get(result.test or "")
        section.add_row(
            outcomes.build_url(method, condition),
            *(
                outcomes.get_condition_name(condition),
                get_method_name(method),
                result.pairs,
                result.only_ours,
                result.only_theirs,
            ),
            *(
                result.probability_gain,
                test,
                result.p,
                adjusted,
                result.wilcoxon.reason if result.p is None else "",
            ),
        )
    section.notes.append(_("On the seed-42 runs. Holm's adjustment covers every row of this table."))
    return section


def _build_voting_section(outcomes: Outcomes, evaluations: Evaluations) -> ReportSection:
    section = ReportSection(
        "voting",
        _("Voting across tasks"),
        [
            _("Corpus"),
            _("Method"),
            _("Visits"),
            *_get_summary_headings(_("Accuracy")),
            _("Best single task"),
            _("Note"),
        ],
    )
    for corpus in dict.fromkeys(corpus for corpus, _task in outcomes.conditions):
        conditions, series = [condition for condition in outcomes.conditions if condition[0] == corpus], {}
        for method in outcomes.methods if len(conditions) > 1 else ():
            result, link = (
                _evaluate_predictions(
                    vote(outcomes.get_labeled_predictions(method, conditions)),
                    outcomes.get_unavailable_reason(method, conditions),
                ),
                outcomes.build_url(method, corpus=corpus.pk),
            )
            task_accuracies = [evaluations[method, condition].accuracy for condition in conditions]
            best = (
                None
                if result.accuracy.mean is None
                else max(summary.mean or 0 for summary in task_accuracies)
            )
            section.add_row(
                link,
                corpus.name,
                get_method_name(method),
                result.recordings,
                *_get_summary_cells(result.accuracy),
                best,
                _format_note(result, result.accuracy),
            )
            links = [*(outcomes.build_url(method, condition) for condition in conditions), link]
            series[get_method_name(method)] = [
                _build_bar(summary, url)
                for summary, url in zip([*task_accuracies, result.accuracy], links, strict=True)
            ]
        if series:
            groups = [*map(outcomes.get_condition_name, conditions), _("Vote")]
            section.figures[f"voting-{corpus.pk}"] = figures.bars(groups, series, _("Accuracy"), (0, 1))
    section.notes.append(_("Each task has one vote. A tie goes to the first of AFT, FPD, CTD and PR."))
    return section


def _iter_class_sections(outcomes: Outcomes) -> Iterator[ReportSection]:
    method = outcomes.methods[0]
    if not (predictions := outcomes.get_paper_seed_predictions(method)):
        return
    result, title_values = class_wise(predictions), {"method": get_method_name(method)}
    measures = {"f1": "F1", "sensitivity": _("Sensitivity"), "specificity": _("Specificity")}
    links = {label: outcomes.build_url(method, label=label) for label in result.classes}

    section = ReportSection(
        "classes",
        _("%(method)s by class") % title_values,
        [_("Class"), _("Cases"), *measures.values(), _("Note")],
    )
    for label, metrics in result.by_class.items():
        section.add_row(
            links[label],
            label,
            metrics.support,
            *(getattr(metrics, key) for key in measures),
            metrics.reason or "",
        )
    series = {
        name: [
            figures.Bar(getattr(metrics, key), href=links[label])
            for label, metrics in result.by_class.items()
        ]
        for key, name in measures.items()
    }
    section.figures["classes"] = figures.bars(result.classes, series, "", (0, 1))
    section.notes.append(
        _("The seed-42 run, pooled over corpora. A corpus with several tasks counts by its votes.")
    )
    yield section

    predicted_classes = [*result.classes, _("No answer")]
    section = ReportSection(
        "confusion", _("Confusion matrix of %(method)s") % title_values, [_("True class"), *predicted_classes]
    )
    for label, counts in zip(result.classes, result.confusion, strict=True):
        section.add_row(links[label], label, *counts)
    hrefs = [
        [
            outcomes.build_url(method, label=label, predicted=predicted)
            for predicted in (*result.classes, "none")
        ]
        for label in result.classes
    ]
    titles = {"row_title": _("True class"), "column_title": _("Predicted class")}
    section.figures["confusion"] = figures.matrix(
        result.classes, predicted_classes, result.confusion, hrefs, **titles
    )
    yield section
