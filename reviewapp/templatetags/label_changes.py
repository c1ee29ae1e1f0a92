"""A tag for admin pages only, because it shows true labels."""

from datetime import datetime
from typing import Any

from django import template
from django.db.models import QuerySet

from reviewapp.models import LabelChange, Recording

register = template.Library()


@register.inclusion_tag("corpora/changed_labels.html")
def render_label_changes(recordings: QuerySet[Recording], since: datetime | None) -> dict[str, Any]:
    """List the label changes of `recordings` after `since`. List none if `since` is None."""
    changes = LabelChange.objects.filter_affecting(recordings, since) if since else LabelChange.objects.none()
    return {"changes": changes.select_related("visit__participant__corpus")}
