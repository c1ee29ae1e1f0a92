from typing import Any

from django import forms
from django.db.models import Count
from django.utils.translation import gettext_lazy as _

from reviewapp.core.web.widgets import Textarea
from reviewapp.models import Arm, Corpus, Recording, Reference, Source, Split, Study, User
from reviewapp.models.answers import SCORES
from reviewapp.models.common import MAX_NAME
from reviewapp.studies.services.targets import LOWEST_SCORE

MAX_SEED = 2**31 - 1


class RatersField(forms.ModelMultipleChoiceField):
    def clean(self, value: Any) -> Any:
        # Django would pass an ID that overflows the database's integer type.
        if any(len(str(pk)) > 18 for pk in value or ()):
            raise forms.ValidationError(self.error_messages["invalid_list"], "invalid_list")
        return super().clean(value)


def build_raters_field(label: Any) -> RatersField:
    return RatersField(User.objects.filter_active_raters(), label=label, widget=forms.CheckboxSelectMultiple)


class SplitsField(forms.MultipleChoiceField):
    """A choice among the splits of all corpora. The cleaned value is a list of (corpus, split) pairs."""

    widget = forms.CheckboxSelectMultiple

    def load_choices(self) -> None:
        rows = Recording.objects.values_list("corpus", "corpus__name", "visit__participant__split")
        self.choices = [
            (f"{pk}:{split}", f"{name} · {Split(split).label} ({count})")
            for pk, name, split, count in rows.annotate(count=Count("pk")).order_by(
                "corpus__name", "visit__participant__split"
            )
        ]

    def clean(self, value: Any) -> list[tuple[Corpus, str]]:
        pairs = (choice.split(":") for choice in super().clean(value))
        return [(Corpus.objects.get(pk=pk), split) for pk, split in pairs]


