"""Compute the hit rate and BERTScore of a study's unscored revisions."""

from functools import partial
from typing import Any

from django.utils.translation import gettext as _

from modeling.errors import UserFacingError
from reviewapp.jobs.runner import JobFailedError, ProgressReporter
from reviewapp.models import Job
from reviewapp.studies.results.services import (
    ScoringArguments,
    get_current_revisions,
    store_bertscore,
    store_hit_rates,
)
from reviewapp.training.handlers.bertscore import compute_stored_bertscores


def run_scoring(job: Job, arguments: ScoringArguments, progress: ProgressReporter) -> dict[str, Any]:
    # The metrics are independent: the keyword service may be down, or the BERTScore model missing.
    try:
        errors: list[Any] = store_hit_rates(
            study=arguments.study, progress=partial(progress, _("Extracting keywords"))
        )
    except UserFacingError as error:
        errors = [error]
    revisions = list(get_current_revisions(arguments.study).filter(score__f1=None))
    pairs = [(revision.explanation.text, revision.text) for revision in revisions]
    for revision, bertscore in zip(revisions, compute_stored_bertscores(pairs, progress), strict=True):
        store_bertscore(revision=revision, **bertscore)
    if errors:
        raise JobFailedError(_("Some keywords could not be extracted: %(reason)s") % {"reason": errors[0]})
    return {"done": len(revisions)}
