"""Everything a comparison found. report.json is this object; the other renderings are views of it."""

import re
from dataclasses import dataclass
from typing import Any

Row = dict[str, Any]


@dataclass(frozen=True)
class Report:
    dataset: Row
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

    def label(self, name: str) -> str:
        """A model's name, marked with what readers must know about it, such as its use of item links."""
        labels = next(model["labels"] for model in self.models if model["model"] == name)
        return f"{name} [{','.join(map(_initials, labels))}]" if labels else name

    @property
    def label_key(self) -> str:
        labels = sorted({label for model in self.models for label in model["labels"]})
        return "".join(f" [{_initials(label)}] {label}." for label in labels)


def _initials(label: str) -> str:
    return "".join(re.findall(r"\b\w", label)).upper()


def distinct(rows: list[Row], key: str) -> list[Any]:
    return list(dict.fromkeys(row[key] for row in rows))


def where(rows: list[Row], **values: object) -> list[Row]:
    return [row for row in rows if all(row[key] == value for key, value in values.items())]
