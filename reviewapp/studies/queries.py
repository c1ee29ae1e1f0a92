"""Check which sources a blinded study conceals. The study's page and its methods paragraph list the gaps."""

from collections import Counter
from dataclasses import dataclass

from django.db.models import Q
from django.utils.translation import gettext as _

from modeling.text import stated_category
from reviewapp.models import Arm, Assignment, Explanation, Reference, Study
from reviewapp.studies.review.steps import get_held_back_arms

CATEGORY_SAMPLE_SIZE = 50


@dataclass(frozen=True)
class BlindingSafeguards:
    concealed: list[Arm]  # indistinguishable from at least one other arm
    identifiable: list[Arm]  # by their position, their edit box or the absence of a category
    named: list[Arm]  # in the study's name, an explanation or a practice case's feedback
    held_back: list[Arm]
    saw_label: list[Arm]
    repeated_count: int  # assignments whose rater also has that participant in another opened study

    @classmethod
    def load_for_study(cls, study: Study) -> BlindingSafeguards:
        arms = list(study.arms.select_related("source"))
        named = [arm for arm in arms if _is_named(arm.source.name, study)]
        layouts = {
            arm: (arm.source.saw_label, arm.revisable, _has_category(arm)) for arm in arms if arm not in named
        }
        layout_counts = Counter(layouts.values())
        pairs = Assignment.objects.order_by().values_list("rater", "case__recording__visit__participant")
        other_pairs = set(pairs.exclude(case__study__state=Study.State.DRAFT).exclude(case__study=study))
        study_pairs = pairs.filter(case__study=study, moved=False, case__practice=False)
        return cls(
            concealed=[arm for arm, layout in layouts.items() if layout_counts[layout] > 1],
            identifiable=[arm for arm, layout in layouts.items() if layout_counts[layout] == 1],
            named=named,
            held_back=get_held_back_arms(arms),
            saw_label=[arm for arm in arms if arm.source.saw_label],
            repeated_count=sum(pair in other_pairs for pair in study_pairs),
        )

    def describe_gaps(self) -> list[str]:
        gaps = []
        if self.identifiable:
            text = _(
                "Raters cannot be considered blind to these sources, which could be told by their place "
                "in the order or their layout (edit box, stated category): %(names)s."
            )
            gaps.append(text % {"names": join_source_names(self.identifiable)})
        if self.named:
            text = _(
                "Raters cannot be considered blind to these sources, which were named in the text: %(names)s."
            )
            gaps.append(text % {"names": join_source_names(self.named)})
        if self.saw_label and not self.held_back:
            gaps.append(
                _(
                    "Every source had seen the true label, or was not known not to have, so raters cannot "
                    "be considered blind to the label."
                )
            )
        if self.repeated_count:
            text = _(
                "In %(count)d assignments the rater was also assigned that participant in another study, "
                "which may have disclosed a source or the label."
            )
            gaps.append(text % {"count": self.repeated_count})
        return gaps


def join_localized(items: list) -> str:
    # Translators: what goes between the items of a list.
    return _(", ").join(map(str, items))


def join_source_names(arms: list[Arm]) -> str:
    return join_localized([arm.source.name for arm in arms])


def _is_named(name: str, study: Study) -> bool:
    in_study = Q(recording__cases__study=study, source__arms__study=study)
    return (
        name.casefold() in study.name.casefold()
        or Explanation.objects.filter(in_study, text__icontains=name).exists()
        or Reference.objects.filter(case__study=study, feedback__icontains=name).exists()
    )


def _has_category(arm: Arm) -> bool:
    """Return whether the source has a stored prediction, or states a category in a sample of its texts."""
    explanations = Explanation.objects.filter(recording__cases__study=arm.study_id, source=arm.source_id)
    texts = explanations.values_list("text", flat=True)[:CATEGORY_SAMPLE_SIZE]
    return explanations.exclude(prediction="").exists() or any(map(stated_category, texts))
