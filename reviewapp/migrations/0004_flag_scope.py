"""Give each stored flag the scope that leaves every figure unchanged.

A flag without a scope excluded its step and the later steps. On step 1 that is the whole recording.
"""

from typing import Any

import django.db.models.deletion
from django.db import migrations, models


def set_flag_scopes(apps: Any, schema_editor: Any) -> None:
    flags = apps.get_model("reviewapp", "Submission").objects.exclude(flag="")
    flags.filter(step=1).update(flag_scope="recording")
    flags.filter(step__gt=1).update(flag_scope="remaining")
    for draft in list(apps.get_model("reviewapp", "Draft").objects.filter(fields__has_key="flagged")):
        if draft.fields["flagged"]:
            draft.fields["flag_scope"] = "recording" if draft.step == 1 else "remaining"
            draft.save(update_fields=["fields"])
    # PostgreSQL cannot alter a table that has deferred constraint checks pending.
    schema_editor.connection.check_constraints()


class Migration(migrations.Migration):
    dependencies = [("reviewapp", "0003_reparse_explanations")]

    operations = [
        migrations.AddField(
            model_name="submission",
            name="flag_scope",
            field=models.CharField(
                blank=True,
                choices=[
                    ("recording", "The recording"),
                    ("explanation", "One explanation"),
                    ("remaining", "This explanation and the later ones"),
                ],
                max_length=11,
            ),
        ),
        migrations.AddField(
            model_name="submission",
            name="flagged_arm",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="reviewapp.arm"
            ),
        ),
        migrations.RunPython(set_flag_scopes, migrations.RunPython.noop),
        migrations.AddConstraint(
            model_name="submission",
            constraint=models.CheckConstraint(
                condition=models.Q(flag="", flag_scope="", flagged_arm=None)
                | ~models.Q(flag="") & models.Q(flag_scope__in=["recording", "remaining"], flagged_arm=None)
                | ~models.Q(flag="") & models.Q(flag_scope="explanation", flagged_arm__isnull=False),
                name="flag_has_scope",
            ),
        ),
    ]
