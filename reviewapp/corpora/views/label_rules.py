from collections import Counter
from dataclasses import astuple

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.translation import gettext as _

from reviewapp.core.web.edit_version import EditVersion
from reviewapp.core.web.permissions import SignedInRequest, require_admin
from reviewapp.core.web.shortcuts import get_form_data, report_errors_on_form
from reviewapp.corpora.forms.label_rules import COLUMNS, LabelRuleForm
from reviewapp.corpora.services import labels
from reviewapp.models import Corpus

MAX_LISTED_CHANGES = 1000


@require_admin
def edit_label_rule(request: SignedInRequest, pk: int) -> HttpResponse:
    """A POST shows a preview. It applies the rule only if it has the preview's `confirmation`."""
    corpus = get_object_or_404(Corpus, pk=pk)
    form = LabelRuleForm(get_form_data(request)[0], corpus)
    version = EditVersion(form, lambda: _load_rule_values(pk))
    context = {"corpus": corpus, "form": form, "columns": COLUMNS.values()}
    if form.is_valid():
        rule = form.build_rule()
        with report_errors_on_form(form):
            plan = labels.plan_label_rule(corpus, rule)
            context |= {
                "plan": plan,
                "transitions": sorted(
                    Counter((change.before, change.after) for change in plan.changes).items()
                ),
                "listed_changes": plan.changes[:MAX_LISTED_CHANGES],
            }
            if confirmation := request.POST.get("confirmation"):
                with version.check_unchanged():
                    labels.set_label_rule(
                        corpus=corpus, rule=rule, confirmation=confirmation, actor=request.user
                    )
                message = _("The label rule is saved. Labels changed: %(count)d.")
                messages.success(request, message % {"count": len(plan.changes)})
                return redirect(corpus)
    return render(request, "corpora/label_rule.html", context)


def _load_rule_values(corpus_id: int) -> dict[str, object]:
    corpus = Corpus.objects.get(pk=corpus_id)
    rows = (" / ".join(map(str, astuple(row))) for row in corpus.label_rule.thresholds)
    return {
        _("The label is"): corpus.label_source,
        _("Variable with the years of education"): corpus.education_variable,
        _("Score thresholds"): "; ".join(rows),
    }
