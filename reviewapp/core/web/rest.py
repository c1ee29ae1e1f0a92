"""Permissions, pagination, error handling and helpers for the REST API."""

from collections.abc import Iterable, Sequence
from typing import Any

from rest_framework.exceptions import ParseError
from rest_framework.pagination import PageNumberPagination
from rest_framework.permissions import BasePermission
from rest_framework.relations import SlugRelatedField
from rest_framework.request import Request
from rest_framework.response import Response

from modeling.errors import UserFacingError
from reviewapp.core.web.permissions import is_admin


class IsAdmin(BasePermission):
    def has_permission(self, request: Request, view: Any) -> bool:
        return is_admin(request.user)


class DefaultPagination(PageNumberPagination):
    page_size = 100
    page_size_query_param = "page_size"
    max_page_size = 1000


def handle_exception(error: Exception, context: Any) -> Response | None:
    from rest_framework.views import exception_handler  # It imports this module.

    return exception_handler(ParseError(str(error)) if isinstance(error, UserFacingError) else error, context)


def build_records(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(columns, row, strict=True)) for row in rows]


def build_slug_field(rows: Any, field: str = "name", **options: Any) -> Any:
    return SlugRelatedField(slug_field=field, queryset=rows, **options)


def validate_data(serializer_class: Any, data: Any) -> dict[str, Any]:
    serializer = serializer_class(data=data)
    serializer.is_valid(raise_exception=True)
    return dict(serializer.validated_data)
