"""Validate an experiment's plan, from a file, a form or an API request, and expand it into methods."""

import tomllib
from collections.abc import Mapping
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from django.utils.translation import gettext as _
from rest_framework import serializers

from modeling.baselines import SslSettings
from modeling.errors import InvalidInputError
from modeling.metrics.predictions import PAPER_SEED
from modeling.nesting import check_nesting_depth
from modeling.settings import INTEGER_MAXIMUMS, INTEGER_MINIMUMS, OBJECTIVES, Settings, validate_new_run
from modeling.text.decoding import decode_text
from reviewapp.models import Experiment, Run
from reviewapp.models.common import MAX_NAME
from reviewapp.models.runs import AUDIO_BACKBONES
from reviewapp.providers.services.prompts import build_few_shot_settings
from reviewapp.training.queries.methods import Method

Preset, Kind = Experiment.Preset, Run.Method
SEEDS = [PAPER_SEED, 0, 1, 2, 3]
BASELINES = ["ssl", "text", "few-shot"]
CONTROLS = ("majority", "silence")
SEPARATE, JOINT = "separate", "joint"


def _create_name_list_field(**options: Any) -> serializers.ListField:
    return serializers.ListField(child=serializers.CharField(), max_length=100, **options)


class PlanSerializer(serializers.Serializer):
    name = serializers.CharField(max_length=MAX_NAME)
    preset = serializers.ChoiceField(Preset.values)
    corpora = _create_name_list_field(
        min_length=1, help_text="Each is NAME or NAME:TASK. Each task is a condition."
    )
    held_out = _create_name_list_field(
        default=list, help_text="Conditions that the joint model is tested on, but does not learn from."
    )
    targets = serializers.CharField(
        default="", allow_blank=True, help_text="The source of the target explanations."
    )
    backbones = serializers.ListField(
        child=serializers.ChoiceField(AUDIO_BACKBONES), min_length=1, default=["compact"]
    )
    baselines = serializers.ListField(child=serializers.ChoiceField(BASELINES), default=BASELINES)
    seeds = serializers.ListField(
        child=serializers.IntegerField(
            min_value=INTEGER_MINIMUMS["seed"], max_value=INTEGER_MAXIMUMS["seed"]
        ),
        max_length=20,
        default=SEEDS,
    )
    keywords = serializers.ChoiceField(["local", "service"], default="local")
    settings = serializers.DictField(default=dict, help_text="Training settings for the language models.")
    ssl = serializers.DictField(default=dict, help_text="Training settings for the SSL model.")
    models = serializers.DictField(
        child=serializers.DictField(child=serializers.CharField(allow_blank=True, max_length=500)),
        default=dict,
        help_text="For each backbone, and for text and ssl: the pretrained model of each role.",
    )


def read_plan(path: Path) -> dict[str, Any]:
    if path.stat().st_size > 2**16:
        raise InvalidInputError(
            _("%(name)s has %(size)d bytes. An experiment's plan cannot be larger than 64 KB.")
            % {"name": path.name, "size": path.stat().st_size}
        )
    try:
        document = tomllib.loads(decode_text(path.read_bytes()))
        check_nesting_depth(document)
        return validate_plan(document)
    except (ValueError, RecursionError) as error:
        raise InvalidInputError(
            _("%(name)s is not a TOML file: %(error)s") % {"name": path.name, "error": error}
        ) from None


def validate_plan(document: Any) -> dict[str, Any]:
    """Return `document` with defaults. An unknown key is rejected, because it may be a misspelt setting."""
    serializer = PlanSerializer(data=document)
    if not serializer.is_valid():
        raise InvalidInputError(
            "\n".join(f"{key}: {_get_first_error(errors)}" for key, errors in serializer.errors.items())
        )
    plan = dict(serializer.validated_data)
    _reject_unknown_keys(document, plan)
    _reject_unknown_keys(plan["models"], [*AUDIO_BACKBONES, "text", "ssl"])
    _reject_unknown_keys(
        plan["settings"], {field.name for field in fields(Settings)} - {"backbone", "models", "seed"}
    )
    _reject_unknown_keys(plan["ssl"], {field.name for field in fields(SslSettings)} - {"models", "seed"})
    validate_new_run(plan["settings"])
    validate_new_run(plan["ssl"])
    if PAPER_SEED not in plan["seeds"] or len(set(plan["seeds"])) < len(plan["seeds"]):
        raise InvalidInputError(
            _("The seeds must differ, and one must be 42: the tests and class-wise figures use that run.")
        )
    if plan["preset"] != Preset.METHODS and len(plan["backbones"]) > 1:
        raise InvalidInputError(_("Only the comparison of methods takes several backbones."))
    if plan["held_out"] and plan["preset"] not in (Preset.JOINT, Preset.VOTING):
        raise InvalidInputError(_("Only joint training can hold tasks out."))
    return plan


def expand_plan_methods(plan: Mapping[str, Any]) -> dict[str, list[Method]]:
    """Return one method per seed for each row name. The controls are deterministic, and run once."""

    def build_dual_head_methods(backbone: str, **overrides: Any) -> list[Method]:
        values = (
            plan["settings"] | overrides | {"backbone": backbone, "models": plan["models"].get(backbone, {})}
        )
        return [Method(Kind.DUAL_HEAD, asdict(Settings(**values, seed=seed))) for seed in plan["seeds"]]

    def build_baseline_methods(name: str) -> list[Method]:
        if name == "text":
            return build_dual_head_methods("text", objective="classification")
        if name == Kind.SSL:
            values = plan["ssl"] | {"models": plan["models"].get("ssl", {})}
            return [Method(name, asdict(SslSettings(**values, seed=seed))) for seed in plan["seeds"]]
        return [Method(name, build_few_shot_settings(seed)) for seed in plan["seeds"]]

    backbone = plan["backbones"][0]
    if plan["preset"] == Preset.METHODS:
        rows = {name: build_dual_head_methods(name) for name in plan["backbones"]} | {
            name: build_baseline_methods(name) for name in plan["baselines"]
        }
    elif plan["preset"] == Preset.ABLATION:
        rows = {objective: build_dual_head_methods(backbone, objective=objective) for objective in OBJECTIVES}
    else:
        rows = dict.fromkeys((JOINT, SEPARATE), build_dual_head_methods(backbone))
    return rows | {name: [Method(name, {"seed": PAPER_SEED})] for name in CONTROLS}


def _reject_unknown_keys(keys: Any, allowed_keys: Any) -> None:
    if unknown := sorted(set(keys) - set(allowed_keys)):
        raise InvalidInputError(
            _("Unknown names: %(unknown)s. The known ones are: %(known)s.")
            % {"unknown": ", ".join(unknown), "known": ", ".join(sorted(allowed_keys))}
        )


def _get_first_error(errors: Any) -> str:
    while not isinstance(errors, str):
        errors = next(iter(errors.values() if isinstance(errors, dict) else errors))
    return errors
