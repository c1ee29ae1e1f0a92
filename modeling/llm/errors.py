"""Provider failures. A RequestError fails one item of a job, and a ServiceError stops the job."""

from modeling.errors import UserFacingError
from modeling.messages import _


class RequestError(UserFacingError):
    """One request produced no usable response. Requests for other items may succeed."""


class InvalidResponseError(RequestError):
    """The response is malformed, empty, truncated or filtered, or its content fails validation."""


class MalformedResponseError(InvalidResponseError):
    """A field of the response is missing or has the wrong type."""

    def __init__(self, host: str, field: str) -> None:
        message = _("The response from %(host)s has no valid “%(field)s”.")
        super().__init__(message % {"host": host, "field": field})


class ServiceError(UserFacingError):
    """Every request to the service would fail in the same way."""


class HostNotAllowedError(ServiceError):
    """The host is neither internal nor allowed for the corpus. Nothing was sent."""


class ServiceUnavailableError(ServiceError):
    """The service is unreachable, overloaded or rate-limited, and the retries have ended."""


class AuthenticationError(ServiceError):
    """The provider rejected the API key."""


class QuotaExceededError(ServiceError):
    """The account has no credit left, or has reached its daily quota."""


class UnsupportedResponseFormatError(ServiceError):
    """The transcription endpoint rejected the requested `response_format`."""
