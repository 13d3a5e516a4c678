"""Synthetic shoppers with planted cross-domain structure, and raw files in Amazon's 2014 layout."""

import gzip
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cdrec.data.history import Domain

_FIRST_DAY = 1_300_060_800
_DAYS = 1200
_TEXTS = 4096
_ROWS_A_WRITE = 50_000


@dataclass(frozen=True)
class World:
    """A generator of users who each have one taste in both domains, and items that each suit one.

    Source histories are long and half of the target histories are an item or two, so a cold user's taste shows
    mostly in the source. Within a taste, popularity is long-tailed.
    """

    users: int = 2400
    items: int = 360  # in each domain
    tastes: int = 12
    noise: float = 0.15  # share of choices that ignore taste
    cross_listed: int = 5  # target products whose reviews stand in the source too
    seed: int = 0

    def events(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The source's and the target's user, item and time. As in real files, some pairs repeat."""
        rng = np.random.default_rng(self.seed)
        source = self._choices("source", rng.integers(12, 25, self.users), rng)
        is_cold = rng.random(self.users) < 0.5
        target = self._choices(
            "target", np.where(is_cold, rng.geometric(0.8, self.users), rng.integers(7, 15, self.users)), rng
        )
        copied = target[target["item"].isin(self._asins("target")[self.tastes : self.tastes + self.cross_listed])]
        return pd.concat([source, copied], ignore_index=True), target

    def links(self, each: int = 8) -> pd.DataFrame:
        """Links from each target item to items of its taste."""
        start = np.repeat(np.arange(self.items), each)
        end = self._item_of_taste(start % self.tastes, np.random.default_rng([self.seed, 1]))
        asins = self._asins("target")
        return pd.DataFrame({"item": asins[start], "related_item": asins[end]})

    def descriptions(self) -> pd.DataFrame:
        """Both domains' items, with titles that mostly name their taste, and brands that say nothing."""
        rng = np.random.default_rng([self.seed, 2])
        taste = np.tile(np.arange(self.items) % self.tastes, 2)
        named = np.where(rng.random(len(taste)) < self.noise, rng.integers(self.tastes, size=len(taste)), taste)
        titles = [
            f"style{style} size{size}" for style, size in zip(named, rng.integers(5, size=len(taste)), strict=True)
        ]
        items = self._asins("source").append(self._asins("target"))
        return pd.DataFrame({"item": items, "title": titles, "brand": rng.choice(list("ABCDEF"), len(taste))})

    def _choices(self, domain: Domain, counts: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
        user = np.repeat(np.arange(self.users), counts)
        taste = np.where(
            rng.random(len(user)) < self.noise, rng.integers(self.tastes, size=len(user)), user % self.tastes
        )
        items = self._item_of_taste(taste, rng)
        time = _FIRST_DAY + 86_400 * rng.integers(_DAYS, size=len(user))
        return pd.DataFrame(
            {"user": _ids("ASYNTH", self.users, 8)[user], "item": self._asins(domain)[items], "time": time}
        )

    def _item_of_taste(self, taste: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return (rng.random(len(taste)) ** 2 * (self.items // self.tastes)).astype(int) * self.tastes + taste

    def _asins(self, domain: Domain) -> pd.Index:
        return _ids("B0" + domain[0].upper(), self.items, 7)


def _ids(prefix: str, count: int, digits: int) -> pd.Index:
    return prefix + pd.RangeIndex(count).astype("str").str.zfill(digits)


def write_reviews(events: pd.DataFrame, path: Path, words: int = 8) -> None:
    """Write events as gzipped Amazon reviews, each of about `words` made-up words."""
    rng = np.random.default_rng(len(events))
    vocabulary = np.array(["".join(rng.choice(list("etaoinshrdlu"), rng.integers(2, 8))) for _ in range(500)])
    texts = pa.array([" ".join(rng.choice(vocabulary, rng.integers(1, 2 * words))) for _ in range(_TEXTS)])
    with gzip.open(path, "wb", compresslevel=1) as file:
        for start in range(0, len(events), _ROWS_A_WRITE):
            rows = events.iloc[start : start + _ROWS_A_WRITE]
            user, item, time = (pa.array(rows[name]).cast(pa.string()) for name in ("user", "item", "time"))
            text = texts.take(rng.integers(_TEXTS, size=len(rows)))
            parts = [
                '{"reviewerID": "',
                user,
                '", "asin": "',
                item,
                '", "reviewerName": "Synthetic", "helpful": [0, 0], "reviewText": "',
            ]
            parts += [text, '", "overall": 5.0, "summary": "Synthetic", "unixReviewTime": ', time, "}\n"]
            file.write("".join(pc.binary_join_element_wise(*parts, "").to_pylist()).encode())


def write_metadata(links: pd.DataFrame, path: Path) -> None:
    with gzip.open(path, "wb", compresslevel=1) as file:
        for asin, related in links.groupby("item")["related_item"].agg(list).items():
            product = {
                "asin": asin,
                "title": f"Synthetic product {asin}",
                "related": {"also_bought": related},
                "categories": [["Synthetic"]],
            }
            file.write(f"{product!r}\n".encode())
