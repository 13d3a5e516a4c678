"""The choices that turn raw events into a dataset."""

from dataclasses import dataclass, replace
from itertools import permutations
from typing import Any, Literal, get_args, get_origin, get_type_hints

from cdrec.data.protocols import SPLITS
from cdrec.errors import CdrecError


@dataclass(frozen=True)
class PrepareSettings:
    """The settings of `prepare`, which its `--help` explains."""

    users: Literal["all", "shared"] = "all"
    item_ids: Literal["auto", "shared", "separate"] = "auto"
    split: str = "auto"
    cold_share: float = 0.2
    window_days: int = 365
    min_window: int = 3
    ties: Literal["hash", "input"] = "hash"
    split_source: bool = False
    min_rating: float | None = None
    min_user: int = 1
    min_item: int = 1
    core: bool = False
    keep_cross_listed: bool = False
    remove_cross_listed: bool = False
    keep_review_copies: bool = False
    repeats: Literal["drop", "keep"] = "drop"
    new_items: Literal["auto", "all", "none"] = "auto"
    seed: int = 0

    def __post_init__(self) -> None:
        for name, kind in get_type_hints(type(self)).items():
            value = getattr(self, name)
            if hasattr(value, "item"):  # a NumPy number
                object.__setattr__(self, name, value := value.item())
            if choices := self.choices(name):
                valid = value in choices
                expected = f"one of {', '.join(choices)}"
            elif kind is int:
                valid = isinstance(value, int) and 0 <= value < 2**63
                expected = "a whole number, 0 or more"
            elif kind is bool:
                valid = isinstance(value, bool)
                expected = "true or false"
            elif kind is float:
                valid = isinstance(value, float) and 0 < value < 1
                expected = "a share between 0 and 1"
            else:
                valid = value is None or isinstance(value, int | float)
                expected = "a number"
            if not valid:
                raise CdrecError(f"{name} must be {expected}, not {value!r}.")
        if not self.window_days:
            raise CdrecError("window_days must be 1 or more.")
        if self.keep_cross_listed and self.remove_cross_listed:
            raise CdrecError("Give --keep-cross-listed or --remove-cross-listed, not both.")

    @classmethod
    def choices(cls, name: str) -> tuple[str, ...]:
        """The values of a setting that is a word."""
        kind = get_type_hints(cls)[name]
        return ("auto", *SPLITS) if name == "split" else get_args(kind) if get_origin(kind) is Literal else ()

    def changed(self, **chosen: Any) -> PrepareSettings:
        """A copy with a user's choices."""
        for name, opposite in permutations(("keep_cross_listed", "remove_cross_listed")):
            if chosen.get(name):
                chosen.setdefault(opposite, False)
        return replace(self, **chosen)
