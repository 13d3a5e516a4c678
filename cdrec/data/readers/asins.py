"""The shapes of Amazon's ids."""

from collections.abc import Sequence

import pandas as pd

_ASIN = r"B[0-9A-Z]{9}|\d{9}[\dX]"
_REVIEWER = r"A[0-9A-Z]{7,}"


def _mostly(ids: Sequence[str] | pd.Index, pattern: str) -> bool:
    return len(ids) > 0 and bool(pd.Index(ids, dtype="str").str.fullmatch(pattern).mean() > 0.5)


def are_reviewers(ids: Sequence[str] | pd.Index) -> bool:
    return _mostly(ids, _REVIEWER)


def are_asins(ids: Sequence[str] | pd.Index, maybe_shortened: bool = False) -> bool:
    return _mostly(ids, _ASIN + (r"|\d{7,9}" if maybe_shortened else ""))


def with_leading_zeros(ids: pd.Index) -> pd.Index:
    """Undo what a spreadsheet does to an ASIN that is all digits."""
    return ids.where(~ids.str.fullmatch(r"\d{1,9}"), ids.str.zfill(10))
