"""Read the user's own groups of users."""

import logging

import pandas as pd

from cdrec.data.readers.columns import USUAL_NAMES, MissingColumnError, Roles
from cdrec.data.readers.ids import NULLS, positions
from cdrec.data.readers.parsing import read_columns
from cdrec.data.readers.tables import Input, open_table
from cdrec.errors import CdrecError

logger = logging.getLogger(__name__)

MOST_SEGMENTS = 50
_NAMES = USUAL_NAMES | {"segment": "segment user_segment customer_segment segment_name group user_group cohort tier"}


def read_segments(source: Input, user_ids: pd.Index, encoding: str | None = None) -> pd.DataFrame:
    """The `user` and `segment` of a table, for the users among `user_ids`. A user can be in several segments.

    In a table of two columns, the one that is not the user's is the segment, whatever its name.
    """
    table = open_table(source, Roles(("user",), ("segment",), usual=_NAMES), encoding)
    roles = Roles(("user", "segment"), usual=_NAMES)
    found = {} if table.header is None else roles.find(table.names)
    free = [place for place in range(table.first_column, len(table.names)) if place not in found.values()]
    missing = [role for role in roles.required if role not in found]
    if missing and len(free) != len(missing):
        raise MissingColumnError(
            f"{table.origin} needs the columns user and segment. It has: {', '.join(table.names[:20])}."
        )
    rows = read_columns(table, found | dict(zip(missing, free, strict=False)), can_skip=False).rows
    rows = rows[["user", "segment"]].dropna().astype("str")
    rows = rows[~rows["segment"].isin(["", *NULLS])]
    rows["segment"] = rows["segment"].groupby(rows["segment"].str.casefold()).transform("min")
    is_known = positions(rows["user"], user_ids) >= 0
    if not is_known.any():
        raise CdrecError(f"{table.origin} gives a segment to none of the users, whose ids look like {user_ids[0]!r}.")
    rows = rows[is_known].drop_duplicates().sort_values(["segment", "user"], ignore_index=True)
    if (count := rows["segment"].nunique()) > MOST_SEGMENTS:
        raise CdrecError(f"{table.origin} has {count:,} segments, and a report takes {MOST_SEGMENTS}. Merge some.")
    logger.info(f"{rows['user'].nunique():,} of the {len(user_ids):,} users are in {count} segments.")
    return rows
