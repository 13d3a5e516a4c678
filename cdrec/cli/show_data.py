"""A dataset's preparation and audit as terminal tables."""

from collections.abc import Mapping
from typing import Any

import click

from cdrec.cli.terminal import print_table
from cdrec.data.audit import Audit, SourceOverlap, describe, source_overlaps
from cdrec.data.content.columns import is_described
from cdrec.data.dataset import Dataset
from cdrec.data.history import COLD_BELOW, DOMAINS
from cdrec.data.manifest import InputFile
from cdrec.data.split import SPLIT_NAMES

_FINDINGS = {
    "users": "Users",
    "shared_users": "Users in both domains",
    "shared_items": "Target products that a source has too",
    "repeat_fraction": "Repeats among the target's latest tenth of events",
    "test_users": "Target test users",
    "cold_test_users": f"  cold: fewer than {COLD_BELOW} training interactions",
    "test_users_without_training": "  with no training interaction",
    "test_cases_of_unseen_items": "Test cases whose item has no training interaction",
    "cold_item_fraction": "  as a share",
    "links": "Item links",
    "item_ids": "Item id space",
    "cross_listed_items": "Cross-listed items in the input",
    "cross_listed_rows": "  source rows that repeat a target row",
    "cross_listed_rows_kept": "  of those, kept in this dataset",
    "leaked_test_fraction": "Test cases that the source may give away",
    "review_copies_removed": "Copies of one review removed",
    "held_out_with_training_copy": "Held-out rows with a copy that models see",
    "later_source_events_of_same_user": "Visible source events after that user's test event",
    "later_source_events_of_any_user": "Visible source events after anyone's test event",
    "tied_test_fraction": "Test events with the time of the event before them",
}


def print_account(dataset: Dataset) -> None:
    provenance = dataset.provenance
    facts = describe(dataset)
    rows = [["rows read", *(provenance["rows_read"][domain] for domain in DOMAINS)]]
    rows += [[f"removed: {step['step']}", *(step[domain] for domain in DOMAINS)] for step in provenance["steps"]]
    rows.append(["rows kept", *(facts[domain]["interactions"] for domain in DOMAINS)])
    found = provenance["cross_listing"]
    judge = "their shared ids" if found["item_ids"] == "shared" else "their users, since the ids are unrelated"
    fate = "were kept, and give away held-out items" if facts["cross_listed_rows_kept"] else "were removed"
    legend = f"Cross-listed items, judged by {judge}: {found['items']:,}."
    if found["rows"]:
        legend += f" The {found['rows']:,} source rows that repeat a target row {fate}."
    if found.get("doubtful_rows"):
        legend += f" {found['doubtful_rows']:,} rows resemble copies without proof, and were kept."
    _print_by_domain(f"Preparing {dataset.name}", rows, facts, legend if dataset.source_sizes else "")
    files = [
        [
            _title(file, provenance["inputs"]),
            file["file"] or "data frame",
            file["format"],
            file["rows"],
            file["skipped"],
        ]
        for file in provenance["inputs"]
    ]
    print_table("Inputs", ["", "file", "format", "rows", "broken lines"], files, text_columns=3)
    _print_readings([file for file in provenance["inputs"] if "earliest" in file])
    _print_content(dataset)
    _print_sources(source_overlaps(dataset))
    _print_sizes(facts)
    if (repeats := provenance["repeats"]) and repeats["of_all"]:
        latest = f", and {repeats['of_latest']:.0%} of its latest tenth," if dataset.has_times else ""
        fate = "kept" if dataset.protocol.keeps_repeats else "dropped. To recommend items again, give --repeats keep"
        click.echo(f"{repeats['of_all']:.0%} of the target's events{latest} are repeats. They were {fate}.")


