"""Path resolution that cannot escape a base directory."""

from pathlib import Path, PureWindowsPath

from django.utils.translation import gettext as _

from modeling.errors import InvalidInputError


def resolve_within(directory: Path, name: str) -> Path:
    """Return `directory/name`. Raise if a drive, ".." or a symbolic link leads outside `directory`."""
    target = (directory / name.replace("\\", "/")).resolve()
    has_drive = PureWindowsPath(name).drive and not Path(name).drive
    if has_drive or not target.is_relative_to(directory.resolve()):
        raise InvalidInputError(_("The path %(name)s leads outside the corpus's folder.") % {"name": name})
    return target
