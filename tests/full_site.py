"""A site with everything in use, shaped like the paper's. Rows are written in bulk, and no model is needed.

The texts are the demo's and the figures are random. One recording is as long as asked, and pages are pointed
at it. The rest share half a second of sound, or ten times the paper would fill a disk.
"""

import itertools
import math
import os
import random
from dataclasses import asdict, dataclass
from types import SimpleNamespace

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from modeling.metrics.hit_rate import LOCAL_EXTRACTOR_NAME
from modeling.records import Epoch
from modeling.runs import METADATA_FILE_NAME, WEIGHTS_FILE_NAME
from reviewapp import models as rows
from reviewapp.accounts.services.users import create_user
from reviewapp.corpora.importing.staging import stage_audio
from reviewapp.corpora.services import speech_tasks
from reviewapp.demo.seed import DATA_DIRECTORY
from reviewapp.experiments import plans
from reviewapp.studies.review.steps import get_arms_by_step
from reviewapp.studies.services import practice, studies
from tests.files import read_csv, write_wav

# Classes, then participants and recordings in the test set and outside it, then tasks.
CORPORA = {
    "PUTH": ("HC,MCI,AD", (52, 208), (114, 456), ("AFT", "CTD", "FPD", "PR")),
    "NCMMSC": ("HC,MCI,AD", (53, 119), (122, 280), ("UNSPECIFIED",)),
    "ADReSS": ("HC,AD", (71, 71), (259, 259), ("CTD",)),
}
AUDIT_EVENTS, JOBS, SCREENINGS = 20_000, 100, 100
# A transcript, the teacher's explanation and a model's.
TEXTS = [
    texts
    for row in read_csv((DATA_DIRECTORY / "manifest.csv").read_bytes())
    if all(
        texts := [text for column, text in row.items() if column.startswith(("transcript", "explanation"))]
    )
]
WEIGHTS_BYTES = 80 * 2**20


@dataclass(frozen=True)
class Size:
    times: float  # the paper's participants, and a busy year's events, jobs and screenings
    seconds: int = 60
    raters: int = 5
    seeds: int = 5
    overlap: int = 20

    def scale_count(self, count):
        return math.ceil(count * self.times)


SMALL = Size(0.03, seconds=1, raters=2, seeds=1, overlap=100)


@transaction.atomic
def seed_site(size, name="paper"):
    """Add to the site, under names that begin with `name`. Returns one row of each kind."""
    site = SimpleNamespace(size=size, name=name, rng=random.Random(0))
    site.admin, site.staff, *site.raters = (
        create_user(
            username=f"{name}-{username}", role=username.rstrip("0123456789"), password="x", actor=None
        )
        for username in ("admin", "staff", *(f"rater{number}" for number in range(size.raters)))
    )
    for task in rows.SpeechTask.objects.filter(needs_picture=True):
        with (DATA_DIRECTORY / f"{task.code}.png").open("rb") as picture:
            speech_tasks.save_task(task=task, picture=picture, actor=None)
    for fill in (_add_corpora, _add_audio, _add_experiment, _add_studies, _add_screenings, _add_history):
        fill(site)
    return site


def _insert_rows(unsaved):
    unsaved = list(unsaved)
    return type(unsaved[0]).objects.bulk_create(unsaved) if unsaved else []


def _build_job(kind, **fields):
    done = {"state": "done", "attempt": 1, "finished_at": timezone.now(), "log": "An entry.\n" * 40}
    return rows.Job(kind=kind, **{"subject": kind, "arguments": {}, **done, **fields})


