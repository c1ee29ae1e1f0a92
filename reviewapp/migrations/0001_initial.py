import uuid

import django.db.models.deletion
import django.db.models.functions.text
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import reviewapp.models.collection


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Arm",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("position", models.PositiveSmallIntegerField()),
                ("revisable", models.BooleanField()),
            ],
            options={
                "ordering": ["position"],
            },
        ),
        migrations.CreateModel(
            name="AuditEvent",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("at", models.DateTimeField(auto_now_add=True)),
                ("actor", models.CharField(blank=True, max_length=50)),
                ("action", models.CharField(max_length=50)),
                ("subject", models.CharField(db_index=True, max_length=100)),
                ("detail", models.TextField(blank=True)),
            ],
        ),
        migrations.CreateModel(
            name="Backup",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("at", models.DateTimeField()),
                ("path", models.TextField()),
                ("size", models.BigIntegerField()),
                ("last_participant", models.BigIntegerField()),
            ],
            options={
                "ordering": ["-at"],
            },
        ),
        migrations.CreateModel(
            name="Case",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("instruction", models.TextField(blank=True, max_length=2000, verbose_name="Instruction")),
                ("picture", models.CharField(blank=True, max_length=80)),
                ("segments", models.JSONField(default=list)),
                ("machine_transcript", models.BooleanField(default=False)),
                ("practice", models.BooleanField(default=False)),
            ],
        ),
        migrations.CreateModel(
            name="Corpus",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=100, unique=True)),
                (
                    "classes",
                    models.CharField(
                        choices=[("HC,MCI,AD", "HC / MCI / AD"), ("HC,AD", "HC / AD")],
                        default="HC,MCI,AD",
                        max_length=10,
                    ),
                ),
                ("created_at", models.DateTimeField(auto_now_add=True)),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="Criterion",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.SlugField(help_text="The column's name in exports.")),
                ("name", models.CharField(max_length=100)),
                ("name_en", models.CharField(blank=True, max_length=100)),
                (
                    "rubric",
                    models.TextField(help_text="Six lines: the question, then the words for scores 1 to 5."),
                ),
                ("rubric_en", models.TextField(blank=True)),
            ],
            options={
                "ordering": ["pk"],
            },
        ),
        migrations.CreateModel(
            name="Experiment",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=100, unique=True)),
                (
                    "preset",
                    models.CharField(
                        choices=[
                            ("methods", "Comparison of methods"),
                            ("ablation", "Ablation of the three objectives"),
                            ("joint", "Separate against joint training"),
                            ("voting", "Voting across tasks"),
                        ],
                        max_length=10,
                    ),
                ),
                ("plan", models.JSONField(help_text="The experiment's file, as it was started.")),
                (
                    "keyword_model",
                    models.CharField(blank=True, help_text="Blank for the local extractor.", max_length=200),
                ),
                ("created_at", models.DateTimeField(auto_now_add=True)),
            ],
            options={
                "ordering": ["-pk"],
            },
        ),
        migrations.CreateModel(
            name="Lockout",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=64, unique=True)),
                ("failures", models.PositiveSmallIntegerField(default=0)),
                ("last_failure", models.DateTimeField(auto_now=True)),
            ],
        ),
        migrations.CreateModel(
            name="Prediction",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "label",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("HC", "Healthy control"),
                            ("MCI", "Mild cognitive impairment"),
                            ("AD", "Dementia-level impairment"),
                        ],
                        max_length=3,
                    ),
                ),
                ("p_hc", models.FloatField(null=True)),
                ("p_mci", models.FloatField(null=True)),
                ("p_ad", models.FloatField(null=True)),
                (
                    "reader",
                    models.CharField(
                        blank=True, help_text="What read the label out of the text.", max_length=200
                    ),
                ),
                ("trained_on", models.BooleanField()),
                ("error", models.TextField(blank=True)),
            ],
        ),
        migrations.CreateModel(
            name="PromptOverride",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=50, unique=True)),
                ("text", models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name="SpeechTask",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("instruction", models.TextField(blank=True, max_length=2000, verbose_name="Instruction")),
                ("picture", models.CharField(blank=True, max_length=80)),
                ("code", models.CharField(max_length=30, unique=True, verbose_name="Code")),
                ("name", models.CharField(max_length=100, verbose_name="Name")),
                ("name_en", models.CharField(blank=True, max_length=100, verbose_name="Name in English")),
                (
                    "needs_picture",
                    models.BooleanField(default=False, verbose_name="Participants describe a picture"),
                ),
            ],
            options={
                "ordering": ["pk"],
            },
        ),
        migrations.CreateModel(
            name="Study",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=100, unique=True)),
                (
                    "state",
                    models.CharField(
                        choices=[("draft", "Not yet open"), ("open", "In progress"), ("closed", "Closed")],
                        default="draft",
                        max_length=10,
                    ),
                ),
                ("seed", models.PositiveIntegerField()),
                (
                    "blinded",
                    models.BooleanField(
                        default=False, help_text="Sources are unnamed, and come one at a time."
                    ),
                ),
                (
                    "steps",
                    models.PositiveSmallIntegerField(
                        default=1, help_text="Pages per case: if blinded, one a source."
                    ),
                ),
                (
                    "overlap",
                    models.PositiveSmallIntegerField(
                        default=0, help_text="The percentage of cases that are shared."
                    ),
                ),
                ("raters_per_shared_case", models.PositiveSmallIntegerField(default=2)),
                (
                    "quote_links",
                    models.BooleanField(default=False, help_text="Quotes are looked up in the transcript."),
                ),
                (
                    "keyword_model",
                    models.CharField(blank=True, help_text="Blank for the local extractor.", max_length=200),
                ),
                ("created_at", models.DateTimeField(auto_now_add=True)),
            ],
            options={
                "ordering": ["-pk"],
            },
        ),
        migrations.CreateModel(
            name="Worker",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=255)),
                ("queue", models.CharField(max_length=20)),
                ("seen_at", models.DateTimeField()),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="User",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("password", models.CharField(max_length=128, verbose_name="password")),
                ("last_login", models.DateTimeField(blank=True, null=True, verbose_name="last login")),
                ("username", models.CharField(max_length=50, unique=True, verbose_name="User name")),
                (
                    "role",
                    models.CharField(
                        choices=[("rater", "Rater"), ("staff", "Clinic staff"), ("admin", "Admin")],
                        default="rater",
                        max_length=10,
                        verbose_name="Role",
                    ),
                ),
                ("is_active", models.BooleanField(default=True)),
                ("temporary_password", models.BooleanField(default=False)),
            ],
            options={
                "ordering": ["role", "username"],
                "constraints": [
                    models.UniqueConstraint(
                        django.db.models.functions.text.Lower("username"), name="username_in_any_case"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Assignment",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("public_id", models.UUIDField(default=uuid.uuid4, unique=True)),
                ("turn", models.PositiveIntegerField(default=0)),
                ("moved", models.BooleanField(default=False)),
                (
                    "rater",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="assignments",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "case",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="assignments",
                        to="reviewapp.case",
                    ),
                ),
            ],
            options={
                "ordering": ["pk"],
            },
        ),
        migrations.CreateModel(
            name="Draft",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("step", models.PositiveSmallIntegerField(default=1)),
                ("tab", models.CharField(max_length=32)),
                ("sequence", models.PositiveIntegerField()),
                ("fields", models.JSONField()),
                ("seconds", models.FloatField()),
                ("played", models.CharField(blank=True, max_length=100)),
                ("submitted", models.BooleanField()),
                (
                    "assignment",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="drafts",
                        to="reviewapp.assignment",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Job",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("check_corpus", "Check an upload"),
                            ("import_corpus", "Import a corpus"),
                            ("score", "Score revisions"),
                            ("check_service", "Test a service"),
                            ("transcribe", "Transcribe"),
                            ("teach", "Teacher explanations"),
                            ("try_teacher", "Try the teacher"),
                            ("train", "Train a model"),
                            ("generate", "Generate explanations"),
                            ("screen", "Screening"),
                        ],
                        max_length=20,
                    ),
                ),
                ("subject", models.CharField(max_length=200)),
                ("arguments", models.JSONField()),
                ("language", models.CharField(max_length=10)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("queued", "Waiting"),
                            ("running", "Running"),
                            ("done", "Done"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                        ],
                        db_index=True,
                        default="queued",
                        max_length=10,
                    ),
                ),
                ("attempt", models.PositiveIntegerField(default=0)),
                ("heartbeat", models.DateTimeField(default=django.utils.timezone.now)),
                ("stage", models.CharField(blank=True, max_length=200)),
                ("done", models.PositiveIntegerField(default=0)),
                ("total", models.PositiveIntegerField(default=0)),
                ("seconds_left", models.FloatField(null=True)),
                ("log", models.TextField(blank=True)),
                ("error", models.TextField(blank=True)),
                ("result", models.JSONField(null=True)),
                ("finished_at", models.DateTimeField(null=True)),
                (
                    "created_by",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.PROTECT, to=settings.AUTH_USER_MODEL
                    ),
                ),
            ],
            options={
                "ordering": ["-pk"],
            },
        ),
        migrations.CreateModel(
            name="Participant",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("code", models.CharField(max_length=100)),
                (
                    "split",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("train", "Training set"),
                            ("dev", "Development set"),
                            ("test", "Test set"),
                            ("", "No split"),
                        ],
                        max_length=5,
                    ),
                ),
                ("drawn_for_dev", models.BooleanField(default=False)),
                (
                    "corpus",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="participants",
                        to="reviewapp.corpus",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Permission",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("host", models.CharField(max_length=255)),
                (
                    "corpus",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="permissions",
                        to="reviewapp.corpus",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="GenerationScore",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("extractor", models.CharField(max_length=200)),
                ("keywords", models.JSONField()),
                ("target_keywords", models.JSONField()),
                ("hit_rate", models.FloatField(null=True)),
                ("f1", models.FloatField()),
                ("f1_truncated", models.FloatField()),
                (
                    "prediction",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="scores",
                        to="reviewapp.prediction",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Recording",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("public_id", models.UUIDField(default=uuid.uuid4, unique=True)),
                ("code", models.CharField(max_length=255)),
                (
                    "language",
                    models.CharField(
                        choices=[("zh", "Chinese"), ("en", "English")], default="zh", max_length=2
                    ),
                ),
                (
                    "imported_path",
                    models.TextField(help_text="Blank for one that was collected or screened here."),
                ),
                (
                    "recorded_at",
                    models.DateTimeField(help_text="Known only for one that was collected here.", null=True),
                ),
                ("sha256", models.CharField(max_length=64)),
                ("seconds", models.FloatField()),
                ("peaks", models.BinaryField()),
                (
                    "pauses",
                    models.JSONField(
                        default=list, help_text="The start and end of each long one, in seconds."
                    ),
                ),
                ("contour", models.BinaryField(default=b"", help_text="What modeling.matching compares.")),
                (
                    "faults",
                    models.CharField(
                        blank=True, help_text="Those of modeling.quality, with spaces.", max_length=50
                    ),
                ),
                (
                    "release",
                    models.CharField(
                        blank=True,
                        choices=[("adress", "ADReSS"), ("adresso", "ADReSSo"), ("ncmmsc", "NCMMSC")],
                        max_length=10,
                    ),
                ),
                (
                    "corpus",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="recordings",
                        to="reviewapp.corpus",
                    ),
                ),
                (
                    "same_as",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="copies",
                        to="reviewapp.recording",
                    ),
                ),
                (
                    "task",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="recordings",
                        to="reviewapp.speechtask",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="prediction",
            name="recording",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="predictions",
                to="reviewapp.recording",
            ),
        ),
        migrations.AddField(
            model_name="case",
            name="recording",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="cases", to="reviewapp.recording"
            ),
        ),
        migrations.CreateModel(
            name="Reference",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("score", models.PositiveSmallIntegerField()),
                ("feedback", models.TextField(blank=True)),
                ("arm", models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="reviewapp.arm")),
                (
                    "case",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="references",
                        to="reviewapp.case",
                    ),
                ),
                (
                    "criterion",
                    models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="reviewapp.criterion"),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Reply",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "question",
                    models.CharField(help_text="A hash of all that decides the answer.", max_length=64),
                ),
                ("text", models.TextField()),
                ("model", models.CharField(help_text="The model that answered.", max_length=200)),
                ("prompt_version", models.CharField(max_length=20)),
                ("prompt_tokens", models.PositiveIntegerField(null=True)),
                ("completion_tokens", models.PositiveIntegerField(null=True)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                (
                    "recording",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="replies",
                        to="reviewapp.recording",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Run",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "method",
                    models.CharField(
                        choices=[
                            ("dual-head", "Language model"),
                            ("ssl", "SSL model"),
                            ("few-shot", "Few-shot service"),
                            ("majority", "Control: majority class"),
                            ("silence", "Control: duration and silence"),
                        ],
                        default="dual-head",
                        max_length=10,
                    ),
                ),
                (
                    "recipe",
                    models.CharField(
                        db_index=True, help_text="A hash of all that decides the outcome.", max_length=64
                    ),
                ),
                ("data", models.TextField(help_text="The corpora and tasks, as they were asked for.")),
                ("settings", models.JSONField(help_text="The method's settings, the seed among them.")),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("history", models.JSONField(default=list)),
                ("best_epoch", models.PositiveIntegerField(null=True)),
                ("fingerprint", models.CharField(blank=True, max_length=64)),
                ("versions", models.JSONField(default=dict)),
                (
                    "job",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT, related_name="run", to="reviewapp.job"
                    ),
                ),
            ],
            options={
                "ordering": ["-pk"],
            },
        ),
        migrations.AddField(
            model_name="prediction",
            name="run",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="predictions", to="reviewapp.run"
            ),
        ),
        migrations.CreateModel(
            name="RunRecording",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "split",
                    models.CharField(
                        choices=[
                            ("train", "Training set"),
                            ("dev", "Development set"),
                            ("test", "Test set"),
                            ("", "No split"),
                        ],
                        max_length=5,
                    ),
                ),
                (
                    "recording",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="uses",
                        to="reviewapp.recording",
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="members",
                        to="reviewapp.run",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Screening",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "job",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="screening",
                        to="reviewapp.job",
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="screenings",
                        to="reviewapp.run",
                    ),
                ),
            ],
            options={
                "ordering": ["-pk"],
            },
        ),
        migrations.CreateModel(
            name="Finding",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "label",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("HC", "Healthy control"),
                            ("MCI", "Mild cognitive impairment"),
                            ("AD", "Dementia-level impairment"),
                        ],
                        max_length=3,
                    ),
                ),
                ("p_hc", models.FloatField(null=True)),
                ("p_mci", models.FloatField(null=True)),
                ("p_ad", models.FloatField(null=True)),
                ("explanation", models.TextField(blank=True)),
                ("cut", models.BooleanField(default=False)),
                ("contradicts", models.BooleanField(default=False)),
                ("trained_on", models.BooleanField(default=False)),
                ("silent", models.BooleanField(default=False)),
                ("clipped", models.BooleanField(default=False)),
                ("short", models.BooleanField(default=False)),
                ("speechless", models.BooleanField(default=False)),
                ("error", models.TextField(blank=True)),
                (
                    "recording",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="findings",
                        to="reviewapp.recording",
                    ),
                ),
                (
                    "screening",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="findings",
                        to="reviewapp.screening",
                    ),
                ),
            ],
            options={
                "ordering": ["pk"],
            },
        ),
        migrations.CreateModel(
            name="Source",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=100, unique=True)),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("import", "Imported"),
                            ("teacher", "Teacher"),
                            ("run", "Trained model"),
                            ("revisions", "Clinicians' revisions"),
                        ],
                        default="import",
                        max_length=10,
                    ),
                ),
                ("saw_label", models.BooleanField(default=True)),
                (
                    "base",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="reviewapp.source",
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="sources",
                        to="reviewapp.run",
                    ),
                ),
                ("scored_low", models.ManyToManyField(related_name="+", to="reviewapp.recording")),
            ],
            options={
                "ordering": ["pk"],
            },
        ),
        migrations.AddField(
            model_name="run",
            name="targets",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="reviewapp.source",
            ),
        ),
        migrations.CreateModel(
            name="Explanation",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("text", models.TextField()),
                (
                    "prediction",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("HC", "Healthy control"),
                            ("MCI", "Mild cognitive impairment"),
                            ("AD", "Dementia-level impairment"),
                        ],
                        max_length=3,
                    ),
                ),
                (
                    "cut",
                    models.BooleanField(default=False, help_text="Generation stopped at the token limit."),
                ),
                (
                    "contradicts",
                    models.BooleanField(default=False, help_text="The text argues for another category."),
                ),
                (
                    "trained_on",
                    models.BooleanField(
                        default=False, help_text="The model was trained on this participant."
                    ),
                ),
                (
                    "recording",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="explanations",
                        to="reviewapp.recording",
                    ),
                ),
                (
                    "analysis",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="reviewapp.reply",
                    ),
                ),
                (
                    "distillation",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="reviewapp.reply",
                    ),
                ),
                (
                    "source",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="explanations",
                        to="reviewapp.source",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="arm",
            name="source",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="arms", to="reviewapp.source"
            ),
        ),
        migrations.CreateModel(
            name="CorpusTask",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("instruction", models.TextField(blank=True, max_length=2000, verbose_name="Instruction")),
                ("picture", models.CharField(blank=True, max_length=80)),
                (
                    "corpus",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="own_tasks",
                        to="reviewapp.corpus",
                    ),
                ),
                (
                    "task",
                    models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="reviewapp.speechtask"),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Cell",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("method", models.CharField(max_length=50)),
                ("held_out", models.BooleanField(default=False)),
                (
                    "corpus",
                    models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, to="reviewapp.corpus"),
                ),
                (
                    "experiment",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="cells",
                        to="reviewapp.experiment",
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="cells", to="reviewapp.run"
                    ),
                ),
                (
                    "task",
                    models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, to="reviewapp.speechtask"),
                ),
            ],
            options={
                "ordering": ["pk"],
            },
        ),
        migrations.AddField(
            model_name="criterion",
            name="study",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="criteria", to="reviewapp.study"
            ),
        ),
        migrations.AddField(
            model_name="case",
            name="study",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="cases", to="reviewapp.study"
            ),
        ),
        migrations.AddField(
            model_name="arm",
            name="study",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="arms", to="reviewapp.study"
            ),
        ),
        migrations.CreateModel(
            name="Submission",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("step", models.PositiveSmallIntegerField(default=1)),
                ("token", models.CharField(max_length=50)),
                ("flag", models.TextField(blank=True)),
                ("seconds", models.FloatField()),
                ("played", models.CharField(blank=True, max_length=100)),
                ("demo", models.BooleanField(default=False)),
                ("submitted_at", models.DateTimeField(auto_now_add=True)),
                (
                    "assignment",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="submissions",
                        to="reviewapp.assignment",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Revision",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("text", models.TextField()),
                ("arm", models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="reviewapp.arm")),
                (
                    "explanation",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, to="reviewapp.explanation"
                    ),
                ),
                (
                    "submission",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="revisions",
                        to="reviewapp.submission",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Rating",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("score", models.PositiveSmallIntegerField()),
                ("arm", models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="reviewapp.arm")),
                (
                    "criterion",
                    models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="reviewapp.criterion"),
                ),
                (
                    "submission",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="ratings",
                        to="reviewapp.submission",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Mark",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("start", models.PositiveIntegerField()),
                ("end", models.PositiveIntegerField()),
                ("arm", models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="reviewapp.arm")),
                (
                    "submission",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="marks",
                        to="reviewapp.submission",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="TextScore",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("extractor", models.CharField(blank=True, max_length=200)),
                ("original_keywords", models.JSONField(default=list)),
                ("revision_keywords", models.JSONField(default=list)),
                ("hit_rate", models.FloatField(null=True)),
                ("f1", models.FloatField(null=True)),
                ("f1_truncated", models.FloatField(null=True)),
                (
                    "revision",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="score",
                        to="reviewapp.revision",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Transcript",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("text", models.TextField(blank=True)),
                (
                    "segments",
                    models.JSONField(
                        help_text="The fields of modeling.transcripts.Segment, for each phrase."
                    ),
                ),
                (
                    "origin",
                    models.CharField(
                        choices=[
                            ("imported", "Imported"),
                            ("machine", "Machine transcript, which may hold errors"),
                            ("corrected", "Corrected by hand"),
                        ],
                        max_length=10,
                    ),
                ),
                ("model", models.CharField(blank=True, max_length=200)),
                (
                    "recording",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="transcript",
                        to="reviewapp.recording",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Visit",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("code", models.CharField(blank=True, max_length=100)),
                (
                    "label",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("HC", "Healthy control"),
                            ("MCI", "Mild cognitive impairment"),
                            ("AD", "Dementia-level impairment"),
                        ],
                        max_length=3,
                    ),
                ),
                ("moca", models.FloatField(null=True)),
                ("hkbc", models.FloatField(null=True)),
                ("mmse", models.FloatField(null=True)),
                ("age", models.FloatField(null=True)),
                ("sex", models.CharField(blank=True, choices=[("F", "Female"), ("M", "Male")], max_length=1)),
                (
                    "participant",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="visits",
                        to="reviewapp.participant",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="screening",
            name="visit",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="screenings", to="reviewapp.visit"
            ),
        ),
        migrations.CreateModel(
            name="Registration",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("public_id", models.UUIDField(default=uuid.uuid4, unique=True)),
                ("language", models.CharField(max_length=2)),
                (
                    "token",
                    models.CharField(
                        default=reviewapp.models.collection.new_token, max_length=32, unique=True
                    ),
                ),
                ("expires_at", models.DateTimeField(default=reviewapp.models.collection.new_expiry)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                (
                    "confirmed_by",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "visit",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="registration",
                        to="reviewapp.visit",
                    ),
                ),
            ],
            options={
                "ordering": ["-pk"],
            },
        ),
        migrations.AddField(
            model_name="recording",
            name="visit",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="recordings", to="reviewapp.visit"
            ),
        ),
        migrations.CreateModel(
            name="LabelChange",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "before",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("HC", "Healthy control"),
                            ("MCI", "Mild cognitive impairment"),
                            ("AD", "Dementia-level impairment"),
                        ],
                        max_length=3,
                    ),
                ),
                (
                    "after",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("HC", "Healthy control"),
                            ("MCI", "Mild cognitive impairment"),
                            ("AD", "Dementia-level impairment"),
                        ],
                        max_length=3,
                    ),
                ),
                ("at", models.DateTimeField(auto_now_add=True)),
                (
                    "visit",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="label_changes",
                        to="reviewapp.visit",
                    ),
                ),
            ],
            options={
                "ordering": ["pk"],
            },
        ),
        migrations.AddConstraint(
            model_name="assignment",
            constraint=models.UniqueConstraint(fields=("case", "rater"), name="one_assignment"),
        ),
        migrations.AddConstraint(
            model_name="draft",
            constraint=models.UniqueConstraint(fields=("assignment", "step"), name="one_draft"),
        ),
        migrations.AddConstraint(
            model_name="participant",
            constraint=models.UniqueConstraint(fields=("corpus", "code"), name="participant_code"),
        ),
        migrations.AddConstraint(
            model_name="permission",
            constraint=models.UniqueConstraint(fields=("corpus", "host"), name="one_permission"),
        ),
        migrations.AddConstraint(
            model_name="generationscore",
            constraint=models.UniqueConstraint(
                fields=("prediction", "extractor"), name="one_generation_score"
            ),
        ),
        migrations.AddConstraint(
            model_name="reference",
            constraint=models.UniqueConstraint(fields=("case", "arm", "criterion"), name="one_reference"),
        ),
        migrations.AddConstraint(
            model_name="reference",
            constraint=models.CheckConstraint(
                condition=models.Q(("score__range", (1, 5))), name="reference_range"
            ),
        ),
        migrations.AddConstraint(
            model_name="reply",
            constraint=models.UniqueConstraint(fields=("question", "recording"), name="one_reply"),
        ),
        migrations.AddConstraint(
            model_name="prediction",
            constraint=models.UniqueConstraint(fields=("run", "recording"), name="one_prediction"),
        ),
        migrations.AddConstraint(
            model_name="runrecording",
            constraint=models.UniqueConstraint(fields=("run", "recording"), name="run_recording"),
        ),
        migrations.AddIndex(
            model_name="explanation",
            index=models.Index(
                fields=["recording", "source", "prediction", "trained_on"], name="explanation_without_text"
            ),
        ),
        migrations.AddIndex(
            model_name="explanation",
            index=models.Index(
                fields=["source", "recording", "cut", "contradicts", "trained_on"], name="source_marks"
            ),
        ),
        migrations.AddConstraint(
            model_name="explanation",
            constraint=models.UniqueConstraint(fields=("recording", "source"), name="one_explanation"),
        ),
        migrations.AddConstraint(
            model_name="corpustask",
            constraint=models.UniqueConstraint(fields=("corpus", "task"), name="corpus_task"),
        ),
        migrations.AddConstraint(
            model_name="criterion",
            constraint=models.UniqueConstraint(fields=("study", "key"), name="criterion_key"),
        ),
        migrations.AddIndex(
            model_name="case",
            index=models.Index(fields=["study", "id", "recording", "practice"], name="case_without_text"),
        ),
        migrations.AddConstraint(
            model_name="case",
            constraint=models.UniqueConstraint(fields=("study", "recording"), name="case_recording"),
        ),
        migrations.AddConstraint(
            model_name="arm",
            constraint=models.UniqueConstraint(fields=("study", "source"), name="arm_source"),
        ),
        migrations.AddConstraint(
            model_name="submission",
            constraint=models.UniqueConstraint(
                fields=("assignment", "step", "token"), name="submission_token"
            ),
        ),
        migrations.AddConstraint(
            model_name="revision",
            constraint=models.UniqueConstraint(fields=("submission", "arm"), name="one_revision"),
        ),
        migrations.AddConstraint(
            model_name="rating",
            constraint=models.UniqueConstraint(fields=("submission", "arm", "criterion"), name="one_rating"),
        ),
        migrations.AddConstraint(
            model_name="rating",
            constraint=models.CheckConstraint(
                condition=models.Q(("score__range", (1, 5))), name="score_range"
            ),
        ),
        migrations.AddConstraint(
            model_name="visit",
            constraint=models.UniqueConstraint(fields=("participant", "code"), name="visit_code"),
        ),
        migrations.AddConstraint(
            model_name="recording",
            constraint=models.UniqueConstraint(fields=("corpus", "code"), name="recording_code"),
        ),
    ]
