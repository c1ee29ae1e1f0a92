from reviewapp.models.accounts import User
from reviewapp.models.answers import Draft, Mark, Rating, Revision, Submission, TextScore
from reviewapp.models.audit import AuditEvent
from reviewapp.models.collection import Registration
from reviewapp.models.corpora import Corpus, LabelChange, Participant, Recording, Split, Visit
from reviewapp.models.experiments import Cell, Experiment
from reviewapp.models.explanations import Explanation, Source
from reviewapp.models.imports import PendingImport, UndoRecord
from reviewapp.models.jobs import Job
from reviewapp.models.llm import Permission, PromptOverride, Reply
from reviewapp.models.lockouts import Lockout
from reviewapp.models.operations import Backup, WithdrawalRecord, Worker
from reviewapp.models.runs import GenerationScore, Prediction, Run, RunRecording
from reviewapp.models.screenings import Finding, Screening
from reviewapp.models.speech_tasks import CorpusTask, SpeechTask
from reviewapp.models.studies import Arm, Assignment, Case, Criterion, Reference, Study
from reviewapp.models.transcripts import Transcript
from reviewapp.models.variables import Variable, VariableValue

__all__ = [
    "Arm",
    "Assignment",
    "AuditEvent",
    "Backup",
    "Case",
    "Cell",
    "Corpus",
    "CorpusTask",
    "Criterion",
    "Draft",
    "Experiment",
    "Explanation",
    "Finding",
    "GenerationScore",
    "Job",
    "LabelChange",
    "Lockout",
    "Mark",
    "Participant",
    "PendingImport",
    "Permission",
    "Prediction",
    "PromptOverride",
    "Rating",
    "Recording",
    "Reference",
    "Registration",
    "Reply",
    "Revision",
    "Run",
    "RunRecording",
    "Screening",
    "Source",
    "SpeechTask",
    "Split",
    "Study",
    "Submission",
    "TextScore",
    "Transcript",
    "UndoRecord",
    "User",
    "Variable",
    "VariableValue",
    "Visit",
    "WithdrawalRecord",
    "Worker",
]
