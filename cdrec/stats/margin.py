"""The largest difference that still counts as equivalent."""

import math
from dataclasses import dataclass

from cdrec.errors import CdrecError


@dataclass(frozen=True)
class Margin:
    """An equivalence margin: a share of the reference's mean, or a difference in the metric's units."""

    value: float = 0.05
    relative: bool = True  # to the reference's mean

    @classmethod
    def parse(cls, text: str) -> Margin:
        """Read a margin from text: `5%` is relative, and `0.05` is in the metric's own units."""
        relative = text.strip().endswith("%")
        try:
            value = float(text.strip().removesuffix("%")) / (100 if relative else 1)
        except ValueError:
            value = math.nan
        if not 0 < value <= 1:
            raise CdrecError(
                f"A margin is a share of the reference such as 5%, or a difference such as 0.05; not {text!r}."
            )
        return cls(value, relative)

    def width(self, reference_mean: float) -> float:
        """The margin in the metric's units."""
        return self.value * abs(reference_mean) if self.relative else self.value

    def __str__(self) -> str:
        return f"{100 * self.value:g}% of the reference's mean" if self.relative else f"{self.value:g}"