def _add_corpora(site):
    site.corpora, site.recordings, rng = [], [], site.rng
    tasks = rows.SpeechTask.objects.in_bulk(field_name="code")
    for title, (classes, test, rest, codes) in CORPORA.items():
        site.corpora.append(
            corpus := rows.Corpus.objects.create(name=f"{site.name}-{title}", classes=classes)
        )
        for splits, (participant_count, count) in ((["test"], test), (["train"] * 4 + ["dev"], rest)):
            participants = _insert_rows(
                rows.Participant(corpus=corpus, code=f"{splits[0][:2]}{number:04}", split=split)
                for number, split in zip(
                    range(site.size.scale_count(participant_count)), itertools.cycle(splits)
                )
            )
            visits = _insert_rows(
                rows.Visit(
                    participant=row,
                    label=label,
                    sex=rng.choice("FM"),
                    age=rng.randint(45, 85),
                    **{scale: rng.randint(8, 30) for scale in ("moca", "hkbc", "mmse")},
                )
                for row, label in zip(participants, itertools.cycle(classes.split(",")))
            )
            turns = ((turn, visit) for turn in itertools.count() for visit in visits)
            site.recordings += [
                rows.Recording(
                    corpus=corpus,
                    visit=visit,
                    task=tasks[codes[turn % len(codes)]],
                    code=(code := f"{visit.participant.code}-{turn}"),
                    imported_path=f"{code}.wav",
                    sha256=rng.randbytes(32).hex(),
                    seconds=60,
                    peaks=rng.randbytes(600),
                    contour=rng.randbytes(20 * rng.randint(30, 90)),
                )
                for turn, visit in itertools.islice(turns, round(len(visits) * count / participant_count))
            ]
    site.corpus, site.recording = site.corpora[0], _insert_rows(site.recordings)[0]
    _insert_rows(
        _build_transcript(row, site.size.seconds if row == site.recording else 60) for row in site.recordings
    )
    variable = site.corpus.variables.create(name="site", kind="category")
    visits = rows.Visit.objects.filter(participant__corpus=site.corpus)
    _insert_rows(
        rows.VariableValue(variable=variable, visit=visit, text="AB"[visit.pk % 2]) for visit in visits
    )
    site.teacher = rows.Source.objects.create(name=f"{site.name}-teacher")
    _insert_rows(_build_explanation(site.teacher, row, row.visit.label) for row in site.recordings)


def _build_transcript(recording, seconds):
    phrases = TEXTS[recording.pk % len(TEXTS)][0].split("，") * math.ceil(seconds / 60)
    step = seconds / len(phrases)
    segments = [
        {"text": text, "start": index * step, "end": (index + 1) * step, "speaker": ""}
        for index, text in enumerate(phrases)
    ]
    return rows.Transcript(recording=recording, text="，".join(phrases), segments=segments, origin="imported")


def _build_explanation(source, recording, prediction):
    text = TEXTS[recording.pk % len(TEXTS)][2 if source.run_id else 1]
    return rows.Explanation(source=source, recording=recording, text=text, prediction=prediction)


def _add_audio(site):
    featured, second, *others = site.recordings
    for recording, seconds in ((second, 0.5), (featured, site.size.seconds)):
        staged = stage_audio(write_wav(settings.UPLOADS_DIR / "sound.wav", seconds), recording.directory)
        recording.directory.with_suffix(".json").unlink()
        recording.seconds, recording.peaks = staged.seconds, bytes.fromhex(staged.peaks)
        recording.save()
    (settings.UPLOADS_DIR / "sound.wav").unlink()
    files = list(second.directory.iterdir())
    for recording in others:
        recording.directory.mkdir()
        for file in files:
            os.link(file, recording.directory / file.name)


def _add_experiment(site):
    """Joint against separate training, with the two controls."""
    plan_fields = {"name": site.name, "preset": "joint", "corpora": [row.name for row in site.corpora]}
    plan = plans.validate_plan(
        plan_fields | {"seeds": plans.SEEDS[: site.size.seeds], "targets": site.teacher.name}
    )
    site.experiment = rows.Experiment.objects.create(name=site.name, preset="joint", plan=plan)
    conditions = {}
    for row in site.recordings:
        conditions.setdefault((row.corpus, row.task), []).append(row)
    runs = []
    for name, methods in plans.expand_plan_methods(plan).items():
        for tested in [list(conditions)] if name == plans.JOINT else [[row] for row in conditions]:
            for method in methods:
                runs.append(_add_run(site, method, [row for key in tested for row in conditions[key]]))
                _insert_rows(
                    rows.Cell(experiment=site.experiment, method=name, corpus=corpus, task=task, run=runs[-1])
                    for corpus, task in tested
                )
    site.run = runs[0]
    site.model = site.run.sources.get()
    site.run.directory.mkdir(parents=True)
    (site.run.directory / METADATA_FILE_NAME).write_text("{}")
    (site.run.directory / WEIGHTS_FILE_NAME).write_bytes(bytes(int(WEIGHTS_BYTES * min(site.size.times, 1))))


