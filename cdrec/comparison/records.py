"""Everything a comparison found. report.json is this object; the other renderings are views of it."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

Row = dict[str, Any]


class Labelled:
    """Marks a model with what readers must know about it, such as its use of item links."""

    models: list[Row]

    def _labels(self, names: Collection[str]) -> list[str]:
        return sorted({label for model in self.models if model["model"] in names for label in model["labels"]})

    def label(self, name: str) -> str:
        labels = self._labels([name])
        return f"{name} [{','.join(map(_initials, labels))}]" if labels else name

    def label_key(self, names: Collection[str]) -> str:
        return "".join(f" [{_initials(label)}] {label}." for label in self._labels(names))


@dataclass(frozen=True)
class Report(Labelled):
    dataset: Row  # only a name, if no cdrec run or dataset was given
    protocol: str
    negatives: int | None
    reference: str
    margin: str
    models: list[Row]
    scores: list[Row]
    comparisons: list[Row]

    @property
    def title(self) -> str:
        return f"{self.dataset['name']}: models against {self.reference}"


def _initials(label: str) -> str:
    return "".join(re.findall(r"(?<![\w'])\w", label)).upper()


def distinct(rows: list[Row], key: str) -> list[Any]:
    return list(dict.fromkeys(row[key] for row in rows))


def where(rows: list[Row], **values: object) -> list[Row]:
    return [row for row in rows if values.items() <= row.items()]
