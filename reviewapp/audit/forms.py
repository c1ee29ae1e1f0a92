from datetime import datetime, time

from django import forms
from django.db.models import QuerySet
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from reviewapp.audit.actions import ACTIONS, KINDS
from reviewapp.audit.queries import build_participant_filter
from reviewapp.models import AuditEvent, User


class DayField(forms.DateField):
    widget = forms.DateInput({"type": "date"})

    def validate(self, value: datetime | None) -> None:
        # Converting the extreme dates to UTC would overflow.
        if value and not 2000 <= value.year < 3000:
            raise forms.ValidationError(self.error_messages["invalid"])


class AuditFilterForm(forms.Form):
    account = forms.ModelChoiceField(
        User.objects.all(), label=_("Account"), empty_label=_("All"), to_field_name="username", required=False
    )
    kind = forms.ChoiceField(label=_("Action"), choices=[("", _("All")), *KINDS.items()], required=False)
    participant = forms.CharField(label=_("Participant code"), required=False)
    first = DayField(label=_("First day"), required=False)
    last = DayField(label=_("Last day"), required=False)

    def filter_events(self) -> QuerySet[AuditEvent]:
        if not self.is_valid():
            return AuditEvent.objects.none().order_by("pk")
        filters, events = self.cleaned_data, AuditEvent.objects.order_by("-pk")
        if user := filters["account"]:
            # A failed sign-in has no actor.
            events = events.filter(actor=user.username) | events.filter(subject=f"user:{user.pk}")
        if filters["kind"]:
            events = events.filter(action__in=ACTIONS[filters["kind"]])
        if filters["participant"]:
            events = events.filter(build_participant_filter(filters["participant"]))
        for name, lookup, time_of_day in (("first", "at__gte", time.min), ("last", "at__lte", time.max)):
            if filters[name]:
                events = events.filter(
                    **{lookup: timezone.make_aware(datetime.combine(filters[name], time_of_day))}
                )
        return events
