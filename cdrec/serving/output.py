"""Write lists and vectors for other programs."""

from collections.abc import Callable, Iterable
from itertools import chain
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from cdrec.errors import CdrecError
from cdrec.folders import new_folder
from cdrec.storage import new_file

Blocks = Iterable[pd.DataFrame]
_SUFFIXES = {".csv": "csv", ".parquet": "parquet", ".pq": "parquet", ".trec": "trec", ".run": "trec"}


def format_of(path: Path, given: str | None) -> str:
    if not (name := given or _SUFFIXES.get(path.suffix.lower())):
        raise CdrecError(f"Name {path} .csv, .parquet or .trec, or give --format.")
    return name


def write_lists(blocks: Blocks, path: Path, format_name: str) -> None:
    with new_file(path) as file:
        _WRITERS[format_name](blocks, file)


def write_vectors(tables: Iterable[pd.DataFrame], out: Path, format_name: str) -> None:
    """Write the users' and the items' vectors: in one Parquet column, or a CSV column a coordinate."""
    with new_folder(out) as folder:
        for name, table in zip(("users", "items"), tables, strict=True):
            columns = table.add_prefix("v") if format_name == "csv" else table[[]].assign(vector=list(table.to_numpy()))
            _WRITERS[format_name]([columns.reset_index()], folder / f"{name}.{format_name}")


def _write_parquet(blocks: Blocks, file: Path) -> None:
    _stream(blocks, lambda schema: pyarrow.parquet.ParquetWriter(file, schema))


def _write_csv(blocks: Blocks, file: Path) -> None:
    _stream(map(_without_formulas, blocks), lambda schema: pyarrow.csv.CSVWriter(file, schema))


def _without_formulas(table: pd.DataFrame) -> pd.DataFrame:
    """The table with an apostrophe before each cell that a spreadsheet would run as a formula."""

    def as_text(cells: pd.Series) -> pd.Series:
        is_formula = cells.str.match(r"'*\s*[=+@-]") & ~cells.str.fullmatch(r"-\d+")
        return cells.mask(is_formula, "'" + cells)

    return table.assign(**{name: as_text(cells) for name, cells in table.select_dtypes("str").items()})


def _write_trec(blocks: Blocks, file: Path) -> None:
    """Write a TREC run. Tools sort by score and break ties their own way, so it is the negated rank."""

    def lines(lists: pd.DataFrame) -> pd.DataFrame:
        for ids in (owner := lists.iloc[:, 0], lists["item"]):
            if len(spaced := ids[ids.str.contains(r"[\s\p{Z}]")]):
                raise CdrecError(
                    f"A TREC run cannot hold the id {spaced.iloc[0]!r}, which has a space. Write CSV or Parquet."
                )
        rank = lists["rank"].astype("str")
        return owner + " Q0 " + lists["item"] + " " + rank + " -" + rank + " cdrec\n"

    with file.open("w", encoding="utf-8", newline="\n") as text:
        for block in blocks:
            text.write("".join(lines(block).tolist()))


def _stream(blocks: Blocks, open_writer: Callable[[pa.Schema], pyarrow.parquet.ParquetWriter]) -> None:
    tables = (pa.Table.from_pandas(block, preserve_index=False) for block in blocks)
    first = next(tables)
    with open_writer(first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


_WRITERS = {"csv": _write_csv, "parquet": _write_parquet, "trec": _write_trec}
