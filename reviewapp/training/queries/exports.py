"""A run's predictions and weights as downloads."""

import zipfile
from tempfile import TemporaryFile
from typing import IO, Any

from django.conf import settings
from django.utils.translation import gettext as _

from modeling.errors import InvalidStateError
from modeling.runs import METADATA_FILE_NAME, WEIGHTS_FILE_NAME
from reviewapp.models import Run
from reviewapp.models.common import PROBABILITY_FIELDS

PREDICTION_FIELDS = {
    "corpus": "recording__corpus__name",
    "participant_id": "recording__visit__participant__code",
    "recording_id": "recording__code",
    "task": "recording__task__code",
    "seed": "run__settings__seed",
    "label": "recording__visit__label",
    **{name: name for name in PROBABILITY_FIELDS},
    "predicted": "label",
    "split": "recording__visit__participant__split",
    **{name: name for name in ("reader", "trained_on", "error")},
}


def build_predictions_table(run: Run) -> tuple[list[str], Any]:
    return list(PREDICTION_FIELDS), run.predictions.order_by("recording").values_list(
        *PREDICTION_FIELDS.values()
    )


def create_run_archive(run: Run) -> IO[bytes]:
    """Return a temporary ZIP file of the directory that `modeling.neural.prediction.load` reads."""
    if not run.trained:
        raise InvalidStateError(_("This run has not finished training."))
    if not all((run.directory / name).is_file() for name in (METADATA_FILE_NAME, WEIGHTS_FILE_NAME)):
        raise InvalidStateError(
            _("This run's weights are no longer in the data folder. Restore them, or train again.")
        )
    archive_file = TemporaryFile(dir=settings.UPLOADS_DIR)  # noqa: SIM115
    with zipfile.ZipFile(archive_file, "w") as archive:
        for name in (METADATA_FILE_NAME, WEIGHTS_FILE_NAME):
            archive.write(run.directory / name, f"run-{run.pk}/{name}")
    archive_file.seek(0)
    return archive_file
