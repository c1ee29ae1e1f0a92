"""Helpers for the tests of the corpus and recording pages."""

import re

from reviewapp.models import Job, Recording, Run, RunRecording, Visit


def search_recordings(admin, corpus, **query):
    page = admin.get(corpus.get_absolute_url(), query).text
    return re.findall(r'<a href="/recordings/[\w-]+/">([^<]+)</a>', page)


def parse_table(page, table_id):
    """Return the text of each row below the header."""
    rows = re.findall(r"<tr>(.*?)</tr>", re.search(f'id="{table_id}">(.*?)</table>', page, re.S)[1], re.S)
    return [" ".join(re.sub("<[^>]*>", " ", row).split()) for row in rows[1:]]


def get_splits(corpus):
    return dict(corpus.participants.values_list("code", "split"))


def create_run_on_all_recordings():
    run = Run.objects.create(settings={}, job=Job.objects.create(kind="train", state="done", arguments={}))
    for recording in Recording.objects.all():
        RunRecording.objects.create(run=run, recording=recording, split=recording.visit.participant.split)


def add_variable(corpus, name, kind, values):
    """Store `values` for the corpus's visits, in import order. None is a missing value."""
    variable = corpus.variables.create(name=name, kind=kind)
    for visit, value in zip(
        Visit.objects.filter(participant__corpus=corpus).order_by("pk"), values, strict=True
    ):
        if value is not None:
            variable.values.create(visit=visit, **{variable.value_field: value})


def get_labels():
    return list(Visit.objects.order_by("pk").values_list("label", flat=True))
