"""The errors that users are meant to read."""

import logging

logger = logging.getLogger(__name__)


class CdrecError(Exception):
    """Bad input or an impossible request. Commands print the message and no traceback."""


class NoRowsError(CdrecError):
    """An input is empty, or has no row that counts."""


class WriteError(CdrecError):
    """The disk failed, and not the job: the same command can succeed later."""


class DeviceError(CdrecError):
    """The GPU failed, and not the job. This process should not use it again."""


class OutOfMemoryError(CdrecError):
    """The job needs more memory than is free now."""


class DivergenceError(CdrecError):
    """Training left the finite numbers, as it would again with the same settings."""


class TooLittleDataError(CdrecError):
    """The model has nothing to learn from, where a simpler one could still run."""


def reported(error: Exception) -> str:
    """One line about an error that the work survives. An unexpected one is logged with its traceback."""
    if isinstance(error, CdrecError):
        return str(error)
    logger.error("Unexpected error", exc_info=error)
    return f"{type(error).__name__}: {error}"