def _print_content(dataset: Dataset) -> None:
    files = dataset.provenance["inputs"]
    rows = [[file["file"] or "data frame", *use] for file in files for use in file.get("uses", {}).items()]
    if rows:
        legend = "Ids are never features. An outcome, such as a sales rank, would tell what is going to sell."
        print_table(
            "Item columns",
            ["file", "column", "taken as"],
            rows,
            3,
            legend=legend * any("left out" in row[2] for row in rows),
        )
    for domain, items in dataset.items.items():
        if count := is_described(items).sum():
            new = len(items) - dataset.events[domain]["item"].nunique()
            click.echo(
                f"{count:,} of the {len(items):,} {domain} items have content."
                + f" {new:,} have no events." * bool(new)
            )


def _print_sources(sources: dict[str, SourceOverlap]) -> None:
    rows = [
        [name, each["interactions"], each["users"], each["items"], each["shared_users"], each["shared_items"]]
        for name, each in sources.items()
    ]
    names = ", ".join(name for name, each in sources.items() if each["joined"])
    legend = f"Models take one id for one product in the target and in: {names}." if names else ""
    if rows:
        print_table("Sources", ["", "rows", "users", "items", "shared users", "shared products"], rows, legend=legend)


def _print_readings(files: list[InputFile]) -> None:
    """What was guessed about each file of events."""
    readings = [
        {f"{role} column": name for role, name in file["columns"].items()}
        | {key: file.get(key) or "" for key in ("earliest", "latest", "encoding")}
        | {f"{kind} events": count for kind, count in file["kinds"].items()}
        for file in files
    ]
    keys = sorted(dict.fromkeys(key for each in readings for key in each), key=lambda key: not key.endswith(" column"))
    rows = [[key, *values] for key in keys if any(values := [reading.get(key, "") for reading in readings])]
    if rows:
        print_table("Read as", ["", *(_title(file, files) for file in files)], rows, text_columns=len(files) + 1)


def _title(file: InputFile, files: list[InputFile]) -> str:
    """A file's role, or its source's name where there are several."""
    is_one_of_many = file["role"] == "source" and sum(each["role"] == "source" for each in files) > 1
    return file["name"] if is_one_of_many else file["role"]


def print_file(name: str, facts: dict[str, Any]) -> None:
    labels = {"columns": "{} column", "left_out": "left out: {}", "kinds": "{} events", "uses": "{} is taken as"}
    rows = []
    for key, value in facts.items():
        if key in labels:
            rows += [[labels[key].format(part), each] for part, each in value.items()]
        elif value is not None:
            rows.append([key.replace("_", " "), value])
    print_table(name, ["", ""], rows)


def print_audit(facts: Audit) -> None:
    _print_sizes(facts)
    _print_sources(facts["by_source"])
    shown = {key: f"{value:.1%}" if isinstance(value, float) else value for key, value in facts.items()}
    rows = [
        [label, "cannot tell" if shown[key] is None else shown[key]] for key, label in _FINDINGS.items() if key in shown
    ]
    legend = (
        "The test for given-away cases is loose: on data without cross-listing it finds up to about 1% by coincidence."
    )
    print_table("Audit", ["", ""], rows, legend=legend)


def _print_sizes(facts: Mapping[str, Any]) -> None:
    keys = ["users", "items", *(name for name in SPLIT_NAMES if any(facts[domain][name] for domain in DOMAINS))]
    legend = f"{facts['links']:,} item links. Fingerprint {facts['fingerprint'][:12]}."
    if "withheld" in keys:
        legend += " Withheld source events follow a held-out event, or are of a held-out item. No model sees them."
    rows = [[key.replace("_", " "), *(facts[domain][key] for domain in DOMAINS)] for key in keys]
    _print_by_domain(f"{facts['name']}, {facts['split']} split", rows, facts, legend)


def _print_by_domain(title: str, rows: list[list[Any]], facts: Mapping[str, Any], legend: str) -> None:
    """Print rows of a label, the sources' figure and the target's. Without a source, its column is left out."""
    table = [["", *DOMAINS], *rows]
    header, *rows = table if facts["source"]["items"] else [[label, target] for label, _, target in table]
    print_table(title, header, rows, legend=legend)
