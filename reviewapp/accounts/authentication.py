"""Authentication backends for the pages and the API."""

from typing import Any

from django.contrib.auth.backends import ModelBackend
from django.core.exceptions import ValidationError
from rest_framework.authentication import TokenAuthentication

from modeling.errors import UserFacingError
from reviewapp.accounts.services import sign_in
from reviewapp.accounts.services.users import hash_token
from reviewapp.models import User


class PasswordBackend(ModelBackend):
    def authenticate(
        self, request: Any, username: str | None = None, password: str | None = None, **_kwargs: Any
    ) -> User | None:
        try:
            return sign_in.sign_in_user(username=username or "", password=password or "")
        except UserFacingError as error:
            raise ValidationError(str(error), code="locked") from None


class HashedTokenAuthentication(TokenAuthentication):
    def authenticate_credentials(self, key: str) -> tuple[Any, Any]:
        return super().authenticate_credentials(hash_token(key))
