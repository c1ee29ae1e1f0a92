from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.utils.translation import gettext as _

from reviewapp.audit.services import record_event
from reviewapp.core.tables.writers import FORMATS
from reviewapp.management import base
from reviewapp.models import Study
from reviewapp.studies.results.queries.data_dictionary import build_dictionary_table
from reviewapp.studies.results.queries.exports import build_ratings_table, build_scores_table
from reviewapp.studies.results.queries.summaries import count_unsubmitted_changes


class Command(base.Command):
    help = "Export a study's ratings: a row per submitted case, rater and source."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("study", help="The study's name.")
        parser.add_argument("--format", choices=FORMATS, help="By default, the output's extension, or csv.")
        parser.add_argument("--output", type=Path, help="By default, standard output.")
        table_options = parser.add_mutually_exclusive_group()
        table_options.add_argument("--scores-only", action="store_true", help="Leave out all free text.")
        table_options.add_argument("--dictionary", action="store_true", help="Export what each column means.")

    def handle(self, *args: Any, **options: Any) -> None:
        study, output = base.get_by_name(Study.objects.all(), options["study"]), options["output"]
        extension = options["format"] or (output.suffix[1:].lower() if output else "")
        rows = build_scores_table if options["scores_only"] else build_ratings_table
        table = build_dictionary_table if options["dictionary"] else rows
        # Before the first byte, because a closed pipe ends the command during the write.
        record_event(None, "ratings.exported", study)
        base.write_output(FORMATS.get(extension, FORMATS["csv"]).write(*table(study)), output)
        if not options["dictionary"] and (change_count := count_unsubmitted_changes(study)):
            message = _(
                "Cases changed after submission but not submitted again: %(changed_case_count)s. "
                "The figures and exports use the submitted answers."
            )
            self.stderr.write(message % {"changed_case_count": change_count})
