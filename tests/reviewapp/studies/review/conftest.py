import pytest

from reviewapp.explanations.services import sources
from reviewapp.models import Source
from tests.files import build_corpus_rows, read_csv


@pytest.fixture
def blinded(import_rows, create_pilot_study):
    def create_study(people=2, **options):
        rows = build_corpus_rows(people) + build_corpus_rows(1, ["PR"], "train", first=people)
        corpus = import_rows(
            [row | {"explanation:rival": "另一种说法", "prediction:rival": "AD"} for row in rows]
        )
        tmodeler, *models = Source.objects.all()
        sources.set_saw_label(answers=dict.fromkeys(models, False), actor=None)
        arms = [(tmodeler, True), *((model, False) for model in models)]
        return create_pilot_study(corpus, **{"arms": arms, "blinded": True} | options)

    return create_study


@pytest.fixture
def exported(admin):
    return lambda study: read_csv(admin.get(f"/studies/{study.pk}/ratings.csv").getvalue())
