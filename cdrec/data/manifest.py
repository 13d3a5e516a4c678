"""A dataset's manifest.json: its identity, and how it was made."""

from typing import Any, Literal, NotRequired, Required, TypedDict

FORMAT_VERSION = 2
MANIFEST = "manifest.json"
type IdSpace = Literal["shared", "separate"]


class InputFile(TypedDict, total=False):
    """What was read from one file or frame. Events, titles and links each have some of these."""

    role: Required[str]
    name: str  # of the source
    file: str | None
    sha256: str
    format: str
    rows: int
    skipped: int
    encoding: str | None
    columns: dict[str, str]
    uses: dict[str, str]  # of an item table's columns, by name
    kinds: dict[str, int]
    date_order: str | None  # such as "dmy/"
    earliest: str | None
    latest: str | None
    links_kept: int


class Step(TypedDict):
    """The rows that one step of `prepare` removed."""

    step: str
    source: int
    target: int


class SourceFacts(TypedDict):
    """How a source's items relate to the target's."""

    item_ids: IdSpace
    joined: bool  # models take its items and the target's of the same id for one product
    is_kind: bool  # it is another kind of event in the target's own log


class Repeats(TypedDict):
    """The share of the target's events that repeat an earlier one of their user, whether or not they were kept."""

    of_all: float
    of_latest: float  # of the latest tenth; of all where there are no times


class CrossListing(TypedDict):
    item_ids: IdSpace  # shared if it is for every source
    items: int
    rows: int
    doubtful_rows: int
    mixed_evidence: bool


class AddedCounts(TypedDict):
    """What was given to add to a dataset."""

    events: int
    new_events: int  # the others were there already, or were given twice
    new_users: int
    new_items: int


class Reading(TypedDict):
    columns: dict[str, str]
    date_format: str | None
    skip_broken: bool
    encoding: str | None
    goal: list[str]
    target_domain: str | None
    encoder: NotRequired[str]  # the model that made the items' vectors


class Provenance(TypedDict):
    cdrec: str
    inputs: list[InputFile]
    rows_read: dict[str, int]
    source_facts: dict[str, SourceFacts]
    cross_listing: CrossListing
    repeats: Repeats | None  # format 1 did not count them
    settings: dict[str, Any]  # the fields of `PrepareSettings`
    reading: Reading
    steps: list[Step]


class Manifest(Provenance):
    format_version: int
    name: str
    fingerprint: str
    fingerprint_version: int
    sources: dict[str, int]  # each one's number of items, in the order of source_items.parquet


def from_format_1(manifest: dict[str, Any], n_source_items: int) -> dict[str, Any]:
    """A manifest of format 1 in today's form.

    Format 1 had one source, without a name. Its fingerprint stays, since runs and studies refer to it.
    """
    reading = {"encoding": None, "goal": []} | manifest["reading"]
    name = reading.pop("source_domain") or "source"
    return manifest | {
        "fingerprint_version": 1,
        "sources": {name: n_source_items},
        "source_facts": {name: {"item_ids": manifest["cross_listing"]["item_ids"], "joined": False, "is_kind": False}},
        "repeats": None,
        "reading": reading,
        "cross_listing": {"doubtful_rows": 0, "mixed_evidence": False} | manifest["cross_listing"],
    }
