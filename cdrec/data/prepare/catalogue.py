"""Attach content and links to a dataset's items."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import pandas as pd

from cdrec.data.content.columns import summaries
from cdrec.data.content.sentences import SentenceEncoder
from cdrec.data.dataset import LINK_COLUMNS
from cdrec.data.history import DOMAINS, Domain
from cdrec.data.manifest import InputFile
from cdrec.data.prepare.descriptions import Described, item_tables, new_items, report_unplaced
from cdrec.data.prepare.inputs import Inputs, identify, named
from cdrec.data.readers.asins import with_leading_zeros
from cdrec.data.readers.ids import item_numbers
from cdrec.data.readers.item_tables import Descriptions, EarlierColumns, read_item_table, read_vectors
from cdrec.data.readers.items import read_titles
from cdrec.data.readers.products import Products, is_metadata, read_links, read_metadata
from cdrec.data.readers.tables import Input, origin_of
from cdrec.data.rows import Rows
from cdrec.errors import CdrecError, NoRowsError

# Another category's metadata still describes the few cross-listed items, so a match this thin is a wrong file.
_LEAST_ITEMS_DESCRIBED = 0.05
_LEAST_PRODUCTS_USED = 0.5


def build_catalogue(
    rows: Rows, inputs: Inputs, earlier: EarlierColumns | None = None
) -> tuple[dict[Domain, pd.DataFrame], pd.DataFrame, list[InputFile]]:
    """Each domain's item table, the links table, and what was read from each file. New items join `rows`."""
    reading = inputs.reading
    amazon = {
        Path(file): _read_amazon(Path(file), rows, inputs)
        for _, file in named(inputs.meta)
        if is_metadata(file, reading.encoding)
    }
    files, account = _read_tables(inputs, list(amazon), earlier)
    for path, products in amazon.items():
        details = products.details.mask(products.details.map(len) == 0).rename_axis("item").reset_index()
        files.insert(0, Described(str(path), details, has_global_ids=True))
    added = new_items(rows, files, inputs.target_name)
    rows.add_target_items(added)
    if earlier:
        report_unplaced(rows, [file for file in files if file.may_add_items], added)
    items = item_tables(rows, files, inputs.target_name)
    if inputs.encoder:
        _encode(items, inputs.encoder)
    links, link_account = _links(rows, inputs, amazon)
    return items, links, link_account + account


def _read_amazon(path: Path, rows: Rows, inputs: Inputs) -> Products:
    keys = {domain: with_leading_zeros(ids) for domain, ids in rows.item_ids.items()}
    own = {key for domain in DOMAINS for key in keys[domain].tolist()}
    wanted = None if rows.settings.new_items == "all" else own
    products = read_metadata(path, wanted, inputs.reading.skip_broken, inputs.reading.encoding)
    described = max(keys[domain].isin(products.details.index).mean() for domain in DOMAINS if len(keys[domain]))
    used = products.details.index.isin(own).sum()
    if described < _LEAST_ITEMS_DESCRIBED and used < _LEAST_PRODUCTS_USED * products.rows:
        raise CdrecError(
            f"{path} describes {used:,} of the dataset's {len(own):,} items. "
            "Is it the metadata of another category or edition?"
        )
    return products


def _read_tables(
    inputs: Inputs, amazon: Sequence[Path], earlier: EarlierColumns | None
) -> tuple[list[Described], list[InputFile]]:
    """The tables of items, titles and vectors, and the account of reading them."""
    readers: dict[str, Callable[..., Descriptions]] = {
        "meta": partial(read_item_table, earlier=earlier),
        "titles": _read_titles,
        "vectors": read_vectors,
    }
    files = []
    account: list[InputFile] = []
    for role, read in readers.items():
        for domain, source in named(getattr(inputs, role)):
            if role == "meta" and not isinstance(source, pd.DataFrame) and Path(source) in amazon:
                continue
            try:
                table = read(source, inputs.reading.encoding, inputs.reading.skip_broken)
            except NoRowsError:
                if not earlier:
                    raise
                continue  # nothing new was described
            files.append(
                Described(
                    origin_of(source),
                    table.rows,
                    domain,
                    may_add_items=role != "titles",
                    favours_target=role == "titles",
                )
            )
            account.append(
                {
                    **identify(role, source),
                    "format": table.format,
                    "rows": len(table.rows),
                    "skipped": table.skipped,
                    "encoding": table.encoding,
                    "uses": table.uses,
                }
            )
    return files, account


def _read_titles(source: Input, encoding: str | None, skip_broken: bool) -> Descriptions:
    titles = read_titles(source, encoding, skip_broken)
    uses = {name: role for role, name in titles.columns.items()}
    return Descriptions(titles.format, titles.rows.reset_index(drop=True), titles.skipped, titles.encoding, uses)


def _encode(items: dict[Domain, pd.DataFrame], encoder: str) -> None:
    texts = pd.concat({domain: summaries(table) for domain, table in items.items()})
    if not texts.any():
        raise CdrecError("--encoder needs items with text. Give it with --meta.")
    vectors = SentenceEncoder(encoder)(texts[texts != ""]).reindex(texts.index)
    vectors = vectors.where(vectors.notna(), None).tolist()
    n_source = len(items["source"])
    for domain, own in zip(DOMAINS, (vectors[:n_source], vectors[n_source:]), strict=True):
        items[domain] = items[domain].assign(vector=pd.Series(own, dtype=object))


def _links(rows: Rows, inputs: Inputs, amazon: dict[Path, Products]) -> tuple[pd.DataFrame, list[InputFile]]:
    item_ids = rows.item_ids
    keys = {domain: with_leading_zeros(ids) for domain, ids in item_ids.items()}
    tables = [_numbered(products.links, keys) for products in amazon.values()]
    account = [_entry("meta", *file, kept) for file, kept in zip(amazon.items(), tables, strict=True)]
    collides = any(
        item_ids["source"][rows.source_items[name]].isin(item_ids["target"]).any()
        for name, source in rows.sources.items()
        if source.item_ids == "separate" and inputs.links
    )
    # Where ids merely collide, a table cannot say which domain it means. It is taken to mean the target.
    linkable: dict[Domain, pd.Index] = {"target": item_ids["target"]} if collides else item_ids
    for source in inputs.links:
        products = read_links(source, inputs.reading.skip_broken, inputs.reading.encoding)
        tables.append(_numbered(products.links, linkable))
        if tables[-1].empty:
            raise CdrecError(
                f"No link in {origin_of(source)} joins two of the dataset's items. Does it belong to other data?"
            )
        account.append(_entry("links", source, products, tables[-1]))
    table = pd.concat(tables or [_numbered(pd.DataFrame(columns=LINK_COLUMNS, dtype="str"), keys)])
    return table.drop_duplicates().sort_values(LINK_COLUMNS, ignore_index=True), account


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
