"""Read what is known about items: Amazon's product metadata of every edition, and tables of links."""

import html
import re
from collections.abc import Iterator, Set
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from cdrec.data.readers.broken import BrokenLines
from cdrec.data.readers.columns import Roles
from cdrec.data.readers.files import RawFile
from cdrec.data.readers.item_tables import MOST_CHARACTERS
from cdrec.data.readers.parsing import read_columns
from cdrec.data.readers.records import (
    describes_products,
    holds_records,
    keys_of,
    parse_record,
    refuse_deep_nesting,
    sample_records,
)
from cdrec.data.readers.tables import Input, find_columns, open_table
from cdrec.progress import progress

LINK_ROLES = Roles(("linking_item", "related_item"), ("relation",))
_RELATIONS = {
    "also_bought": "also_bought",
    "also_buy": "also_bought",
    "also_viewed": "also_viewed",
    "also_view": "also_viewed",
    "bought_together": "bought_together",
    "buy_after_viewing": "buy_after_viewing",
}
_SCRIPT = re.compile(
    r"<(script|style)\b[^<>]*>[^<]*[;{]|\b(var|let|const) [\w$]+ ?=[^;=]{1,200};|\bfunction ?[\w$]* ?\([\w$, ]*\) ?\{"
    r"|\b(window|document)\.[\w$.]+ ?[=(]|\.getTime\(\) ?[;)]|new Date\(\)\)?\.getTime"
)
_TAG = re.compile(r"</?(span|div|a|b|i|p|br|img|h[1-6])(\s+[\w-]+=[^<>]*)?\s*/?>|<span\s+[\w-]+=[^<>]*$")
_ASIN_FIELD = re.compile(rb"""asin['"]\s*:\s*['"]([^'"]*)""")


@dataclass(frozen=True, eq=False)
class Products:
    format: str
    rows: int
    skipped: int
    details: pd.DataFrame  # title, text, categories and attributes, indexed by item id
    links: pd.DataFrame  # item, relation, related_item: distinct, directed


class _Details(NamedTuple):
    title: str
    categories: list[str]
    text: str
    attributes: list[str]


def is_metadata(source: Input, encoding: str | None = None) -> bool:
    """Whether a file is Amazon's product metadata."""
    if isinstance(source, pd.DataFrame):
        return False
    file = RawFile(Path(source), encoding)
    return holds_records(file) and describes_products(keys_of(sample_records(file)))


def read_metadata(
    path: Path, wanted: Set[str] | None = None, skip_broken: bool = False, encoding: str | None = None
) -> Products:
    """Read Amazon's metadata. With `wanted`, only those items are parsed, and only links among them kept."""
    file = RawFile(path, encoding)
    keys = keys_of(sample_records(file))
    broken = BrokenLines(str(path), skip=skip_broken)
    rows = 0
    details: dict[str, _Details] = {}
    links: list[tuple[str, str, list[str]]] = []
    with progress(f"Reading {path}", None) as show:
        for chunk in file.chunks():
            refuse_deep_nesting(chunk, file)
            for number, line in chunk.numbered_lines():
                rows += 1
                if _can_pass_over(line, wanted) or (record := parse_record(line, number, broken)) is None:
                    continue
                asin = record.get("parent_asin") or record.get("asin")
                if not isinstance(asin, str | int):
                    broken.found(number, "no asin")
                elif (asin := _padded(str(asin))) and (wanted is None or asin in wanted):
                    # The 2018 files list some products twice. Taking the larger keeps the order of lines out of it.
                    details[asin] = max(details.get(asin, _Details("", [], "", [])), _details(record))
                    links += [(asin, relation, ends) for relation, ends in _links(record, wanted)]
            show(0, f"line {rows:,}")
    broken.settle(rows - broken.count)
    table = pd.DataFrame(links, columns=["item", "relation", "related_item"]).explode("related_item").astype("str")
    frame = pd.DataFrame(list(details.values()), pd.Index(list(details), dtype="str"), _Details._fields)
    return Products(_format_name(keys), rows - broken.count, broken.count, frame, table.drop_duplicates())


def read_links(source: Input, skip_broken: bool = False, encoding: str | None = None) -> Products:
    opened = open_table(source, LINK_ROLES, encoding)
    table = read_columns(opened, find_columns(opened, LINK_ROLES), skip_broken=skip_broken)
    links = table.rows.dropna().astype("str").rename(columns={"linking_item": "item"})
    relation = links["relation"].str.lower().str.replace(r"[ -]", "_", regex=True) if "relation" in links else "related"
    links = links.assign(relation=relation)[["item", "relation", "related_item"]].replace({"relation": _RELATIONS})
    details = pd.DataFrame({"title": "", "categories": None}, pd.Index(links["item"].unique()))
    return Products("links", len(links), table.skipped, details, links.drop_duplicates())


def _format_name(keys: list[str]) -> str:
    if "parent_asin" in keys:
        return "amazon-2023-metadata"
    return (
        "amazon-2018-metadata"
        if {"also_buy", "also_view", "main_cat", "category"} & set(keys)
        else "amazon-2014-metadata"
    )


def _padded(asin: str) -> str:
    return asin.zfill(10) if asin.isdecimal() else asin


def _can_pass_over(line: bytes, wanted: Set[str] | None) -> bool:
    """Whether a line looks whole and names only other items. Parsing it would be the slow part."""
    if wanted is None or not line.endswith((b"}", b"}\r")):
        return False
    asins = _ASIN_FIELD.findall(line)
    is_plain = bool(asins) and b"\\" not in b"".join(asins)
    return is_plain and wanted.isdisjoint(_padded(asin.decode(errors="replace")) for asin in asins)


def _strings(value: Any) -> list[str]:
    """The strings of a field, which may hold one, a list, a list of lists or nothing."""
    entries = [
        entry
        for part in (value if isinstance(value, list) else [value])
        for entry in (part if isinstance(part, list) else [part])
    ]
    return [entry for entry in entries if isinstance(entry, str) and entry]


def _details(record: dict[str, Any]) -> _Details:
    """What describes a product. Its ranks and ratings are left out, since they tell what will sell."""
    names = _strings(
        record.get("categories") or record.get("category") or record.get("main_category") or record.get("main_cat")
    )
    title = " ".join(filter(None, map(_without_page_code, _strings(record.get("title")))))
    prose = [
        text[:MOST_CHARACTERS] for key in ("feature", "features", "description") for text in _strings(record.get(key))
    ]
    brands = filter(None, map(_without_page_code, _strings(record.get("brand") or record.get("store"))))
    return _Details(
        title,
        list(dict.fromkeys(filter(None, map(_without_page_code, names)))),
        " ".join(filter(None, map(_without_page_code, prose)))[:MOST_CHARACTERS],
        [f"brand={brand}" for brand in brands],
    )


def _without_page_code(text: str) -> str:
    """The text without tags, or nothing if it is a script. The 2018 crawl took both for titles."""
    text = html.unescape(text)
    return "" if _SCRIPT.search(text) else _TAG.sub("", text).strip().encode(errors="replace").decode()


def _links(record: dict[str, Any], wanted: Set[str] | None) -> Iterator[tuple[str, list[str]]]:
    holder = related if isinstance(related := record.get("related"), dict) else record
    for key, relation in _RELATIONS.items():
        if ends := [end for end in _strings(holder.get(key)) if wanted is None or end in wanted]:
            yield relation, ends
