"""Which rows say that a user wanted an item: not those labelled 0, nor returns, nor kinds outside the goal."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from cdrec.data.readers.columns import Roles, plain_name, plain_names
from cdrec.data.readers.table import Positions, Sample, Table
from cdrec.data.readers.values import MISSING, as_numbers, filled, mostly
from cdrec.errors import CdrecError, NoRowsError

SIGNS = ("event", "label", "quantity", "return")
EVERY_KIND = "all"
_YES = ("true", "t", "yes", "y", "like", "liked", "positive", "pos", "up", "clicked", "recommended")
_NO = ("false", "f", "no", "n", "dislike", "disliked", "negative", "neg", "down", "not clicked", "not recommended")
_FLAG = "|".join((r"[-+]?[01]([.,]0+)?", *_YES, *_NO))
_NUMBER = r"[-+(\N{MINUS SIGN}]?[$€£]?[-+]?[\d.,' \xa0]+(e[-+]?\d+)?[-)]?"
_RETURN = re.compile(
    r"(?<!not[ _])(?<!no[ _])(?<!partially[ _])(?<![a-z])"
    r"(return(s|ed)?|refund(s|ed)?|cancel(l?ed|lation)?|chargeback|voided)(?![a-z])",
    re.IGNORECASE,
)
_MOST_KINDS = 30

_GRADED_LABELS = plain_names("label click clicks clk relevance")
_LABELS = plain_names(
    """clicked like liked purchase purchased bought buy converted conversion positive relevant recommended voted_up
    watched interaction interacted response feedback outcome target y"""
)
_QUANTITIES = plain_names(
    "quantity qty units order_quantity order_qty item_quantity lineitem_quantity quantity_ordered"
)
_AMOUNTS = plain_names("amount sales revenue total total_amount line_total sales_amount price")
_RETURN_FLAGS = plain_names("return returned refund refunded cancel cancelled canceled cancellation return_flag")
_EVENTS = plain_names(
    """event event_type event_name event_kind action action_type behavior behaviour behavior_type behaviour_type
    interaction_type activity activity_type transaction_type btag"""
)
_KINDS = plain_names(
    """view viewed pv page_view product_view view_item detail_view click clicked impression cart add_to_cart
    remove_from_cart basket buy purchase purchased bought order sale transaction checkout fav favorite favourite
    wishlist like dislike checkpoint share skip return refund"""
)


_REJECTION = re.compile(
    r"(?<![a-z])(remov|delet|dislik|skip|hid(e|den)|block|ignor|report|impression|expos|shown|not|no(?![a-z])|"
    r"un(?!lock)|thumbs?[ _]?down|downvot)"
)


@dataclass(frozen=True, eq=False)
class Positives:
    rows: pd.DataFrame
    left_out: dict[str, int] = field(default_factory=dict)  # rows, by reason
    kinds: dict[str, int] = field(default_factory=dict)  # rows of each kind, also of those left out


def holds_event_kinds(column: Sample) -> bool:
    kinds = {plain_name(cell) for cell in set(filled(column))}
    return 0 < len(kinds) <= min(_MOST_KINDS, 2 * len(kinds.intersection(_KINDS)))


def holds_flags(column: Sample) -> bool:
    return mostly(column, _FLAG, share=0.99)


def find_signs(table: Table, roles: Roles, found: Positions) -> Positions:
    """`found`, with the columns that can say that a row is no positive."""
    found = dict(found)
    for role, fits in (("label", _is_label), ("event", _is_event), ("quantity", _is_quantity), ("return", _is_return)):
        if role in found or role not in roles.optional or table.header is None:
            continue
        names = {place: plain_name(name) for place, name in enumerate(table.header) if place not in found.values()}
        places = [place for place, name in names.items() if fits(name, table.sample[place])]
        if role == "event":
            places = [place for place in places if names[place] in _EVENTS] or places
        if role == "return":  # an order can be returned by one column, and cancelled by another
            found |= {f"return {count}" if count > 1 else role: place for count, place in enumerate(places, 1)}
        elif role == "quantity" and places:
            best = min(places, key=lambda place: (_QUANTITIES + _AMOUNTS).index(names[place]))
            found["amount" if names[best] in _AMOUNTS else role] = best
        elif len(places) > 1:
            raise CdrecError(
                f"{table.origin} has several {role} columns: {', '.join(table.names[place] for place in places[:10])}. "
                f"Name the one that counts with --{role}-column, or give --{role}-column none."
            )
        elif places:
            found[role] = places[0]
    return found


def _is_label(name: str, column: Sample) -> bool:
    name = re.sub("^(is|has|was)", "", name)
    if name in _GRADED_LABELS and mostly(column, _NUMBER):
        return True
    return name in _GRADED_LABELS + _LABELS and holds_flags(column) and not _are_kinds_beyond_flags(column)


def _are_kinds_beyond_flags(column: Sample) -> bool:
    return holds_event_kinds([cell for cell in column if not re.fullmatch(_FLAG, cell.lower())])


def _is_event(name: str, column: Sample) -> bool:
    """Whether a column holds kinds of events. An `event` can be a concert, and `action` a genre's flag."""
    if name in _EVENTS:
        return len(set(column)) <= _MOST_KINDS and not (name == "action" and holds_flags(column))
    return holds_event_kinds(column) and not name.endswith("status")


