"""The error that users are meant to read."""


class CdrecError(Exception):
    """Bad input or an impossible request. Commands print the message and no traceback."""
