"""The choices that turn raw events into a dataset."""

from dataclasses import dataclass, replace
from itertools import permutations
from typing import Any, Literal, get_args, get_origin, get_type_hints

from cdrec.errors import CdrecError

SEQUENTIAL_SPLITS = ("next-item", "windows")
SPLITS_WITHOUT_TIME = ("random", "cold-user")
_OF_ONE_SPLIT = {"window_days": "windows", "min_window": "windows", "cold_share": "cold-user"}


@dataclass(frozen=True)
class PrepareSettings:
    """`cdrec prepare --help` explains each. The first choice is the default."""

    users: Literal["all", "shared"] = "all"
    item_ids: Literal["auto", "shared", "separate"] = "auto"
    split: Literal["auto", "random", "leave-one-out", "temporal", "next-item", "cold-user", "windows"] = "auto"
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
    seed: int = 0

    def __post_init__(self) -> None:
        for name, kind in get_type_hints(type(self)).items():
            value = getattr(self, name)
            if hasattr(value, "item"):  # a NumPy number
                object.__setattr__(self, name, value := value.item())
            if get_origin(kind) is Literal:
                valid, expected = value in get_args(kind), f"one of {', '.join(get_args(kind))}"
            elif kind is int:
                valid, expected = isinstance(value, int) and 0 <= value < 2**63, "a whole number, 0 or more"
            elif kind is bool:
                valid, expected = isinstance(value, bool), "true or false"
            elif kind is float:
                valid, expected = isinstance(value, float) and 0 < value < 1, "a share between 0 and 1"
            else:
                valid, expected = value is None or isinstance(value, int | float), "a number"
            if not valid:
                raise CdrecError(f"{name} must be {expected}, not {value!r}.")
        if not self.window_days:
            raise CdrecError("window_days must be 1 or more.")
        if self.keep_cross_listed and self.remove_cross_listed:
            raise CdrecError("Give --keep-cross-listed or --remove-cross-listed, not both.")

    def changed(self, **chosen: Any) -> PrepareSettings:
        """With a user's choices, none of which may be without effect."""
        for name, opposite in permutations(("keep_cross_listed", "remove_cross_listed")):
            if chosen.get(name):
                chosen.setdefault(opposite, False)
        settings = replace(self, **chosen)
        for name, split in _OF_ONE_SPLIT.items():
            if name in chosen and settings.split != split:
                raise CdrecError(f"--{name.replace('_', '-')} needs --split {split}.")
        return settings
