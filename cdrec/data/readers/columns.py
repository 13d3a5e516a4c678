"""Which column of a table plays which role."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from cdrec.errors import CdrecError

_ITEM = "parent_asin asin item_id item iid product_id product sku product_sku movie_id book_id business_id article_id"
_RELATED = "related_item related_item_id related_asin related linked_item target_item to_item item2 target to tail_id"
# Earlier names win, so that the 2023 edition's `parent_asin` comes before its `asin`.
USUAL_NAMES = {
    "user": "reviewer_id user_id user uid customer_id customer reviewer visitor_id member_id client_id user_name",
    "item": _ITEM,
    "time": "unix_review_time timestamp time ts datetime date event_time created_at review_time review_date order_date",
    "rating": "overall rating ratings stars star_rating score",
    "domain": "domain domain_id category",
    "text": "review_text review_body text review",
    "day": "date event_date order_date review_date day",  # beside a time of day
    "linking_item": f"{_ITEM} source_item from_item item1 source from head_id",
    "related_item": _RELATED,
    "relation": "relation relation_id relation_type link_type type",
}


class MissingColumnError(CdrecError):
    def __init__(self, finding: str, advice: str = "") -> None:
        super().__init__(f"{finding} {advice}".strip())
        self.finding = finding


def plain_name(name: object) -> str:
    """Without case, separators or RecBole's `:type`."""
    return re.sub(r":(token|float)(_seq)?$|[\W_]", "", str(name).strip().lower())


@dataclass(frozen=True)
class Roles:
    required: tuple[str, ...]
    optional: tuple[str, ...] = ()
    chosen: Mapping[str, str] = field(default_factory=dict)  # the user's own column names or numbers
    usual: Mapping[str, str] = field(default_factory=USUAL_NAMES.copy)

    def _chosen_names(self, role: str) -> list[str]:
        """Several, separated by commas, serve files that name a column differently."""
        return [self.chosen[role], *self.chosen[role].split(",")] if role in self.chosen else []

    def find(self, names: Sequence[object]) -> dict[str, int]:
        """The position of each role's column among `names`, for those that have one."""
        plain, found = [plain_name(name) for name in names], dict[str, int]()
        for role in self.required + self.optional:
            for name in map(plain_name, self._chosen_names(role) + self.usual[role].split()):
                if name in plain and plain.index(name) not in found.values():
                    found[role] = plain.index(name)
                    break
        return found

    def match(self, names: Sequence[object], origin: str) -> dict[str, int]:
        """As `find`, but a missing or doubled column is an error."""
        plain, found = [plain_name(name) for name in names], self.find(names)
        for role, chosen in self.chosen.items():
            if chosen.isdecimal() and 0 < int(chosen) <= len(names):
                found = {other: at for other, at in found.items() if other in self.required or at != int(chosen) - 1}
                found[role] = int(chosen) - 1
            elif set(map(plain_name, self._chosen_names(role))).isdisjoint(plain):
                found.pop(role, None)  # a usual name must not stand in for a misspelt one
        for role in (*self.required, *self.chosen):
            if role not in found:
                listed = ", ".join(str(name)[:40] for name in names[:20])
                if role in self.chosen:
                    raise MissingColumnError(f"{origin} has no column {self.chosen[role]!r}. It has: {listed}.")
                fix = "Name them item and related_item" if role.endswith("_item") else f"Name it with --{role}-column"
                raise MissingColumnError(f"{origin} has no {role.replace('_', ' ')} column among: {listed}.", f"{fix}.")
        if len(set(found.values())) < len(found):
            raise CdrecError(f"{origin}: one column cannot play two roles. Name both the user and the item column.")
        for role, position in found.items():
            if plain.count(plain[position]) > 1 and not self.chosen.get(role, "").isdecimal():
                raise CdrecError(f"{origin} has two columns named {names[position]!r}.")
        return found


@dataclass(frozen=True)
class Batch:
    columns: dict[str, pa.Array]  # by role
    lines: np.ndarray  # where each row stands in its file

    def select(self, keep: np.ndarray) -> Batch:
        if keep.all():
            return self
        return Batch({role: column.filter(keep) for role, column in self.columns.items()}, self.lines[keep])


@dataclass(frozen=True)
class Table:
    format: str
    batches: Iterator[Batch]
