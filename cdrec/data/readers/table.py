"""What every container's reader gives: a table's names and first rows, and a way to read some of its columns."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from cdrec.data.readers.broken import BrokenLines

SAMPLE_ROWS = 200
FREE_CELL = "cell "  # starts the role of a column that is read as text whatever it holds, lists included
type Positions = dict[str, int]  # of the columns, by role
type Sample = Sequence[str]  # a column's first values


@dataclass(frozen=True)
class Batch:
    columns: dict[str, pa.Array]  # by role
    lines: np.ndarray  # where each row stands in its file

    def select(self, keep: np.ndarray) -> Batch:
        if keep.all():
            return self
        return Batch({role: column.filter(keep) for role, column in self.columns.items()}, self.lines[keep])


@dataclass(frozen=True, eq=False)
class Table:
    origin: str
    format: str
    header: Sequence[str] | None
    sample: Sequence[Sample]
    read: Callable[[Positions, BrokenLines], Iterator[Batch]]
    unit: str = "line"
    encoding: str | None = None
    first_column: int = 0  # of a table without a header, after an index

    @property
    def names(self) -> Sequence[str]:
        return self.header or [str(number) for number in range(1, len(self.sample) + 1)]
