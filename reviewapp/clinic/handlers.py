"""Check the audio of a screening and classify the recordings that contain speech."""

import gc
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from django.utils.translation import gettext as _

from modeling import records
from modeling.audio import quality
from modeling.audio import waveform as audio
from modeling.errors import InvalidStateError, UserFacingError
from modeling.labels import CLASSES
from modeling.normalization import remove_nul
from reviewapp.clinic.queries.screening_result import ScreeningResult
from reviewapp.clinic.services.screenings import ScreeningArguments, store_findings
from reviewapp.corpora.services.samples import build_samples
from reviewapp.jobs.runner import ProgressReporter
from reviewapp.models import Finding, Job, Recording, Run, Screening

if TYPE_CHECKING:
    from modeling.neural.prediction import Predictor

MIN_SPEECH_SECONDS = 1

# The most recently used model, by run directory and fingerprint. Workers reuse this process.
_predictor_cache: dict[tuple[Path, str], Predictor] = {}


def run_screening(job: Job, arguments: ScreeningArguments, progress: ProgressReporter) -> dict[str, Any]:
    screening = Screening.objects.filter(job=job).first()
    if screening is None:
        raise InvalidStateError(_("There is no recording to screen."))
    findings = list(screening.findings.select_related("recording"))
    if any(finding.recording.superseded for finding in findings):
        raise InvalidStateError(_("A recording was replaced after this screening was started. Screen again."))
    samples = build_samples(Recording.objects.filter(findings__screening=screening))
    compute_findings(screening.run, [(finding, samples[finding.recording]) for finding in findings], progress)
    test_metrics = ScreeningResult(screening.run, findings).test_metrics
    store_findings(screening=screening, findings=findings, test_metrics=test_metrics)
    done_count = sum(bool(finding.label) for finding in findings)
    return {"screening": screening.pk, "done": done_count, "failed": len(findings) - done_count}


def compute_findings(
    run: Run, pairs: Sequence[tuple[Finding, records.Sample]], progress: Callable[..., None]
) -> None:
    """Set each finding's fields without saving. Audio without speech is not passed to the model."""
    progress(_("Checking the audio"))
    usable = [(finding, sample) for finding, sample in pairs if _check_audio(finding, sample.audio)]
    if not usable:
        return
    predictor = _get_predictor(run, progress)
    # Allow all of the run's classes, whichever classes the recording's corpus declares.
    samples = [
        replace(sample, id=str(index), classes=CLASSES) for index, (_finding, sample) in enumerate(usable)
    ]

    def report_progress(update: records.Progress) -> None:
        progress(
            _("Encoding audio") if update.stage == "features" else _("Predicting"), update.step, update.total
        )

    for prediction in predictor.predict(samples, on_progress=report_progress):
        finding, probabilities = usable[int(prediction.id)][0], prediction.probabilities or {}
        finding.p_hc, finding.p_mci, finding.p_ad = map(probabilities.get, CLASSES)
        finding.label, finding.error = prediction.label or "", prediction.error or ""
        finding.explanation = remove_nul(prediction.explanation or "")
        finding.cut, finding.contradicts = prediction.cut, prediction.contradicts


def _check_audio(finding: Finding, path: Path) -> bool:
    """Set the audio quality fields of `finding`. Return whether the file contains speech."""
    try:
        waveform = audio.decode(path)
    except UserFacingError as error:
        finding.error = str(error)
        return False
    faults = quality.detect_faults(waveform)
    for fault in quality.FAULTS:
        setattr(finding, fault, fault in faults)
    if finding.silent:
        return False
    from modeling.neural.speech_spans import find_speech, normalize_gain, sum_durations

    finding.speechless = sum_durations(find_speech(normalize_gain(waveform))) < MIN_SPEECH_SECONDS
    return not finding.speechless


def _get_predictor(run: Run, progress: Callable[..., None]) -> Predictor:
    key = (run.directory, run.fingerprint)
    if key not in _predictor_cache:
        progress(_("Loading the model"))
        from modeling.neural.prediction import load

        # Free the previous model first: two may not fit in memory.
        _predictor_cache.clear()
        gc.collect()
        _predictor_cache[key] = load(run.directory)
    return _predictor_cache[key]
