from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST

from reviewapp.audit.blocklist import find_restored_participants
from reviewapp.core.web.permissions import SignedInRequest, require_admin
from reviewapp.core.web.shortcuts import get_form_data, report_errors_as_messages, report_errors_on_form
from reviewapp.models import Participant, WithdrawalRecord
from reviewapp.withdrawal.forms import ConsentForm, WithdrawalForm
from reviewapp.withdrawal.messages import (
    describe_erased_data,
    describe_remaining_data,
    get_consent_message,
    get_not_compacted_message,
)
from reviewapp.withdrawal.services import consent, withdrawal


@require_admin
def confirm_withdrawal(request: SignedInRequest, pk: int) -> HttpResponse:
    if _is_unfinished(pk):
        return redirect("withdrawals")
    participant = get_object_or_404(Participant, pk=pk)
    form, done = WithdrawalForm(participant, *get_form_data(request)), None
    if form.is_valid():
        with report_errors_as_messages(request):
            done = withdrawal.withdraw_participant(participant=participant, actor=request.user)
        if done is None:
            return redirect("withdrawals")
    result = done or withdrawal.preview_withdrawal(participant)
    context = {
        "participant": participant,
        "form": form,
        "done": done,
        "erased": describe_erased_data(result),
        "remaining": describe_remaining_data(result),
        "not_compacted": get_not_compacted_message(),
    }
    # No redirect, because a flash message would store the participant's code in the session.
    return render(request, "withdrawal/confirm.html", context)


@require_admin
def list_withdrawals(request: SignedInRequest) -> HttpResponse:
    form = ConsentForm(*get_form_data(request))
    if form.is_valid():
        with report_errors_on_form(form):
            data = form.cleaned_data
            consent.record_consent(corpus_name=data["corpus"], code=data["code"], actor=request.user)
            messages.success(request, get_consent_message())
            return redirect("withdrawals")
    context = {
        "form": form,
        "records": WithdrawalRecord.objects.all(),
        "restored_participants": find_restored_participants(),
    }
    return render(request, "withdrawal/list.html", context)


@require_admin
@require_POST
def resume_withdrawal(request: SignedInRequest, pk: int) -> HttpResponse:
    record = get_object_or_404(WithdrawalRecord.objects.exclude(summary={}), pk=pk)
    with report_errors_as_messages(request):
        result = withdrawal.resume_withdrawal(record=record, actor=request.user)
        messages.success(request, _("The participant has been erased."))
        if not result.compacted:
            messages.error(request, get_not_compacted_message())
        # These two lists contain participants' codes, which must not be stored in the session.
        result.copies, result.namesakes = [], []
        for line in describe_remaining_data(result):
            messages.warning(request, line)
    return redirect("withdrawals")


def _is_unfinished(participant_id: int) -> bool:
    records = WithdrawalRecord.objects.filter(participant_number=participant_id, is_compacted=False)
    return records.exists() and not Participant.objects.filter(pk=participant_id).exists()
