"""Lines that cannot be read."""

from dataclasses import dataclass

from cdrec.errors import CdrecError

_FEW_LINES = 2
_SMALL_SHARE = 0.05
_MOST_COUNTED = 50_000  # past this, the answer should not wait for the rest of the file


@dataclass
class BrokenLines:
    """A count of a file's unreadable lines. Unless they may be skipped, `settle` names the first."""

    origin: str
    unit: str = "line"
    skip: bool = False
    can_skip: bool = True  # whether the command has the option
    count: int = 0
    first: tuple[int, str] | None = None

    def found(self, line: int, cause: str, count: int = 1) -> None:
        self.count += count
        self.first = min(self.first or (line, cause), (line, cause))
        if not self.skip and (not self.can_skip or self.count - count > _MOST_COUNTED):
            raise self._error(f" Over {_MOST_COUNTED:,} {self.unit}s are broken." * self.can_skip)

    def settle(self, good_rows: int) -> None:
        """Stop if there were broken lines that may not be skipped, or no others.

        Skipping is advised only where it loses little: many broken lines have a common cause.
        """
        if (self.skip and good_rows) or not self.count:
            return
        total = self.count + good_rows
        if self.count <= max(_FEW_LINES, _SMALL_SHARE * total) and self.count < good_rows:
            raise self._error(f" --skip-broken skips such {self.unit}s, which loses {self.count:,} of {total:,} rows.")
        raise self._error(f" {self.count:,} of {total:,} rows are broken.")

    def _error(self, extent: str) -> CdrecError:
        line, cause = self.first or (0, "")
        return CdrecError(f"{self.origin}, {self.unit} {line}: {cause}.{extent}")
