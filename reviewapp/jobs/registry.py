"""The registry that maps `Job.kind` to a dataclass of arguments, and through it to a handler."""

from collections.abc import Callable, Collection
from dataclasses import Field, dataclass, fields
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar, Self, get_args

from django.conf import settings
from django.db import DEFAULT_DB_ALIAS
from django.db.models import Model

from reviewapp.models import Corpus, Job, Recording, Run, Source, Study

# An argument with one of these names is also stored in the foreign key of `Job` with that name.
REFERENCE_MODELS = {"corpus": Corpus, "study": Study, "recording": Recording}
# These need no foreign key: a job loads a run's weights and writes to a source.
UNREFERENCED_MODELS = (Run, Source)

_arguments_types: dict[str, type[JobArguments]] = {}


@dataclass(frozen=True)
class JobArguments:
    """Base class for the arguments of a job kind. A field holds a JSON value or a model instance.

    Field names are the keys of `Job.arguments`, so a field that is added later needs a default.
    `register_job_kind` sets the class variables.
    """

    kind: ClassVar[str]
    handler: ClassVar[str]
    queue: ClassVar[str]
    keeps_process: ClassVar[bool]
    reads_participant_data: ClassVar[bool]
    unredacted: ClassVar[Collection[str]]

    @classmethod
    def from_job(cls, job: Job) -> Self:
        """Deserialize `job.arguments`. Model instances have deferred fields, so this runs no query."""
        values = {
            field.name: job.arguments[field.name] for field in fields(cls) if field.name in job.arguments
        }
        for field in fields(cls):
            if (model := _get_model(field)) and values.get(field.name):
                values[field.name] = model.from_db(DEFAULT_DB_ALIAS, ["id"], [values[field.name]])
        return cls(**values)

    def serialize(self) -> dict[str, Any]:
        """Return the value for `Job.arguments`, with each model instance replaced by its primary key."""
        return {name: value.pk if isinstance(value, Model) else value for name, value in vars(self).items()}

    def get_references(self) -> dict[str, Any]:
        """Return the values of the job's foreign keys, by field name."""
        return {name: value for name, value in vars(self).items() if name in REFERENCE_MODELS}

    def get_temporary_paths(self) -> list[Path]:
        """Return the job's own files and directories, which a withdrawal deletes."""
        return []

    @staticmethod
    def redact_result(result: dict[str, Any], placeholder: str) -> None:
        """Overwrite the text in `result` that can describe a participant without containing their code."""


def register_job_kind[Arguments: JobArguments](
    kind: str,
    *,
    handler: str,
    queue: str = "quick",
    keeps_process: bool = False,
    reads_participant_data: bool = True,
    unredacted: Collection[str] = (),
) -> Callable[[type[Arguments]], type[Arguments]]:
    """Register the decorated dataclass as the arguments of `kind`. Its module must be in `JOB_MODULES`.

    handler: the dotted path of `function(job, arguments, progress) -> result`. Only the process that runs
        the job imports it.
    queue: one of `Job.QUEUES`.
    keeps_process: reuse the worker's subprocess for the next job, so that a model stays loaded.
    reads_participant_data: if true, every withdrawal stops a job of this kind that has no foreign key.
    unredacted: the arguments, and "subject", that never identify a participant. A withdrawal redacts
        all others.
    """

    def register(cls: type[Arguments]) -> type[Arguments]:
        for field in fields(cls):
            model = _get_model(field)
            if model is not REFERENCE_MODELS.get(field.name) and model not in UNREFERENCED_MODELS:
                raise TypeError(
                    f"{cls.__name__}.{field.name}: {field.type} matches no foreign key of Job, so a "
                    f"withdrawal would not find the job. Expected one of {REFERENCE_MODELS}."
                )
        cls.kind, cls.handler, cls.queue, cls.keeps_process = kind, handler, queue, keeps_process
        cls.reads_participant_data, cls.unredacted = reads_participant_data, unredacted
        _arguments_types[kind] = cls
        return cls

    return register


def get_arguments_type(kind: str) -> type[JobArguments]:
    """Return the class registered for `kind`. Imports `settings.JOB_MODULES` only until it is found."""
    for module in settings.JOB_MODULES:
        if kind not in _arguments_types:
            import_module(module)
    return _arguments_types[kind]


def load_arguments(job: Job) -> JobArguments:
    return get_arguments_type(job.kind).from_job(job)


def _get_model(field: Field) -> type[Model] | None:
    """Return the model class in the annotation of `field`, such as `Source` in `Source | None`."""
    types = get_args(field.type) or [field.type]
    return next((type_ for type_ in types if isinstance(type_, type) and issubclass(type_, Model)), None)
