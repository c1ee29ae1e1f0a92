"""Reject an oversized request from its headers: Waitress buffers the whole body before calling Django.

Waitress has no hook for this, so its parser is subclassed. Run test_body_limit.py after upgrading it.
"""

import shutil
from copy import copy
from importlib import import_module

from django.conf import settings
from django.contrib.auth import get_user
from django.http import HttpRequest, parse_cookie
from django.utils.translation import gettext as _
from rest_framework.exceptions import APIException
from rest_framework.views import APIView
from waitress.adjustments import Adjustments
from waitress.channel import HTTPChannel
from waitress.parser import HTTPRequestParser
from waitress.utilities import Error, RequestEntityTooLarge

from reviewapp.core.infrastructure_errors import get_disk_full_message
from reviewapp.core.web.permissions import is_clinic_user

# The limit without upload permission. It exceeds the largest phone recording, which needs no account.
DEFAULT_MAX_BODY_BYTES = 64 * 2**20
# A body is on disk twice: in Waitress's buffer, and as Django's uploaded files.
DISK_COPY_COUNT = 2


class InsufficientStorage(Error):
    code, reason = 507, "Insufficient Storage"


class BodyLimitParser(HTTPRequestParser):
    adj: Adjustments

    def parse_header(self, header_plus: bytes) -> None:
        super().parse_header(header_plus)
        if (self.chunked or self.content_length >= DEFAULT_MAX_BODY_BYTES) and not _has_upload_permission(
            self.headers
        ):
            self.adj = copy(self.adj)
            self.adj.max_request_body_size = DEFAULT_MAX_BODY_BYTES
        elif self.content_length > self.adj.inbuf_overflow and not _has_disk_space(self.content_length):
            self.error, self.completed = InsufficientStorage(get_disk_full_message()), True

    def received(self, data: bytes) -> int:
        consumed_bytes = super().received(data)
        if isinstance(self.error, RequestEntityTooLarge):
            self.error.body = _(
                "An upload can be up to 8 GB once an admin or clinic staff has signed in, "
                "and otherwise up to 64 MB."
            )
        return int(consumed_bytes)


class BodyLimitChannel(HTTPChannel):
    parser_class = BodyLimitParser


def _has_disk_space(body_bytes: int) -> bool:
    return DISK_COPY_COUNT * body_bytes < shutil.disk_usage(settings.UPLOADS_DIR).free


def _has_upload_permission(headers: dict[str, str]) -> bool:
    request = HttpRequest()
    request.method, request.META = "GET", {"HTTP_AUTHORIZATION": headers.get("AUTHORIZATION", "")}
    session_key = parse_cookie(headers.get("COOKIE", "")).get(settings.SESSION_COOKIE_NAME)
    request.session = import_module(settings.SESSION_ENGINE).SessionStore(session_key)
    request.user = get_user(request)
    try:
        return is_clinic_user(APIView().initialize_request(request).user)
    except APIException:
        return False
