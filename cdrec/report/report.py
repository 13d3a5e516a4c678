"""Everything a comparison found. report.json is this object; the other renderings are views of it."""

from dataclasses import dataclass
from typing import Any

Row = dict[str, Any]


@dataclass(frozen=True)
class Report:
    dataset: Row
    protocol: str
    reference: str
    margin: str
    models: list[Row]
    scores: list[Row]
    comparisons: list[Row]

    @property
    def title(self) -> str:
        return f"{self.dataset['name']}: models against {self.reference}"

    def label(self, name: str) -> str:
        """A model's name with what readers must know about it, such as its use of item links."""
        labels = next(model["labels"] for model in self.models if model["model"] == name)
        return f"{name} [{', '.join(labels)}]" if labels else name


def distinct(rows: list[Row], key: str) -> list[Any]:
    return list(dict.fromkeys(row[key] for row in rows))


def where(rows: list[Row], **values: object) -> list[Row]:
    return [row for row in rows if all(row[key] == value for key, value in values.items())]