def _is_quantity(name: str, column: Sample) -> bool:
    return name in _QUANTITIES + _AMOUNTS and mostly(column, _NUMBER)


def _is_return(name: str, column: Sample) -> bool:
    if re.sub("^(is|has|was)", "", name) in _RETURN_FLAGS:
        return not filled(column) or holds_flags(column) or not mostly(column, r".*\d.*")
    return name.endswith("status") and not holds_flags(column) and not mostly(column, _NUMBER)


def keep_positives(
    rows: pd.DataFrame,
    names: dict[str, str],
    goal: Sequence[str],
    origin: str,
    is_target: bool = True,
    is_whole: bool = True,
) -> Positives:
    """The rows that are positives, and why the others were left out.

    `names` are the columns' own. A source that has none of the goal's kinds keeps those that it has. Unless the rows
    are a whole log, most of them can be returns.
    """
    reasons = {
        f"rows without {'a user' if role == 'user' else 'an item'}": rows[role].isna().to_numpy()
        for role in ("user", "item")
        if role in rows
    }
    has_ids = ~np.any(list(reasons.values()), axis=0)
    is_return = np.zeros(len(rows), bool)
    kinds = {}
    if "label" in rows:
        reasons["rows labelled as negative"] = ~(_numbers(rows["label"], names["label"], origin) > 0)
    for role in rows.columns.intersection(["quantity", "amount"]):
        quantity = _numbers(rows[role], names[role], origin, strict=False)
        if is_whole and (quantity < 0).mean() > 0.5:
            raise CdrecError(
                f"{origin}: most values of {names[role]} are negative, which would make the rows returns. "
                "If they are not, give --quantity-column none."
            )
        is_return |= quantity < 0
        if "event" not in rows and role == "quantity":
            reasons["rows of quantity 0"] = quantity == 0
    for role in [role for role in rows.columns if role.startswith("return")]:
        text = rows[role].cat.categories
        says_so = text.str.lower().isin(_YES) | (as_numbers(text) > 0) | text.map(_names_a_return).to_numpy(bool)
        is_return |= says_so[rows[role].cat.codes]
    if "event" in rows:
        kinds = rows["event"][has_ids].value_counts().loc[lambda counts: counts > 0].to_dict()
        counted = counted_kinds(kinds, goal, f"{origin}: {names['event']}", is_target)
        is_other = ~rows["event"].isin(counted).to_numpy()
        of_return_kind = rows["event"].isin(list(filter(_names_a_return, kinds))).to_numpy()
        is_return = np.where(of_return_kind, is_other, is_return)
        reasons |= {"returns": is_return, "events of other kinds": is_other}
    keep = np.ones(len(rows), bool)
    left_out = {}
    for reason, applies in (reasons | {"returns": is_return}).items():
        if count := int((applies & keep).sum()):
            left_out[reason] = count
            keep &= ~applies
    if not keep.any():
        raise NoRowsError(f"{origin} has only {' and '.join(left_out)}.")
    rows = rows.drop(columns=[role for role in rows.columns if role.split()[0] in (*SIGNS, "amount")])
    return Positives(rows if keep.all() else rows[keep], left_out, kinds)


def supporting_kinds(kinds: Iterable[str], goal: Sequence[str]) -> list[str]:
    """The kinds beside the goal's that show interest in an item. A dislike, a removal or a mere impression does not."""
    if not goal or EVERY_KIND in goal:
        return []
    return [kind for kind in kinds if kind not in goal and not _names_a_return(kind) and not _REJECTION.search(kind)]


def _names_a_return(text: str) -> bool:
    return bool(_RETURN.search(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text)))


def _numbers(column: pd.Series, name: str, origin: str, strict: bool = True) -> np.ndarray:
    """A column of flags or numbers as numbers. (3) and 3- are negative, as accountants write them."""
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return column.to_numpy()
    text = column.cat.categories.str.lower()
    signed = text.str.replace("[$€£]", "", regex=True).str.replace(
        "^[(\N{MINUS SIGN}](.*?)\\)?$|^(.*)-$", r"-\1\2", regex=True
    )
    numbers = np.select([text.isin(_YES), text.isin(_NO)], [1, 0], as_numbers(signed))
    numbers[np.isnan(numbers) & signed.str.match(r"-\d")] = -1
    if strict and len(unread := text[np.isnan(numbers) & ~text.isin(MISSING)]):
        raise CdrecError(
            f"{origin}: cannot tell whether {unread[0]!r} in {name} marks a positive. A label is a number, true or "
            "false, or yes or no. --label-column none counts every row."
        )
    return numbers[column.cat.codes]


def counted_kinds(kinds: dict[str, int], goal: Sequence[str], column: str, is_target: bool) -> list[str]:
    ordinary = [kind for kind in kinds if not _names_a_return(kind)]
    wanted = [kind for kind in kinds if kind in goal]
    listed = ", ".join(f"{count:,} {kind}" for kind, count in list(kinds.items())[:_MOST_KINDS])
    if EVERY_KIND in goal:
        return ordinary + wanted
    if not goal and len(ordinary) > 1:
        raise CdrecError(
            f"{column} has several kinds of events: {listed}. Name those that count, as in --goal "
            f"{ordinary[-1]!r}, or give --goal all. If they are no kinds of events, give --event-column none."
        )
    if goal and is_target and not wanted:
        raise NoRowsError(f"{column} has no {' or '.join(goal)} events. It has: {listed}.")
    return wanted or ordinary
