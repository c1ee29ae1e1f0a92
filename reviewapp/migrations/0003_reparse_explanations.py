"""Recompute the values that the local category parser and the keyword extractor "lexicon-1" produced.

Categories from a manifest, the teacher, a classification head or an LLM service stay, as do a service's
keywords. Each changed category, mark and hit rate is recorded in the audit trail with its old value.
"""

from collections import defaultdict
from typing import Any

from django.apps.registry import Apps
from django.db import migrations
from django.db.models import QuerySet

from modeling.metrics.classification import compute_accuracy
from modeling.metrics.hit_rate import LOCAL_EXTRACTOR_NAME, compute_hit_rate, extract_keywords
from modeling.text import stated_category

OLD_EXTRACTOR = "lexicon-1"
LOCAL_READER = "local"
AUDITED_FIELDS = ("label", "prediction", "contradicts", "hit_rate")


class Recomputation:
    def __init__(self, apps: Apps) -> None:
        self.apps = apps
        self.changes_by_subject: dict[str, list[str]] = defaultdict(list)

    def get_rows(self, model_name: str) -> QuerySet:
        return self.apps.get_model("reviewapp", model_name).objects.order_by("pk")

    def update_row(self, row: Any, subject: str, **values: Any) -> None:
        changed = {name: value for name, value in values.items() if getattr(row, name) != value}
        self.changes_by_subject[subject] += [
            f"{row._meta.model_name}:{row.pk} {name} {getattr(row, name)!r} → {value!r}"
            for name, value in changed.items()
            if name in AUDITED_FIELDS
        ]
        if changed:
            type(row).objects.filter(pk=row.pk).update(**changed)

    def recompute_contradictions(self, run: Any) -> None:
        """A run with a head keeps its labels. Only whether the text states another category changes."""
        for explanation in self.get_rows("Explanation").filter(source__run=run).exclude(prediction=""):
            contradicts = stated_category(explanation.text) not in (None, explanation.prediction)
            self.update_row(explanation, f"run:{run.pk}", contradicts=contradicts)
        for finding in self.get_rows("Finding").filter(screening__run=run).exclude(label=""):
            contradicts = stated_category(finding.explanation) not in (None, finding.label)
            self.update_row(finding, f"screening:{finding.screening_id}", contradicts=contradicts)

    def recompute_labels(self, run: Any) -> None:
        """A generation-only run's labels are the categories that its texts state."""
        subject = f"run:{run.pk}"
        for prediction in self.get_rows("Prediction").filter(run=run).select_related("recording__corpus"):
            recording = prediction.recording
            explanations = self.get_rows("Explanation").filter(source__run=run, recording=recording)
            for index, explanation in enumerate(explanations):
                category = stated_category(explanation.text)
                label = category if category in recording.corpus.classes.split(",") else ""
                if index == 0 and prediction.reader:
                    # The first explanation was stored together with the prediction.
                    if prediction.reader == LOCAL_READER:
                        self.update_row(prediction, subject, label=label)
                        self.update_row(explanation, subject, prediction=label)
                # Later explanations record no reader, but a service's answer is stored as a Reply.
                elif not recording.replies.filter(text=explanation.prediction).exists():
                    self.update_row(explanation, subject, prediction=label)
        for finding in self.get_rows("Finding").filter(screening__run=run).exclude(explanation=""):
            label = stated_category(finding.explanation) or ""
            self.update_row(finding, f"screening:{finding.screening_id}", label=label)

    def refresh_job_results(self, run: Any) -> None:
        """Finished jobs hold a copy of the test accuracy and of the number of contradictions."""
        jobs = self.get_rows("Job").filter(result__run=run.pk)
        for job in jobs.filter(kind="generate"):
            explanations = self.get_rows("Explanation").filter(
                source=job.arguments["source"], recording__corpus=job.arguments["corpus"], contradicts=True
            )
            if job.arguments["split"] != "all":
                explanations = explanations.filter(
                    recording__visit__participant__split=job.arguments["split"]
                )
            job.result["contradicts"] = explanations.count()
            job.save(update_fields=["result"])
        tested = (
            self.get_rows("Prediction")
            .filter(run=run, recording__uses__run=run, recording__uses__split="test")
            .exclude(recording__visit__label="")
        )
        for job in jobs.filter(kind="train", result__test__recordings__gt=0):
            for metrics in (job.result["test"], *job.result["test"]["conditions"]):
                rows = tested
                if "corpus" in metrics:
                    rows = rows.filter(
                        recording__corpus__name=metrics["corpus"], recording__task__code=metrics["task"]
                    )
                labels = list(rows.values_list("label", flat=True))
                metrics["accuracy"] = compute_accuracy(
                    list(rows.values_list("recording__visit__label", flat=True)), labels
                )
                metrics["without_prediction"] = labels.count("")
            job.save(update_fields=["result"])

    def recompute_revision_scores(self) -> None:
        scores = self.get_rows("TextScore").filter(extractor=OLD_EXTRACTOR)
        for score in scores.select_related("revision__explanation", "revision__arm"):
            original, revision = (
                extract_keywords(score.revision.explanation.text),
                extract_keywords(score.revision.text),
            )
            self.update_row(
                score,
                f"study:{score.revision.arm.study_id}",
                extractor=LOCAL_EXTRACTOR_NAME,
                original_keywords=original,
                revision_keywords=revision,
                hit_rate=compute_hit_rate(original, revision),
            )

    def recompute_generation_scores(self) -> None:
        scores = self.get_rows("GenerationScore").filter(extractor=OLD_EXTRACTOR)
        for score in scores.select_related("prediction__run__targets"):
            run = score.prediction.run
            texts = self.get_rows("Explanation").filter(recording=score.prediction.recording_id)
            texts = texts.values_list("text", flat=True)
            # A source of revisions has no test recordings: their targets are in its base source.
            target_source = run.targets
            while target_source.base_id:
                target_source = target_source.base
            generated = extract_keywords(texts.filter(source__name=f"run-{run.pk}").first() or "")
            target = extract_keywords(texts.filter(source=target_source).first() or "")
            self.update_row(
                score,
                f"run:{run.pk}",
                extractor=LOCAL_EXTRACTOR_NAME,
                keywords=generated,
                target_keywords=target,
                hit_rate=compute_hit_rate(generated, target),
            )


def recompute_values(apps: Apps, schema_editor: Any) -> None:
    recomputation = Recomputation(apps)
    for run in recomputation.get_rows("Run").filter(method="dual-head"):
        if run.settings.get("objective") == "generation":
            recomputation.recompute_labels(run)
        else:
            recomputation.recompute_contradictions(run)
        if recomputation.changes_by_subject[f"run:{run.pk}"]:
            recomputation.refresh_job_results(run)
    recomputation.recompute_revision_scores()
    recomputation.recompute_generation_scores()
    for subject, changes in recomputation.changes_by_subject.items():
        if changes:
            recomputation.get_rows("AuditEvent").create(
                action="values.recomputed", subject=subject, detail="; ".join(changes)
            )
    # `restore` runs later migrations in the same transaction, and PostgreSQL cannot alter a table that has
    # pending constraint checks.
    schema_editor.connection.check_constraints()


class Migration(migrations.Migration):
    dependencies = [("reviewapp", "0002_job_references")]

    operations = [migrations.RunPython(recompute_values, migrations.RunPython.noop)]
