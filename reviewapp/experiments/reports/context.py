"""The corpora behind an experiment, and what clinicians made of its explanations: Figures 2 and 6b to 6d."""

from collections.abc import Sequence

from django.db.models import QuerySet
from django.urls import reverse
from django.utils.translation import gettext as _

from modeling import figures
from modeling.labels import CLASSES
from reviewapp.corpora.queries.composition import DescriptiveStatistics, compute_class_profiles
from reviewapp.experiments.reports.section import ReportSection, build_sd_bar, get_mean_sd_headings
from reviewapp.models import Corpus, Experiment, Study
from reviewapp.models.corpora import MEASURES, SEXES
from reviewapp.studies.results.queries.summaries import StudyResults


def build_composition_section(corpora: Sequence[Corpus]) -> ReportSection:
    found = {
        (corpus, each.label): each
        for corpus in corpora
        for each in compute_class_profiles(corpus)
        if each.label
    }
    measures = {
        key: str(name)
        for key, name in MEASURES.items()
        if any(each.measures[key].n for each in found.values())
    }
    columns = [
        _("Corpus"),
        _("Class"),
        _("Visits"),
        _("Female"),
        _("Male"),
        *(name for each in measures.values() for name in get_mean_sd_headings(each)),
    ]
    exhibit = ReportSection("composition", _("The corpora"), columns)

    def link(corpus: Corpus, label: str) -> str:
        return f"{corpus.get_absolute_url()}?label={label}"

    def spread(corpus: Corpus, label: str, key: str) -> tuple[float | None, float | None]:
        each = (
            found[corpus, label].measures[key]
            if (corpus, label) in found
            else DescriptiveStatistics(0, None, None)
        )
        return each.mean, each.sd

    for (corpus, label), each in found.items():
        spreads = [value for key in measures for value in spread(corpus, label, key)]
        exhibit.add_row(
            link(corpus, label), corpus.name, label, each.visits, each.sexes["F"], each.sexes["M"], *spreads
        )
    names = [corpus.name for corpus in corpora]
    counts = {
        label: [
            figures.Bar(found[each, label].visits if (each, label) in found else 0, href=link(each, label))
            for each in corpora
        ]
        for label in CLASSES
    }
    exhibit.figures["composition"] = figures.stacked_bars(names, counts, _("Visits"))
    if any(each.sexes["F"] + each.sexes["M"] for each in found.values()):
        sexes = {
            str(name): [figures.Bar(each.sexes[sex], href=link(*key)) for key, each in found.items()]
            for sex, name in SEXES.items()
        }
        exhibit.figures["sex"] = figures.stacked_bars(
            [f"{corpus} {label}" for corpus, label in found], sexes, _("Visits")
        )
    for key, name in measures.items():
        series = {
            label: [build_sd_bar(*spread(each, label, key), link(each, label)) for each in corpora]
            for label in CLASSES
        }
        exhibit.figures[key] = figures.bars(names, series, name, decimals=1)
    exhibit.notes.append(
        _("All splits together. Error bars are one SD. A dash means that too few values were recorded.")
    )
    return exhibit


def get_experiment_studies(experiment: Experiment) -> QuerySet[Study]:
    """Those that review a source written by one of the experiment's runs."""
    return Study.objects.filter(arms__source__run__cells__experiment=experiment).distinct()


def build_ratings_section(results: StudyResults) -> ReportSection:
    study = results.study
    link = reverse("results", args=[study.pk])
    criteria = {each.key: str(each) for each in results.criteria}
    groups = {None: _("Overall"), True: _("Correct"), False: _("Misclassified")}
    columns = [
        _("Source"),
        _("Criterion"),
        _("Group"),
        _("Cases"),
        _("Mean"),
        _("SD"),
        _("CI from"),
        _("CI to"),
    ]
    exhibit = ReportSection(
        f"ratings-{study.pk}", _("Clinicians' ratings in %(study)s") % {"study": study}, columns
    )
    series: dict[str, list[figures.Bar]] = {}
    for each in [*results.scores(), *(row for row in results.scores("correct") if row.group is not None)]:
        summary, group = each.summary, groups[each.group]  # type: ignore[index]
        exhibit.add_row(
            link,
            each.source,
            criteria[each.criterion],
            group,
            summary.n,
            summary.mean,
            summary.sd,
            *(summary.ci or (None, None)),
        )
        series.setdefault(f"{each.source} · {group}", []).append(figures.Bar(summary.mean, summary.ci, link))
    for revised in results.revisions():
        for key, name in (
            ("bertscore_f1", "BERTScore F1"),
            ("hit_rate", f"{_('Hit rate')} ({', '.join(revised.extractors)})"),
        ):
            if (whole := revised.all_cases[key]) and whole.n:
                exhibit.add_row(
                    link,
                    revised.source,
                    name,
                    _("Original against revision"),
                    whole.n,
                    whole.mean,
                    whole.sd,
                    *(whole.ci or (None, None)),
                )
    if series and results.intervals:
        exhibit.figures[exhibit.key] = figures.bars(
            list(criteria.values()), dict(sorted(series.items())), _("Mean"), (1, 5)
        )
    exhibit.notes.append(_("Error bars are 95 per cent intervals from resampling participants."))
    if seen := results.count("trained_on"):
        message = _(
            "Rated explanations of participants that their model was trained on: %(trained_on)s. They "
            "flatter that model."
        )
        exhibit.warnings.append(message % {"trained_on": seen})
    return exhibit
