"""Which column of a table plays which role, by its name or by the user's choice."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache

from cdrec.data.readers.table import Positions, Table
from cdrec.errors import CdrecError

_USER = """reviewer_id user_id user uid customer_id customer reviewer visitor_id member_id client_id user_name
    account_id buyer_id shopper_id cust_id customer_no customer_number person_id player_id user_pseudo_id"""
_ITEM = """parent_asin asin item_id item iid product_id product sku product_sku movie_id book_id business_id article_id
    isbn isbn13 stock_code sku_id lineitem_sku product_code item_code item_no item_number prod_id ean upc gtin barcode
    track_id song_id video_id film_id anime_id game_id app_id news_id recipe_id content_id course_id
    venue_id poi_id location_id place_id album_id artist_id movie film book track song game artist"""
_TITLE = """title name product_name item_name product_title item_title movie_title book_title movie_name track_name
    artist_name description"""
_RELATED = "related_item related_item_id related_asin related linked_item target_item to_item item2 target to tail_id"
# Earlier names win, so that the 2023 edition's `parent_asin` comes before its `asin`.
USUAL_NAMES = {
    "user": _USER,
    "item": _ITEM,
    "time": "unix_review_time timestamp time ts datetime date event_time created_at review_time review_date order_date",
    "rating": "overall rating ratings stars star_rating score book_rating user_rating review_score",
    "domain": "domain domain_id category",
    "text": "review_text review_body text review",
    "title": _TITLE,
    "linking_item": f"{_ITEM} source_item from_item item1 source from head_id",
    "related_item": _RELATED,
    "relation": "relation relation_id relation_type link_type type",
}


class MissingColumnError(CdrecError):
    def __init__(self, finding: str, advice: str = "") -> None:
        super().__init__(f"{finding} {advice}".strip())
        self.finding = finding


@lru_cache(4096)
def plain_name(name: object) -> str:
    """A column's name without case, separators or RecBole's `:type`."""
    return re.sub(r":(token|float)(_seq)?$|[\W_]", "", str(name).strip().lower())


@cache
def plain_names(names: str) -> list[str]:
    return [plain_name(name) for name in names.split()]


def chosen_position(choice: str, names: Sequence[object], by_number: bool = True) -> int | None:
    """The position of the column that a user chose, if `names` has it.

    A choice is a name, a number from 1, or several of them separated by commas, for files that differ.
    """
    plain = [plain_name(name) for name in names]
    parts = [choice, *choice.split(",")]
    numbers = [int(found[1]) for part in parts if (found := re.fullmatch(r"\s*([0-9]{1,9})-?\s*", part))]
    positions = [plain.index(name) for name in map(plain_name, parts) if name in plain and name.strip("0123456789")]
    positions += [number - 1 for number in numbers if by_number and 0 < number <= len(names)]
    return next(iter(positions), None)


@dataclass(frozen=True)
class Roles:
    required: tuple[str, ...]
    optional: tuple[str, ...] = ()
    chosen: Mapping[str, str] = field(default_factory=dict)  # the user's own column names or numbers
    usual: Mapping[str, str] = field(default_factory=USUAL_NAMES.copy)

    def find(self, names: Sequence[object], by_number: bool = False) -> Positions:
        """The position of each role's column among `names`, for those that have one."""
        chosen = {role: chosen_position(choice, names, by_number) for role, choice in self.chosen.items()}
        found = {role: position for role, position in chosen.items() if position is not None}
        places = {plain_name(name): place for place, name in reversed(list(enumerate(names)))}
        for role in self.required + self.optional:
            for name in filter(places.__contains__, plain_names(self.usual.get(role, ""))):
                if role not in found and places[name] not in found.values():
                    found[role] = places[name]
        return found

    def match(self, table: Table, assumed: Positions | None = None) -> Positions:
        """As `find`, but a missing or doubled column is an error. `assumed` stands in for a header."""
        names = table.names
        origin = table.origin + ", which has no header," * (table.header is None)
        found = (assumed or {}) | self.find(names, by_number=True)
        listed = ", ".join(name[:40] for name in names[:20])
        for choice in self.chosen.values():
            if chosen_position(choice, names) is None:  # a usual name must not stand in for a misspelt one
                raise MissingColumnError(f"{origin} has no column {choice!r}. It has: {listed}.")
        for role in self.required:
            if role not in found:
                fix = "Name them item and related_item" if role.endswith("_item") else f"Name it with --{role}-column"
                raise MissingColumnError(f"{origin} has no {role.replace('_', ' ')} column among: {listed}.", f"{fix}.")
        plain = [plain_name(name) for name in names]
        roles = dict[int, str]()
        for role, position in found.items():
            if (other := roles.setdefault(position, role)) != role:
                raise CdrecError(f"{table.origin}: column {names[position]} cannot be both the {other} and the {role}.")
            if plain.count(plain[position]) > 1 and not self.chosen.get(role, "").isdecimal():
                raise CdrecError(f"{table.origin} has two columns named {names[position]!r}.")
        return {role: found[role] for role in self.required + self.optional if role in found}
