"""Add variables, label rules and import mappings. No label changes."""

from typing import Any

import django.db.models.deletion
from django.db import migrations, models


def set_diagnoses(apps: Any, schema_editor: Any) -> None:
    """Copy each label to `diagnosis`, except a collected visit's label that equals its score class.

    The origin of an imported label was not stored, so it counts as a diagnosis and no score overrides it.
    """
    visits = apps.get_model("reviewapp", "Visit").objects
    visits.update(diagnosis=models.F("label"))
    below_hc = models.Q(moca__lt=26) | models.Q(hkbc__lt=21)
    below_mci = models.Q(moca__lt=18) | models.Q(hkbc__lt=17)
    matches_scores = (
        models.Q(label="HC") & ~below_hc
        | models.Q(label="MCI") & below_hc & ~below_mci
        | models.Q(label="AD") & below_mci
    )
    collected = visits.exclude(registration=None).exclude(moca=None, hkbc=None)
    collected.filter(matches_scores).update(diagnosis="")
    # PostgreSQL cannot alter a table that has deferred constraint checks pending.
    schema_editor.connection.check_constraints()


class Migration(migrations.Migration):
    dependencies = [
        ("reviewapp", "0005_session_backend_path"),
    ]

    operations = [
        migrations.AddField(
            model_name="corpus",
            name="education_variable",
            field=models.CharField(blank=True, max_length=100),
        ),
        migrations.AddField(
            model_name="corpus",
            name="import_mapping",
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name="corpus",
            name="label_source",
            field=models.CharField(
                choices=[
                    ("diagnosis_or_scores", "The clinical diagnosis, or the scores if there is none"),
                    ("diagnosis", "The clinical diagnosis only"),
                    ("scores", "The scores only"),
                ],
                default="diagnosis_or_scores",
                max_length=19,
            ),
        ),
        migrations.AddField(
            model_name="corpus",
            name="score_thresholds",
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name="visit",
            name="diagnosis",
            field=models.CharField(
                blank=True,
                choices=[
                    ("HC", "Healthy control"),
                    ("MCI", "Mild cognitive impairment"),
                    ("AD", "Dementia-level impairment"),
                ],
                max_length=3,
            ),
        ),
        migrations.CreateModel(
            name="Variable",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=100)),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("number", "Numeric"),
                            ("date", "Date"),
                            ("category", "Categorical"),
                            ("text", "Free text"),
                        ],
                        max_length=8,
                    ),
                ),
                (
                    "corpus",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="variables",
                        to="reviewapp.corpus",
                    ),
                ),
            ],
            options={
                "ordering": ["pk"],
            },
        ),
        migrations.CreateModel(
            name="VariableValue",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("number", models.FloatField(null=True)),
                ("date", models.DateField(null=True)),
                ("text", models.CharField(blank=True, max_length=1000)),
                (
                    "variable",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="values",
                        to="reviewapp.variable",
                    ),
                ),
                (
                    "visit",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="variable_values",
                        to="reviewapp.visit",
                    ),
                ),
            ],
        ),
        migrations.AddConstraint(
            model_name="variable",
            constraint=models.UniqueConstraint(fields=("corpus", "name"), name="variable_name"),
        ),
        migrations.AddConstraint(
            model_name="variablevalue",
            constraint=models.UniqueConstraint(fields=("visit", "variable"), name="visit_variable"),
        ),
        migrations.AddConstraint(
            model_name="variablevalue",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("date", None), ("number__isnull", False), ("text", "")),
                    models.Q(("date__isnull", False), ("number", None), ("text", "")),
                    models.Q(("date", None), ("number", None), models.Q(("text", ""), _negated=True)),
                    _connector="OR",
                ),
                name="variable_has_one_value",
            ),
        ),
        migrations.RunPython(set_diagnoses, migrations.RunPython.noop),
    ]