def _add_run(site, method, recordings):
    rng, targets = site.rng, site.teacher if method.kind == "dual-head" else None
    history = [
        asdict(Epoch(index, 2 / index, 2.2 / index, 1 - 0.5 / index, None, None)) for index in range(1, 11)
    ]
    run = rows.Run.objects.create(
        method=method.kind,
        settings=method.settings,
        data=" + ".join(sorted({row.corpus.name for row in recordings})),
        targets=targets,
        job=_insert_rows([_build_job("train")])[0],
        history=history if targets else [],
        best_epoch=10 if targets else None,
        fingerprint=rng.randbytes(32).hex(),
    )
    rows.Job.objects.filter(run=run).update(result={"run": run.pk, "failures": [], "extractors": [""]})
    _insert_rows(
        rows.RunRecording(run_id=run.pk, recording_id=row.pk, split=row.visit.participant.split)
        for row in recordings
    )
    tested = [row for row in recordings if row.visit.participant.split == "test"]
    predictions = _insert_rows(
        rows.Prediction(run=run, recording=row, **_draw_prediction(row, rng)) for row in tested
    )
    if targets:
        source = rows.Source.objects.create(name=f"run-{run.pk}", kind="run", run=run, saw_label=False)
        _insert_rows(_build_explanation(source, row.recording, row.label) for row in predictions)
        words = {
            "keywords": ["停顿", "重复"],
            "target_keywords": ["停顿", "找词"],
            "extractor": LOCAL_EXTRACTOR_NAME,
        }
        _insert_rows(
            rows.GenerationScore(prediction=row, **words, **_draw_similarity(rng)) for row in predictions
        )
    return run


def _draw_prediction(recording, rng):
    weights = {
        label: rng.random() + 0.4 * (label == recording.visit.label)
        for label in recording.corpus.classes.split(",")
    }
    shares = {f"p_{label.lower()}": weight / sum(weights.values()) for label, weight in weights.items()}
    return {"label": max(weights, key=weights.get), "trained_on": False, **shares}


def _draw_similarity(rng):
    return {name: rng.uniform(0.7, 1) for name in ("f1", "f1_truncated", "hit_rate")}


def _add_studies(site):
    """A plain and a blinded one, with one participant left to rate, and one that has not opened."""
    options = {
        "splits": [(corpus, "test") for corpus in site.corpora[:2]],
        "arms": [(site.teacher, True), (site.model, False)],
        "raters": site.raters,
        "overlap": site.size.overlap,
        "actor": None,
    }
    site.study = studies.create_study(name=f"{site.name}-plain", **options)
    site.blinded = studies.create_study(
        name=f"{site.name}-blinded", blinded=True, quote_links=True, **options
    )
    site.unopened = studies.create_study(name=f"{site.name}-unopened", blinded=True, **options)
    answers = itertools.product(site.unopened.arms.all(), site.unopened.criteria.all())
    practice.set_practice_case(
        study=site.unopened,
        recording=site.recording,
        references=dict.fromkeys(answers, (4, "")),
        take_out_of_study=True,
        actor=None,
    )
    for study in (site.study, site.blinded):
        studies.open_study(study=study, actor=None)
        _add_ratings(site, study)
    site.assignment, site.blinded_assignment = (
        rows.Assignment.objects.filter(case__study=study, case__recording=site.recording).first()
        for study in (site.study, site.blinded)
    )


