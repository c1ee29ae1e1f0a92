import django.db.models.deletion
from django.apps.registry import Apps
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

REFERENCE_MODELS = {"corpus": "Corpus", "study": "Study", "recording": "Recording"}


def backfill_references(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    """Copy the primary keys in `Job.arguments` to the foreign keys, except those of deleted rows."""
    jobs = apps.get_model("reviewapp", "Job").objects
    existing_ids = {
        name: set(apps.get_model("reviewapp", model).objects.values_list("pk", flat=True))
        for name, model in REFERENCE_MODELS.items()
    }
    for job_id, arguments in list(jobs.values_list("pk", "arguments")):
        references = {
            name: arguments[name] for name, ids in existing_ids.items() if arguments.get(name) in ids
        }
        if references:
            jobs.filter(pk=job_id).update(**references)
    jobs.filter(kind__in=["check_corpus", "import_corpus"]).update(target_corpus=models.F("subject"))
    # PostgreSQL cannot create the indexes while deferred constraint checks are pending.
    schema_editor.connection.check_constraints()


class Migration(migrations.Migration):
    dependencies = [("reviewapp", "0001_initial")]

    operations = [
        *(
            migrations.AddField(
                model_name="job",
                name=name,
                field=models.ForeignKey(
                    null=True,
                    on_delete=django.db.models.deletion.SET_NULL,
                    related_name="+",
                    to=f"reviewapp.{name}",
                ),
            )
            for name in REFERENCE_MODELS
        ),
        migrations.AddField(
            model_name="job",
            name="target_corpus",
            field=models.ForeignKey(
                db_constraint=False,
                null=True,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="+",
                to="reviewapp.corpus",
                to_field="name",
            ),
        ),
        migrations.RunPython(backfill_references, migrations.RunPython.noop),
    ]
