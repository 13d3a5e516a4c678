"""Attach titles, categories and links to a dataset's items."""

from pathlib import Path

import numpy as np
import pandas as pd

from cdrec.data.dataset import LINK_COLUMNS
from cdrec.data.history import DOMAINS, Domain
from cdrec.data.manifest import IdSpace, InputFile
from cdrec.data.prepare.inputs import Inputs, identify
from cdrec.data.readers.asins import with_leading_zeros
from cdrec.data.readers.events import ReadSettings
from cdrec.data.readers.ids import item_numbers, positions
from cdrec.data.readers.items import read_titles
from cdrec.data.readers.products import Products, is_metadata, read_links, read_metadata
from cdrec.data.readers.tables import Input, origin_of
from cdrec.errors import CdrecError

# Another category's metadata still describes the few cross-listed items, so a match this thin is a wrong file.
_LEAST_ITEMS_DESCRIBED = 0.05
_LEAST_PRODUCTS_USED = 0.5


def build_catalogue(
    item_ids: dict[Domain, pd.Index], id_space: IdSpace, inputs: Inputs
) -> tuple[dict[Domain, pd.DataFrame], pd.DataFrame, list[InputFile]]:
    """Each domain's item table, the links table, and what was read from each file."""
    reading = inputs.reading
    links = inputs.links
    meta = [Path(path) for path in inputs.meta if is_metadata(path, reading.encoding)]
    keys = {domain: with_leading_zeros(ids) for domain, ids in item_ids.items()}
    wanted = {key for domain in DOMAINS for key in keys[domain].tolist()} if meta else set()
    details = []
    tables = []
    account = []
    for path in meta:
        products = read_metadata(path, wanted, reading.skip_broken, reading.encoding)
        described = max(keys[domain].isin(products.details.index).mean() for domain in DOMAINS)
        if described < _LEAST_ITEMS_DESCRIBED and len(products.details) < _LEAST_PRODUCTS_USED * products.rows:
            raise CdrecError(
                f"{path} describes {len(products.details):,} of the dataset's {len(wanted):,} items. "
                "Is it the metadata of another category or edition?"
            )
        details.append(products.details)
        tables.append(_numbered(products.links, keys))
        account.append(_entry("meta", path, products, tables[-1]))
    # Where ids merely collide, a table cannot say which domain it means. It is taken to mean the target.
    collide = id_space == "separate" and bool(links) and (positions(item_ids["source"], item_ids["target"]) >= 0).any()
    linkable: dict[Domain, pd.Index] = {"target": item_ids["target"]} if collide else item_ids
    for source in links:
        products = read_links(source, reading.skip_broken, reading.encoding)
        tables.append(_numbered(products.links, linkable))
        if tables[-1].empty:
            raise CdrecError(
                f"No link in {origin_of(source)} joins two of the dataset's items. Does it belong to other data?"
            )
        account.append(_entry("links", source, products, tables[-1]))
    table = pd.concat(tables or [_numbered(pd.DataFrame(columns=LINK_COLUMNS, dtype="str"), keys)])
    items = {domain: _item_table(item_ids[domain], keys[domain], details) for domain in DOMAINS}
    title_tables = [each for each in inputs.meta if isinstance(each, pd.DataFrame) or Path(each) not in meta]
    for role, sources in (("meta", title_tables), ("titles", inputs.titles)):
        account += [_add_titles(items, id_space, source, reading, role) for source in sources]
    return items, table.drop_duplicates().sort_values(LINK_COLUMNS, ignore_index=True), account


def _add_titles(
    items: dict[Domain, pd.DataFrame], id_space: IdSpace, source: Input, reading: ReadSettings, role: str
) -> InputFile:
    """Set the items' titles from a table. Where ids merely collide, the target's item gets it."""
    titles = read_titles(source, reading.encoding, reading.skip_broken, as_meta=role == "meta")
    table = titles.rows.drop_duplicates("item")
    numbers = {domain: item_numbers(table["item"], pd.Index(items[domain]["id"])) for domain in DOMAINS}
    if id_space == "separate":
        numbers["source"] = np.where(numbers["target"] >= 0, -1, numbers["source"])
    if all((found < 0).all() for found in numbers.values()):
        raise CdrecError(f"{origin_of(source)} has a title for none of the dataset's items. Is it of other data?")
    for domain, found in numbers.items():
        items[domain].loc[found[found >= 0], "title"] = table["title"][found >= 0].to_numpy()
    return {
        **identify(role, source),
        "format": titles.format,
        "rows": len(table),
        "skipped": titles.skipped,
        "encoding": titles.encoding,
        "columns": titles.columns,
    }


def _entry(role: str, source: Input, products: Products, kept: pd.DataFrame) -> InputFile:
    return {
        **identify(role, source),
        "format": products.format,
        "rows": products.rows,
        "skipped": products.skipped,
        "links_kept": len(kept),
    }


def _numbered(links: pd.DataFrame, item_ids: dict[Domain, pd.Index]) -> pd.DataFrame:
    """The links between two different items of the dataset, by item number."""
    starts, ends = (
        {domain: item_numbers(links[column], ids) for domain, ids in item_ids.items()}
        for column in ("item", "related_item")
    )
    distinct = (links["item"] != links["related_item"]).to_numpy()
    tables = []
    for domain, start in starts.items():
        for related_domain, end in ends.items():
            keep = (start >= 0) & (end >= 0) & distinct
            columns = (domain, start[keep], links["relation"].array[keep], related_domain, end[keep])
            tables.append(pd.DataFrame(dict(zip(LINK_COLUMNS, columns, strict=True))))
    return pd.concat(tables)


def _item_table(ids: pd.Index, keys: pd.Index, details: list[pd.DataFrame]) -> pd.DataFrame:
    known = pd.concat(details or [pd.DataFrame(columns=["title", "categories"])])
    known = known[~known.index.duplicated()].reindex(keys)
    categories = known["categories"].astype(object).where(known["categories"].notna(), None)
    return pd.DataFrame(
        {"id": ids, "title": known["title"].astype("str").fillna("").array, "categories": categories.to_numpy()}
    )
