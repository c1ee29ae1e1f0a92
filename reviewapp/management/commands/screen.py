from argparse import ArgumentParser
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from django.utils.translation import gettext as _

from modeling.errors import InvalidInputError
from modeling.records import Sample
from modeling.storage import hash_file
from reviewapp.clinic.handlers import compute_findings
from reviewapp.clinic.queries.screening_report import render_report_page
from reviewapp.clinic.queries.screening_result import ScreeningResult
from reviewapp.clinic.services import screenings
from reviewapp.corpora.services.samples import build_sample
from reviewapp.management.base import ReportingCommand, get_by_name, write_output
from reviewapp.models import Finding, Recording, Run, SpeechTask
from reviewapp.templatetags.display import format_percent
from reviewapp.training.services import predictions


class Command(ReportingCommand):
    help = "Screen one person's recordings with a trained run. Nothing is stored."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("audio", nargs="+", type=Path, metavar="AUDIO")
        parser.add_argument("--run", type=int, required=True, help="The run's number.")
        parser.add_argument(
            "--task",
            action="append",
            required=True,
            metavar="CODE",
            help="Once for all files, or once for each file, in order.",
        )
        parser.add_argument(
            "--language", choices=("zh", "en"), default="zh", help="Of the speech. Default: zh."
        )
        parser.add_argument(
            "--report", type=Path, metavar="FILE", help="Also write the printable report, as HTML."
        )

    def handle(self, *args: Any, **options: Any) -> None:
        run, paths = get_by_name(Run.objects.all(), options["run"], "pk"), options["audio"]
        screenings.check_screening_run(run)
        if options["report"]:
            screenings.check_recording_count(len(paths))
        tasks = [get_by_name(SpeechTask.objects.all(), code.upper(), "code") for code in options["task"]]
        audio = screenings.pair_files_with_tasks([(path, str(path)) for path in paths], tasks)
        pairs = [_build_unsaved_finding(run, file, options["language"]) for file in audio]
        compute_findings(run, pairs, lambda *_progress: None)
        self.screening_result = result = ScreeningResult(run, [finding for finding, _sample in pairs])
        self.report(result.as_dict(), options)
        if options["report"]:
            write_output([render_report_page(result, None, as_file=True).encode()], options["report"])
        if not result.label:
            problems = dict.fromkeys(problem for finding in result.findings for problem in finding.problems)
            raise InvalidInputError(" ".join([_("No recording could be judged."), *problems]))

    def describe(self, result: dict[str, Any]) -> Iterator[str]:
        marks = {"cut": _("Cut short"), "contradicts": _("Text argues for another category")}
        for finding in result["results"]:
            probabilities = "  ".join(
                f"{label} {format_percent(probability)}"
                for label, probability in (finding["probabilities"] or {}).items()
            )
            label = finding["label"] or _("No verdict")
            yield f"{finding['recording']} ({finding['task']}): {label}  {probabilities}".rstrip()
            notes = [*finding["problems"], *(f"[{text}]" for mark, text in marks.items() if finding[mark])]
            yield from (f"  {line}" for line in [*notes, finding["explanation"]] if line)
        if self.screening_result.label:
            yield (
                _("Vote across tasks")
                + f": {self.screening_result.label_name}  {self.screening_result.agreement_text}"
            )
            yield from (*result["cautions"], self.screening_result.accuracy_text, result["notice"])


def _build_unsaved_finding(
    run: Run, audio: screenings.ScreeningAudio, language: str
) -> tuple[Finding, Sample]:
    if not audio.path.is_file():
        raise InvalidInputError(f"{audio.name}: {_('The file was not found.')}")
    digest = hash_file(audio.path)
    copies = Recording.objects.filter(sha256=digest)
    finding = Finding(
        recording=Recording(code=audio.name, task=audio.task, language=language, sha256=digest),
        trained_on=bool(predictions.find_trained_on_recordings(run, copies)),
    )
    return finding, build_sample(
        finding.recording, audio.task.instruction, id="", participant="", audio=audio.path
    )