class StudyForm(forms.Form):
    name = forms.CharField(label=_("Study name"), max_length=MAX_NAME, help_text=_("Raters see this name."))
    splits = SplitsField(label=_("Recordings to review"))
    skip_incomplete = forms.BooleanField(
        label=_("Leave out recordings that lack an explanation from a chosen source"), required=False
    )
    raters = build_raters_field(_("Raters"))
    blinded = forms.TypedChoiceField(
        label=_("Protocol"),
        choices=[
            ("", _("The paper's: sources are named, and shown together in a fixed order")),
            ("yes", _("Blinded: sources are unnamed, and shown one at a time in a balanced order")),
        ],
        coerce=bool,
        empty_value=None,
        required=False,
        initial="",
        widget=forms.RadioSelect,
        help_text=_("If blinded, a source that saw the true label comes after the others have been scored."),
    )
    overlap = forms.IntegerField(
        label=_("Overlap, in percent of the cases"),
        initial=0,
        min_value=0,
        max_value=100,
        required=False,
        help_text=_("These cases go to several raters. Without any, agreement cannot be measured."),
    )
    raters_per_shared_case = forms.IntegerField(
        label=_("Raters per shared case"), initial=2, min_value=2, max_value=100, required=False
    )
    quote_links = forms.BooleanField(
        label=_("Link quotes to the transcript"),
        required=False,
        help_text=_("It saves hunting through the audio, but can sway a score. The paper had no such aid."),
    )
    seed = forms.IntegerField(
        label=_("Random seed"),
        initial=42,
        min_value=0,
        max_value=MAX_SEED,
        help_text=_("Cases are assigned evenly by task. The same seed gives the same assignments."),
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["splits"].load_choices()  # type: ignore[attr-defined]
        self.sources = list(Source.objects.annotate_counts())
        for position, source in enumerate(self.sources, 1):
            self.fields[f"position-{source.pk}"] = forms.IntegerField(
                min_value=1, required=False, initial=position if position <= 2 else None
            )
            self.fields[f"revisable-{source.pk}"] = forms.BooleanField(required=False, initial=position == 1)

    @property
    def source_rows(self) -> list[tuple[Source, forms.BoundField, forms.BoundField]]:
        return [
            (source, self[f"position-{source.pk}"], self[f"revisable-{source.pk}"]) for source in self.sources
        ]

    def clean(self) -> dict[str, Any]:
        data, arms_by_position = self.cleaned_data, {}
        for source in self.sources:
            position, revisable = data.pop(f"position-{source.pk}", None), data.pop(f"revisable-{source.pk}")
            if position in arms_by_position:
                raise forms.ValidationError(_("Two sources have the same position on the page."))
            if position:
                arms_by_position[position] = (source, revisable)
        values = {name: value for name, value in data.items() if value is not None}
        return values | {"arms": [arms_by_position[position] for position in sorted(arms_by_position)]}


class CriterionForm(forms.Form):
    name = forms.CharField(label=_("Name"), max_length=MAX_NAME)
    key = forms.SlugField(label=_("Column name in exports"), max_length=50)
    rubric = forms.CharField(
        label=_("Rubric"),
        max_length=3000,
        widget=Textarea(6),
        help_text=_("Six lines: the question, then the words for scores 1 to 5."),
    )
    name_en = forms.CharField(label=_("Name in English"), max_length=MAX_NAME, required=False)
    rubric_en = forms.CharField(
        label=_("Rubric in English"), max_length=3000, required=False, widget=Textarea(6)
    )


CriterionFormSet = forms.formset_factory(
    CriterionForm, extra=3, can_delete=True, can_delete_extra=False, max_num=20
)


class MoveForm(forms.Form):
    from_rater = forms.ModelChoiceField(User.objects.filter(role=User.Role.RATER), label=_("From"))
    raters = build_raters_field(_("To"))


class PracticeForm(forms.Form):
    take_out_of_study = forms.BooleanField(
        label=_("Take all of this participant's cases out of the study, and reassign the rest"),
        required=False,
    )

    def __init__(self, study: Study, recording: Recording, *args: Any) -> None:
        super().__init__(*args)
        self.arms, self.criteria = list(study.arms.select_related("source")), list(study.criteria.all())
        self.explanations = {row.source_id: row for row in recording.explanations.all()}
        self.references = Reference.objects.filter(case__study=study, case__recording=recording)
        references = {(row.arm_id, row.criterion_id): row for row in self.references}
        self.field_suffixes = {
            (arm, criterion): f"{arm.position}-{criterion.key}"
            for arm in self.arms
            for criterion in self.criteria
        }
        for (arm, criterion), name in self.field_suffixes.items():
            reference = references.get((arm.pk, criterion.pk), Reference())
            levels = [
                (score, f"{score} {words}") for score, words in zip(SCORES, criterion.levels, strict=True)
            ]
            self.fields[f"score-{name}"] = forms.TypedChoiceField(
                label=str(criterion), choices=[("", "—"), *levels], coerce=int, initial=reference.score
            )
            self.fields[f"feedback-{name}"] = forms.CharField(
                label=_("Feedback"),
                max_length=2000,
                required=False,
                widget=Textarea(2),
                initial=reference.feedback,
            )

    @property
    def panels(self) -> list[tuple[Any, ...]]:
        return [
            (
                arm.source,
                self.explanations[arm.source_id],
                [
                    self[f"{part}-{self.field_suffixes[arm, criterion]}"]
                    for criterion in self.criteria
                    for part in ("score", "feedback")
                ],
            )
            for arm in self.arms
        ]

    def load_stored_values(self) -> dict[str, str]:
        rows = self.references.select_related("arm__source", "criterion").order_by("arm", "criterion")
        return {f"{row.arm} · {row.criterion}": f"{row.score} {row.feedback}" for row in rows}

    def get_arguments(self) -> dict[str, Any]:
        data = self.cleaned_data
        references = {
            key: (data[f"score-{name}"], data[f"feedback-{name}"])
            for key, name in self.field_suffixes.items()
        }
        return {"references": references, "take_out_of_study": data["take_out_of_study"]}


class TargetsForm(forms.Form):
    arm = forms.ModelChoiceField(Arm.objects.none(), label=_("Source that was revised"), empty_label=None)
    lowest_score = forms.FloatField(
        label=_("Lowest score to learn from"),
        initial=LOWEST_SCORE,
        min_value=SCORES[0],
        max_value=SCORES[-1],
        help_text=_("An explanation is left out if its mean over raters is below this on any criterion."),
    )
    keep_revised = forms.BooleanField(
        label=_("Keep a low-scored explanation if a rater has revised it"), required=False
    )
    name = forms.CharField(label=_("Name of the new source"), max_length=MAX_NAME, required=False)

    def __init__(self, study: Study, *args: Any) -> None:
        super().__init__(*args)
        self.arms = study.arms.filter(revisable=True).select_related("source")
        self.fields["arm"].queryset = self.arms  # type: ignore[attr-defined]
