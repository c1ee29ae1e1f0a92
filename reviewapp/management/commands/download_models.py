from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.utils.translation import gettext as _

from modeling.pretrained import hub
from modeling.pretrained.catalog import BACKBONES, BERTSCORE_MODEL
from reviewapp.management import base


class Command(base.Command):
    help = "Download pretrained models into a directory, for transfer to an offline server."
    needs_tables = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("folder", type=Path, nargs="?", help="Default: this machine's models directory.")
        parser.add_argument(
            "--backbone",
            action="append",
            default=[],
            choices=BACKBONES,
            help="Download every model of this backbone.",
        )
        parser.add_argument(
            "--model", action="append", default=[], metavar="NAME", help="Any model, by its hub name."
        )

    def handle(self, *args: Any, **options: Any) -> None:
        directory, names, backbones = (
            options["folder"] or hub.get_models_directory(),
            options["model"],
            options["backbone"],
        )
        if not (names or backbones):
            names, backbones = [BERTSCORE_MODEL], ["compact"]
        for backbone in backbones:
            for role, spec in BACKBONES[backbone].roles.items():
                if spec.default:
                    names.append(spec.default)
                else:
                    self.stderr.write(
                        _("“%(role)s” is on no hub. Fetch it by hand: see docs/backbones.md.")
                        % {"role": role}
                    )
        patterns_by_name = {
            role.default: role.patterns for spec in BACKBONES.values() for role in spec.roles.values()
        }
        for name in dict.fromkeys(names):
            self.stdout.write(
                str(hub.download_model(name, directory, patterns_by_name.get(name, hub.PATTERNS)))
            )
