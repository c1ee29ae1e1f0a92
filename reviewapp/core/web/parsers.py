import io
import json
from typing import IO, Any

from django.conf import settings
from django.utils.translation import gettext as _
from rest_framework import parsers
from rest_framework.exceptions import ParseError

from modeling.nesting import check_nesting_depth


class JSONParser(parsers.JSONParser):
    """Reject valid JSON that cannot be stored: infinite numbers, lone surrogates and excessive nesting."""

    def parse(self, stream: IO[Any], *args: Any, **kwargs: Any) -> Any:
        body = stream.read(settings.DATA_UPLOAD_MAX_MEMORY_SIZE + 1)
        if len(body) > settings.DATA_UPLOAD_MAX_MEMORY_SIZE:
            raise ParseError(_("The request is larger than 2.5 MB."))
        try:
            data = super().parse(io.BytesIO(body), *args, **kwargs)
            check_nesting_depth(data)
            json.dumps(data, ensure_ascii=False, allow_nan=False).encode()
        except ValueError, RecursionError:
            raise ParseError(
                _("The JSON holds an infinite number or a broken character, or is nested too deeply.")
            ) from None
        return data
