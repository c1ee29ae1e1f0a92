import json
import tempfile
from pathlib import Path

from django.conf import settings
from django.db import transaction

from modeling.errors import InvalidInputError
from reviewapp.accounts.services.users import create_user, generate_password, set_password
from reviewapp.corpora.importing.services.imports import ImportArguments
from reviewapp.corpora.importing.services.pipeline import import_corpus
from reviewapp.corpora.services import speech_tasks
from reviewapp.explanations.services import sources
from reviewapp.models import Assignment, Corpus, CorpusTask, Source, SpeechTask, Split, Study, User
from reviewapp.studies.review import blinding
from reviewapp.studies.review.services import Edit, submit_answers
from reviewapp.studies.services import studies

DATA_DIRECTORY = Path(__file__).parent / "data"
CORPUS_NAME, STUDY_NAME = "演示语料", "演示研究"
ROLES = {"admin": User.Role.ADMIN, **{f"rater{number}": User.Role.RATER for number in range(1, 6)}}


@transaction.atomic
def seed_demo() -> dict[str, str]:
    """Create the demo data unless it exists, and return a new password for each account."""
    passwords = {}
    for username, role in ROLES.items():
        passwords[username] = password = generate_password()
        if user := User.objects.filter(username=username).first():
            set_password(user=user, password=password, actor=None)
        else:
            create_user(username=username, role=role, password=password, actor=None)
    if not Study.objects.filter(name=STUDY_NAME).exists():
        _submit_ratings(_open_study(_import_corpus()))
    return passwords


def _import_corpus() -> Corpus:
    with tempfile.TemporaryDirectory(dir=settings.UPLOADS_DIR) as work_directory:
        arguments = ImportArguments(
            path=str(DATA_DIRECTORY / "manifest.csv"),
            labels=[],
            name=CORPUS_NAME,
            classes=None,
            scratch=Path(work_directory).name,
            uploaded=False,
        )
        report = import_corpus(arguments, progress=lambda *_: None, actor=None)
    if report.problems:
        raise InvalidInputError(report.problems[0].message)
    corpus = Corpus.objects.get(name=CORPUS_NAME)
    # Store the pictures on this corpus only, so that real corpora do not inherit them.
    for task in SpeechTask.objects.filter(needs_picture=True):
        with (DATA_DIRECTORY / f"{task.code}.png").open("rb") as picture:
            speech_tasks.save_task(task=CorpusTask(corpus=corpus, task=task), picture=picture, actor=None)
    return corpus


def _open_study(corpus: Corpus) -> Study:
    teacher, model = Source.objects.all()
    sources.set_saw_label(answers={model: False}, actor=None)
    study = studies.create_study(
        name=STUDY_NAME,
        splits=[(corpus, Split.TEST)],
        arms=[(teacher, True), (model, False)],
        raters=list(User.objects.filter_active_raters()),
        actor=None,
    )
    studies.open_study(study=study, actor=None)
    return study


def _submit_ratings(study: Study) -> None:
    for code, answers in json.loads((DATA_DIRECTORY / "ratings.json").read_text("utf-8")).items():
        assignment = Assignment.objects.get(case__study=study, case__recording__code=code)
        # Leave each rater one unrated case.
        if assignment.rater.assignments.filter_unfinished().count() == 1:
            continue
        content, fields = blinding.get_review_content(assignment.rater, assignment.public_id), {}
        for panel in content.panels:
            for name, criterion in panel.score_fields.items():
                fields[name] = str(answers["scores"][panel.source][criterion.key])
            if panel.revision_field:
                fields[panel.revision_field] = panel.text
                for passage, replacement in answers["corrections"]:
                    fields[panel.revision_field] = fields[panel.revision_field].replace(passage, replacement)
        submit_answers(
            content=content, edit=Edit(fields, seconds=0, tab="demo", sequence=1, base=""), demo=True
        )
