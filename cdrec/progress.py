"""Progress of long work. The library logs it now and then, and the command line shows a bar in its place."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

logger = logging.getLogger(__name__)

_SECONDS_BETWEEN_LOG_LINES = 20
type Show = Callable[[float, str], None]  # takes how much is done, and a status
type Display = Callable[[str, float | None], AbstractContextManager[Show]]  # takes a label and the total


@contextmanager
def _logged(label: str, total: float | None) -> Iterator[Show]:
    last = time.monotonic()

    def show(done: float, status: str) -> None:
        nonlocal last
        if status and time.monotonic() - last > _SECONDS_BETWEEN_LOG_LINES:
            last = time.monotonic()
            logger.info(f"{label}: {status}")

    yield show


display: ContextVar[Display] = ContextVar("display", default=_logged)


def progress(label: str, total: float | None) -> AbstractContextManager[Show]:
    """A context that yields the function which reports how far the work is."""
    return display.get()(label, total)
