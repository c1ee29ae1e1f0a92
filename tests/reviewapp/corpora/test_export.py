import io

import pytest
from django.core.management import call_command
from python_calamine import CalamineWorkbook

from modeling.errors import InvalidInputError
from reviewapp.core.tables.writers import write_xlsx
from reviewapp.models import AuditEvent, Corpus, Recording, Transcript
from tests.files import read_csv


def load_contents(corpus):
    fields = ("code", "visit__participant__code", "visit__label", "visit__diagnosis", "visit__moca")
    return (
        list(corpus.recordings.order_by("code").values_list(*fields, "transcript__text")),
        {
            (
                variable.name,
                variable.kind if variable.name != "note" else "",
                row.visit.participant.code,
            ): row.value
            for variable in corpus.variables.all()
            for row in variable.values.all()
        },
    )


@pytest.mark.slow
@pytest.mark.parametrize("extension", ["csv", "xlsx"])
def test_export_imports_again(admin, register, run_command, tmp_path, extension):
    text = "嗯 -小孩 拿\n" * 6000 + "饼干"
    admin.post(f"/recordings/{Recording.objects.first().public_id}/transcript/", {"text": text})
    assert Transcript.objects.get().text == text
    expected, path = load_contents(register), tmp_path / f"clinic/export.{extension}"
    call_command("export_corpus", "clinic", "--output", path)
    for name in ("copy", "clinic"):
        assert run_command("import_corpus", path, "--name", name)["problems"] == []
        assert load_contents(Corpus.objects.get(name=name)) == expected


@pytest.mark.slow
def test_xlsx_keeps_codes_as_text(admin, register):
    for url in (f"/corpora/{register.pk}/manifest.xlsx", f"/api/corpora/{register.pk}/export/xlsx/"):
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(admin.get(url).getvalue()))
        columns, *rows = workbook.get_sheet_by_index(0).to_python()
        row = dict(zip(columns, rows[5], strict=True))
        assert (row["participant_id"], row["moca"], row["variable:site"]) == ("005", 24, "=1+1")
        assert row["variable:note"] == "<r>two\nlines</r>"


def test_csv_has_variables(admin, register):
    row = read_csv(admin.get(f"/corpora/{register.pk}/manifest.csv").getvalue())[0]
    assert (row["variable:教育年限"], row["variable:seen"], row["diagnosis"]) == ("0", "2024-03-01", "HC")


def test_xlsx_never_truncates():
    with pytest.raises(InvalidInputError, match="32,767"):
        list(write_xlsx(["text"], [["x" * 32_768]]))


def test_export_is_audited_first(admin, corpus, tmp_path):
    for url in (f"/corpora/{corpus.pk}/manifest.xlsx", f"/api/corpora/{corpus.pk}/export/csv/"):
        assert admin.get(url).streaming
        assert AuditEvent.objects.filter(action="file.downloaded", subject=url).exists()


def test_superseded_takes_are_excluded(admin, corpus):
    corpus.recordings.filter(task__code="AFT").update(superseded=True)
    assert len(read_csv(admin.get(f"/corpora/{corpus.pk}/manifest.csv").getvalue())) == 6
    assert admin.get(f"/api/corpora/{corpus.pk}/").json()["recordings"] == 6
    listed = admin.get("/corpora/").context["corpora"].get()
    assert (listed.recording_count, listed.seconds) == (6, 3)
