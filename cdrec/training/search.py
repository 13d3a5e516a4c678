"""Search spaces. A recipe's `SEARCH` maps a setting to a `Range` or to a list of choices."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    log: bool = False

    def __str__(self) -> str:
        return f"{self.low:g} to {self.high:g}" + " (log)" * self.log


Space = Mapping[str, Range | Sequence[Any]]
