"""Exceptions whose message is translated and shown to the user unchanged."""


class UserFacingError(Exception):
    """Base class, caught by pages, the API, commands and the job runner. Raise a subclass."""


class InvalidInputError(UserFacingError):
    """A file, argument or field value is malformed, unknown or exceeds a limit."""


class InvalidStateError(UserFacingError):
    """The input is valid, but the stored data does not allow the operation."""


class ConfigurationError(UserFacingError):
    """A setting, permission, device or model file that the operation requires is missing or invalid."""


class InsufficientMemoryError(UserFacingError):
    """The operation does not fit in main memory or GPU memory."""
