"""Prompt templates, the validation of an admin's overrides, and prompt rendering."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from modeling.errors import InvalidInputError
from modeling.llm.errors import RequestError
from modeling.messages import _
from modeling.normalization import choose_language
from modeling.records import Sample

LANGUAGES = ("zh", "en")
TASKS = ("AFT", "CTD", "FPD", "PR")
# The required placeholders of each template, by file stem.
_PLACEHOLDERS_BY_STEM: dict[str, tuple[str, ...]] = {
    "analysis": ("definition", "signs", "task", "label"),
    "distillation": ("task", "analysis", "examples", "label"),
    "definition_three": (),
    "definition_two": (),
    "signs": (),
    **{f"task_{task}": () for task in TASKS},
    "task_custom": ("instruction",),
    "task_mixed": (),
    "example_HC": (),
    "example_MCI": (),
    "example_AD": (),
    "few_shot": ("definition", "signs", "task", "examples", "recording", "classes"),
    "keywords": ("text",),
    "category": ("classes", "text"),
}
PLACEHOLDERS_BY_NAME = {
    f"{language}.{stem}": placeholders
    for language in LANGUAGES
    for stem, placeholders in _PLACEHOLDERS_BY_STEM.items()
}
CATEGORY_NAMES = {
    "zh": {"HC": "认知正常（HC）", "MCI": "轻度认知障碍（MCI）", "AD": "痴呆水平损害（AD）"},
    "en": {
        "HC": "cognitively normal (HC)",
        "MCI": "mild cognitive impairment (MCI)",
        "AD": "dementia-level impairment (AD)",
    },
}
# The text before and after each example recording in a few-shot prompt.
_EXAMPLE_AFFIXES = {"zh": ("\n示例录音：", "类别：{}\n"), "en": ("\nExample recording:", "Category: {}\n")}
_PLACEHOLDER = re.compile(r"\{(\w+)\}")

PromptParts = Sequence[str | Sample]


@dataclass(frozen=True)
class Prompt:
    # Text parts, and a Sample at the position of each recording.
    parts: tuple[str | Sample, ...]
    # A hash of the templates used to render the prompt.
    version: str

    @property
    def text(self) -> str:
        """The prompt with a marker for each recording. It is part of the response cache key."""
        return "\n".join(part if isinstance(part, str) else "[♪]" for part in self.parts)


@cache
def load_default_template(name: str) -> str:
    """Return the packaged text of the template `name`, such as "zh.analysis"."""
    _validate_name(name)
    language, stem = name.split(".")
    return (files(__name__) / language / f"{stem}.txt").read_text(encoding="utf-8").strip()


def validate_template(name: str, text: str) -> None:
    """Raise InvalidInputError unless `text` is non-blank and has exactly the placeholders of `name`."""
    _validate_name(name)
    if not text.strip():
        raise InvalidInputError(_("A prompt cannot be empty."))
    actual, expected = set(_PLACEHOLDER.findall(text)), set(PLACEHOLDERS_BY_NAME[name])
    for message, placeholders in (
        (_("This prompt has unknown placeholders: %(names)s"), actual - expected),
        (_("This prompt lacks the placeholders %(names)s"), expected - actual),
    ):
        if placeholders:
            raise InvalidInputError(
                message % {"names": " ".join(f"{{{key}}}" for key in sorted(placeholders))}
            )


def detect_language(text: str) -> str:
    """Return "zh" if Chinese characters outnumber English words, or else "en", despite short quotations."""
    character_count = sum(map(len, re.findall(r"[\u4e00-\u9fff]+", text)))
    return "zh" if character_count > len(re.findall(r"[A-Za-z]+", text)) else "en"


class PromptBuilder:
    """Builds each kind of prompt from the default templates and `overrides`."""

    def __init__(self, overrides: Mapping[str, str] | None = None) -> None:
        self.templates = {name: load_default_template(name) for name in PLACEHOLDERS_BY_NAME}
        for name, text in (overrides or {}).items():
            validate_template(name, text)
            # Browsers submit CRLF line endings, which must not change the version.
            self.templates[name] = text.replace("\r\n", "\n").strip()

    @property
    def version(self) -> str:
        """A hash of all templates. `Prompt.version` covers only those that the prompt uses."""
        return _hash_templates(self.templates)

    def build_analysis_prompt(self, sample: Sample) -> Prompt:
        renderer = _PromptRenderer(self.templates, choose_language(sample.language))
        values = {**renderer.render_background(sample), "label": [renderer.get_category_name(sample)]}
        return renderer.build_prompt([*renderer.render_template("analysis", **values), sample])

    def build_distillation_prompt(self, sample: Sample, analysis: str) -> Prompt:
        renderer = _PromptRenderer(self.templates, choose_language(sample.language))
        values: dict[str, PromptParts] = {
            "examples": ["\n\n".join(renderer.use_template(f"example_{label}") for label in sample.classes)],
            "analysis": [analysis],
            "label": [renderer.get_category_name(sample)],
            "task": renderer.render_task(sample),
        }
        return renderer.build_prompt(renderer.render_template("distillation", **values))

    def build_few_shot_prompt(self, examples: Sequence[Sample], sample: Sample) -> Prompt:
        renderer = _PromptRenderer(self.templates, choose_language(sample.language))
        prefix, suffix = _EXAMPLE_AFFIXES[renderer.language]
        values: dict[str, PromptParts] = {
            **renderer.render_background(sample),
            "examples": [
                part for example in examples for part in (prefix, example, suffix.format(example.label))
            ],
            "recording": [sample],
            "classes": [" / ".join(sample.classes)],
        }
        return renderer.build_prompt(renderer.render_template("few_shot", **values))

    def build_keywords_prompt(self, text: str) -> Prompt:
        renderer = _PromptRenderer(self.templates, detect_language(text))
        return renderer.build_prompt(renderer.render_template("keywords", text=[text]))

    def build_category_prompt(self, text: str, classes: Sequence[str]) -> Prompt:
        renderer = _PromptRenderer(self.templates, detect_language(text))
        class_names = " / ".join(CATEGORY_NAMES[renderer.language][label] for label in classes)
        return renderer.build_prompt(renderer.render_template("category", text=[text], classes=[class_names]))


class _PromptRenderer:
    """Renders one prompt in one language, and records the templates that determine its version."""

    def __init__(self, templates: Mapping[str, str], language: str) -> None:
        self.templates, self.language = templates, language
        self.used_templates: dict[str, str] = {}

    def use_template(self, stem: str) -> str:
        name = f"{self.language}.{stem}"
        return self.used_templates.setdefault(name, self.templates[name])

    def render_template(self, stem: str, **values: PromptParts) -> PromptParts:
        """Substitute `values` in one pass, so that braces inside a value stay literal."""
        # Literal text is at even indices, and placeholder names are at odd indices.
        tokens = _PLACEHOLDER.split(self.use_template(stem))
        return [
            part for index, token in enumerate(tokens) for part in (values[token] if index % 2 else [token])
        ]

    def render_background(self, sample: Sample) -> dict[str, PromptParts]:
        return {
            "definition": self.render_template(
                "definition_three" if "MCI" in sample.classes else "definition_two"
            ),
            "signs": self.render_template("signs"),
            "task": self.render_task(sample),
        }

    def render_task(self, sample: Sample) -> PromptParts:
        if instruction := (sample.instruction or "").strip():
            return self.render_template("task_custom", instruction=[instruction])
        return self.render_template(f"task_{sample.task}" if sample.task in TASKS else "task_mixed")

    def get_category_name(self, sample: Sample) -> str:
        if sample.label is None or sample.label not in sample.classes:
            raise RequestError(_("The teacher needs the recording's true category."))
        return CATEGORY_NAMES[self.language][sample.label]

    def build_prompt(self, parts: PromptParts) -> Prompt:
        """Drop empty text parts and merge adjacent ones."""
        merged_parts: list[str | Sample] = []
        for part in filter(None, parts):
            if isinstance(part, str) and merged_parts and isinstance(merged_parts[-1], str):
                merged_parts[-1] += part
            else:
                merged_parts.append(part)
        return Prompt(tuple(merged_parts), _hash_templates(self.used_templates))


def _validate_name(name: str) -> None:
    if name not in PLACEHOLDERS_BY_NAME:
        raise InvalidInputError(_("There is no prompt named “%(name)s”.") % {"name": name})


def _hash_templates(templates: Mapping[str, str]) -> str:
    return hashlib.sha256(json.dumps(templates, sort_keys=True).encode()).hexdigest()[:12]
