"""Prompt templates, with the overrides that admins have stored."""

from django.db import transaction

from modeling.llm import prompts
from reviewapp.audit.services import record_event
from reviewapp.models import PromptOverride, User
from reviewapp.providers.services.configuration import require_service


def load_prompts() -> prompts.PromptBuilder:
    return prompts.PromptBuilder(dict(PromptOverride.objects.values_list("name", "text")))


@transaction.atomic
def set_prompt(*, name: str, text: str, actor: User) -> None:
    """Store `text` as the override of template `name`, or delete the override if `text` is the default."""
    prompts.validate_template(name, text)
    override, _created = PromptOverride.objects.update_or_create(name=name, defaults={"text": text})
    record_event(actor, "prompt.changed", override, name)
    if text.strip() == prompts.load_default_template(name):
        override.delete()


def build_few_shot_settings(seed: int) -> dict:
    """Return `Run.settings` for a few-shot run with the current service and prompts."""
    service = require_service("audio")
    return {"seed": seed, "host": service.host, "model": service.model, "prompts": load_prompts().version}
