"""The few-shot baseline: a service classifies a recording, given two labelled examples per class."""

from __future__ import annotations

import random
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from modeling.errors import InvalidStateError
from modeling.labels import CLASSES
from modeling.llm.errors import RequestError
from modeling.llm.prompts import PromptBuilder
from modeling.llm.response import LLMResponse
from modeling.llm.text_extraction import parse_category
from modeling.messages import _
from modeling.records import Sample

if TYPE_CHECKING:  # importing openai would slow the startup of the web process and of every command
    from modeling.llm.client import Client


def draw_examples(train: Sequence[Sample], seed: int) -> list[Sample]:
    """Draw two recordings per class, from different participants if possible. Input order has no effect."""
    rng = random.Random(seed)
    classes = {label for sample in train for label in sample.classes} or CLASSES
    examples = []
    for label in sorted(classes):
        candidates = sorted(
            (sample for sample in train if sample.label == label), key=lambda sample: sample.id
        )
        if len(candidates) < 2:
            raise InvalidStateError(
                _("Few-shot classification requires 2 training recordings of %(label)s, but found %(count)d.")
                % {"label": label, "count": len(candidates)}
            )
        first = candidates.pop(rng.randrange(len(candidates)))
        from_other_participants = [sample for sample in candidates if sample.participant != first.participant]
        examples += [first, rng.choice(from_other_participants or candidates)]
    # Shuffling counters a model's bias towards the class of the last example.
    rng.shuffle(examples)
    return examples


def classify_sample(
    client: Client,
    examples: Sequence[Sample],
    sample: Sample,
    prompts: PromptBuilder,
    *,
    allowed_hosts: Collection[str],
) -> tuple[str | None, LLMResponse]:
    """Return the predicted label, or None if the response states no single class, and the response.

    `allowed_hosts` must be valid for the corpora of `examples` as well as for that of `sample`.
    """
    relevant_examples = [example for example in examples if example.label in sample.classes]
    if any(example.participant == sample.participant for example in relevant_examples):
        raise RequestError(_("This participant is among the examples, which would leak the label."))
    response = client.send_prompt(
        prompts.build_few_shot_prompt(relevant_examples, sample), allowed_hosts=allowed_hosts
    )
    return parse_category(response.text, sample.classes), response
