"""Convert the cells of a kept column to the values of a typed variable."""

import datetime
import re
from collections.abc import Collection
from contextlib import suppress

from django.utils.translation import gettext as _

from modeling.errors import InvalidInputError
from reviewapp.models import Variable
from reviewapp.models.variables import MAX_VALUE_LENGTH, Value

MAX_CATEGORY_COUNT = 20
# A leading zero or more than 15 digits indicates a code, which a float would alter.
NUMBER_PATTERN = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?")
DATE_PATTERN = re.compile(r"([0-9]{4})[-/.年]([0-9]{1,2})[-/.月]([0-9]{1,2})日?")
FULL_WIDTH_TO_ASCII = str.maketrans("０１２３４５６７８９．－／", "0123456789.-/")


def infer_kind(cells: Collection[str]) -> str:
    """Return the kind of a new variable whose distinct non-blank cells are `cells`."""
    if all(map(_is_number, cells)):
        return Variable.Kind.NUMBER
    if all(map(_parse_date, cells)):
        return Variable.Kind.DATE
    return Variable.Kind.CATEGORY if len(cells) <= MAX_CATEGORY_COUNT else Variable.Kind.TEXT


def find_type_outlier(cells: Collection[str]) -> str | None:
    """Return a cell that prevents a numeric or date type, if at least half of `cells` have that type."""
    for has_type in (_is_number, _parse_date):
        outliers = [cell for cell in cells if not has_type(cell)]
        if 0 < len(outliers) <= len(cells) / 2:
            return min(outliers)
    return None


def parse_value(variable: Variable, cell: str) -> Value:
    if len(cell) > MAX_VALUE_LENGTH:
        raise InvalidInputError(_("This is longer than %(limit)d characters.") % {"limit": MAX_VALUE_LENGTH})
    if variable.value_field == "text":
        return cell
    if variable.kind == Variable.Kind.NUMBER and _is_number(cell):
        return float(cell.translate(FULL_WIDTH_TO_ASCII))
    if variable.kind == Variable.Kind.DATE and (date := _parse_date(cell)):
        return date
    raise InvalidInputError(
        _("“%(text)s” is not a valid value of the variable %(name)s, whose type is “%(kind)s”.")
        % {"text": cell[:50], "name": variable.name, "kind": variable.get_kind_display()}
    )


def _is_number(cell: str) -> bool:
    return bool(NUMBER_PATTERN.fullmatch(cell.translate(FULL_WIDTH_TO_ASCII)))


def _parse_date(cell: str) -> datetime.date | None:
    if match := DATE_PATTERN.fullmatch(cell.translate(FULL_WIDTH_TO_ASCII)):
        with suppress(ValueError):
            return datetime.date(*map(int, match.groups()))
    return None