def _add_ratings(site, study):
    """A third of the teacher's texts are revised, and one case in fifty is flagged."""
    rng, arms, criteria = (
        site.rng,
        list(study.arms.select_related("source")),
        list(study.criteria.all()),
    )
    assignments = rows.Assignment.objects.filter(case__study=study).exclude(
        case__recording__visit=site.recording.visit
    )
    teacher_explanations = {row.recording_id: row for row in site.teacher.explanations.all()}
    submissions, ratings, revisions, marks = [], [], [], []
    for number, (pk, turn, recording) in enumerate(assignments.values_list("pk", "turn", "case__recording")):
        for step, page in enumerate(get_arms_by_step(arms, study.blinded, turn), 1):
            effort = {"seconds": rng.uniform(40, 200), "played": "1" * 80 + "0" * 20}
            submissions.append(
                submission := rows.Submission(assignment_id=pk, step=step, token="tab:1", **effort)
            )
            if number % 50 == 4:
                submission.flag, submission.flag_scope = "录音里没有人说话。", "recording"
                break
            for arm in page:
                answer = {"submission": submission, "arm": arm}
                scores = rng.choices(range(1, 6), (1, 2, 7, 30, 60), k=len(criteria))
                ratings += [
                    rows.Rating(**answer, criterion=criterion, score=score)
                    for criterion, score in zip(criteria, scores, strict=True)
                ]
                if arm.revisable and number % 3 == 0:
                    text = teacher_explanations[recording].text.replace("受试者", "被试", 2) + "建议随访。"
                    revisions.append(
                        rows.Revision(**answer, explanation=teacher_explanations[recording], text=text)
                    )
                    marks.append(rows.Mark(**answer, start=3, end=12))
    for row in (submissions, ratings, revisions, marks):
        _insert_rows(row)
    _insert_rows(
        rows.TextScore(revision=row, extractor=LOCAL_EXTRACTOR_NAME, **_draw_similarity(rng))
        for row in revisions
    )
    _insert_rows(
        rows.Draft(
            assignment_id=row.assignment_id,
            step=row.step,
            tab="tab",
            sequence=1,
            fields={},
            seconds=row.seconds,
            submitted=True,
        )
        for row in submissions
    )


def _add_screenings(site):
    visits = {}
    for row in site.recordings:
        if row.corpus == site.corpus:
            visits.setdefault(row.visit, []).append(row)
    # Staff can hear only collected recordings, which have no imported path.
    rows.Recording.objects.filter(pk=site.recording.pk).update(imported_path="")
    site.registration, *_rest = _insert_rows(
        rows.Registration(visit=visit, language="zh", confirmed_by=site.staff) for visit in visits
    )
    jobs = _insert_rows(_build_job("screen") for _index in range(site.size.scale_count(SCREENINGS)))
    screenings = _insert_rows(
        rows.Screening(visit=visit, run=site.run, job=job) for job, visit in zip(jobs, visits, strict=False)
    )
    for screening in screenings:
        screening.job.result = {"screening": screening.pk}
    rows.Job.objects.bulk_update(jobs, ["result"])
    _insert_rows(
        rows.Finding(
            screening=screening, recording=row, explanation=TEXTS[0][2], **_draw_prediction(row, site.rng)
        )
        for screening in screenings
        for row in visits[screening.visit]
    )
    site.screening = screenings[0]


def _add_history(site):
    scored = {"arguments": {"study": site.study.pk}, "study": site.study, "result": {"done": 1}}
    site.job = _insert_rows(_build_job("score", **scored) for _index in range(site.size.scale_count(JOBS)))[0]
    submissions = rows.Submission.objects.filter(assignment__rater__in=site.raters).values_list(
        "pk", flat=True
    )
    subjects = {
        "case.submitted": [f"submission:{pk}" for pk in submissions],
        "recording.sent": [f"recording:{row.pk}" for row in site.recordings],
        "recording.played": [f"recording:{row.pk}" for row in site.recordings],
        "user.signed_in": [f"user:{row.pk}" for row in site.raters],
    }
    _insert_rows(
        rows.AuditEvent(
            actor=site.rng.choice(site.raters).username,
            action=action,
            subject=site.rng.choice(subjects[action]),
        )
        for action in itertools.islice(itertools.cycle(subjects), site.size.scale_count(AUDIT_EVENTS))
    )
