"""Attach titles, categories and links to a dataset's items."""

from pathlib import Path

import numpy as np
import pandas as pd

from cdrec.data.dataset import LINK_COLUMNS
from cdrec.data.history import DOMAINS, Domain
from cdrec.data.manifest import InputFile
from cdrec.data.prepare.inputs import Inputs, identify
from cdrec.data.readers.asins import with_leading_zeros
from cdrec.data.readers.events import ReadSettings
from cdrec.data.readers.ids import item_numbers, positions
from cdrec.data.readers.items import read_titles
from cdrec.data.readers.products import Products, is_metadata, read_links, read_metadata
from cdrec.data.readers.tables import Input, origin_of
from cdrec.data.rows import Rows
from cdrec.errors import CdrecError

# Another category's metadata still describes the few cross-listed items, so a match this thin is a wrong file.
_LEAST_ITEMS_DESCRIBED = 0.05
_LEAST_PRODUCTS_USED = 0.5


def build_catalogue(rows: Rows, inputs: Inputs) -> tuple[dict[Domain, pd.DataFrame], pd.DataFrame, list[InputFile]]:
    """Each domain's item table, the links table, and what was read from each file."""
    item_ids = rows.item_ids
    reading = inputs.reading
    sources = rows.sources.values()
    is_separate = np.repeat([each.item_ids == "separate" for each in sources], [each.n_items for each in sources])
    collides = is_separate.astype(bool) & (positions(item_ids["source"], item_ids["target"]) >= 0)
    links = inputs.links
    meta = [Path(path) for path in inputs.meta if is_metadata(path, reading.encoding)]
    keys = {domain: with_leading_zeros(ids) for domain, ids in item_ids.items()}
    wanted = {key for domain in DOMAINS for key in keys[domain].tolist()} if meta else set()
    details = []
    tables = []
    account = []
    for path in meta:
        products = read_metadata(path, wanted, reading.skip_broken, reading.encoding)
        described = max(keys[domain].isin(products.details.index).mean() for domain in DOMAINS if len(keys[domain]))
        if described < _LEAST_ITEMS_DESCRIBED and len(products.details) < _LEAST_PRODUCTS_USED * products.rows:
            raise CdrecError(
                f"{path} describes {len(products.details):,} of the dataset's {len(wanted):,} items. "
                "Is it the metadata of another category or edition?"
            )
        details.append(products.details)
        tables.append(_numbered(products.links, keys))
        account.append(_entry("meta", path, products, tables[-1]))
    # Where ids merely collide, a table cannot say which domain it means. It is taken to mean the target.
    linkable: dict[Domain, pd.Index] = {"target": item_ids["target"]} if collides.any() else item_ids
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
    for role, files in (("meta", title_tables), ("titles", inputs.titles)):
        account += [_add_titles(items, collides, source, reading, role) for source in files]
    return items, table.drop_duplicates().sort_values(LINK_COLUMNS, ignore_index=True), account


def _add_titles(
    items: dict[Domain, pd.DataFrame], collides: np.ndarray, source: Input, reading: ReadSettings, role: str
) -> InputFile:
    """Set the items' titles from a table. Where ids merely collide, the target's item gets it."""
    titles = read_titles(source, reading.encoding, reading.skip_broken, as_meta=role == "meta")
    table = titles.rows.drop_duplicates("item")
    matches = 0
    for domain, own in items.items():
        ids = pd.Index(own["id"])
        found = item_numbers(table["item"], ids)
        of_ids = pd.Series(table["title"][found >= 0].to_numpy(), ids[found[found >= 0]], dtype="str")
        # Several sources can have one id.
        title = own["id"].map(of_ids[~of_ids.index.duplicated(keep="last")]).astype("str")
        title = title.mask(collides) if domain == "source" else title
        own["title"] = title.fillna(own["title"])
        matches += title.count()
    if not matches:
        raise CdrecError(f"{origin_of(source)} has a title for none of the dataset's items. Is it of other data?")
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
