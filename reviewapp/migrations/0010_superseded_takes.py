"""Add superseded takes and explicit visit states, and mark the existing ones."""

from typing import Any

from django.apps.registry import Apps
from django.db import migrations, models
from django.utils import timezone


def set_states(apps: Apps, schema_editor: Any) -> None:
    registrations = apps.get_model("reviewapp", "Registration").objects
    registrations.filter(expires_at__lte=timezone.now()).update(link_closed=True)
    # A replaced take was kept if a screening used it. One that research results use stays in its corpus.
    takes = apps.get_model("reviewapp", "Recording").objects.filter(
        visit__registration__isnull=False, imported_path=""
    )
    later_takes = takes.filter(
        visit=models.OuterRef("visit"), task=models.OuterRef("task"), pk__gt=models.OuterRef("pk")
    )
    takes.filter(
        models.Exists(later_takes), cases=None, uses=None, predictions=None, explanations=None
    ).update(superseded=True)


class Migration(migrations.Migration):
    dependencies = [
        ("reviewapp", "0009_redecode_job_kind"),
    ]

    operations = [
        migrations.AddField(
            model_name="recording",
            name="sequence",
            field=models.PositiveBigIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="recording",
            name="superseded",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="registration",
            name="finished",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="registration",
            name="last_sequence",
            field=models.PositiveBigIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="registration",
            name="link_closed",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="registration",
            name="rejections",
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name="screening",
            name="test_metrics",
            field=models.JSONField(null=True),
        ),
        migrations.RunPython(set_states, migrations.RunPython.noop),
    ]
