"""The errors that users are meant to read."""


class CdrecError(Exception):
    """Bad input or an impossible request. Commands print the message and no traceback."""


class WriteError(CdrecError):
    """The disk failed, and not the job: the same command can succeed later."""


class DivergenceError(CdrecError):
    """Training left the finite numbers, as it would again with the same settings."""
