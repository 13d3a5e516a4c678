"""Read tables that describe items: their text and attributes, or their vectors."""

import re
from dataclasses import dataclass, field
from typing import Literal, cast, get_args

import numpy as np
import pandas as pd

from cdrec.data.readers.columns import MissingColumnError, Roles, plain_name
from cdrec.data.readers.ids import NULLS
from cdrec.data.readers.items import ITEM_NAMES
from cdrec.data.readers.parsing import Events, read_columns
from cdrec.data.readers.table import FREE_CELL, Table
from cdrec.data.readers.tables import Input, find_columns, open_table
from cdrec.data.readers.values import MISSING, as_numbers
from cdrec.errors import CdrecError

MOST_CHARACTERS = 2000  # of an item's text
MOST_COORDINATES = 8192
_MOST_COLUMNS = 500
_NAMES = ITEM_NAMES | {"domain": "domain"}
# Such columns were filled in after the events, and so tell which items will sell.
_OUTCOME_WORDS = re.compile(
    r"\b(ratings?|stars?|score|rank|ranking|sales?|sold|selling|bestseller|revenue|orders|purchases|reviews?|views?|clicks?"
    r"|likes?|votes?|plays|downloads|count|popularity|popular|trending|stock|inventory|quantity|qty|available|availability"
    r"|status|active|discontinued|updated|modified|last|also|related|bought)\b"
)
CATEGORY_NAMES = re.compile(r"categor(y|ies)|genres?")
_LIST_NAMES = re.compile(r"(genre|tag|keyword|actor|author|label)s|cast")
_TEXT_NAMES = re.compile(r".*(desc|description|text|summary|overview|synopsis|plot|abstract|features)")
_QUOTED = re.compile(r"""\"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'""")
_DATE = r"\d{1,4}[-/. ]\w{1,3}[-/. ]\d{2,4}\b"
_NO_TITLES = {"", *NULLS} - {"None", "Infinity"}  # which films are named
_FEW_NUMBERS = 30
_PROSE_WORDS = 5
_NEARLY_ALL = 0.9

type Use = Literal[
    "title",
    "text",
    "categories",
    "attribute",
    "quantity",
    "left out: an id",
    "left out: a date",
    "left out: an outcome",
]


@dataclass(frozen=True, eq=False)
class Descriptions:
    """What one file says about items."""

    format: str
    rows: pd.DataFrame  # item, perhaps domain, and any of title, text, categories, attributes, vector; empty is NaN
    skipped: int = 0
    encoding: str | None = None
    uses: dict[str, str] = field(default_factory=dict)  # what each column was taken for


@dataclass(frozen=True)
class EarlierColumns:
    """How a dataset's item tables were read. A few later rows could not show what their columns are."""

    uses: dict[str, str]  # by the column's name
    attributes: list[str]  # each as name=value

    def find(self, name: str) -> tuple[str, Use] | None:
        """The column's earlier name and use."""
        for earlier, use in self.uses.items():
            if plain_name(earlier) == plain_name(name) and use in get_args(Use.__value__):
                return earlier, cast(Use, use)
        return None

    def tenths(self, name: str, numbers: pd.Series) -> pd.Series | None:
        """The earlier range that each number falls in, or is nearest to."""
        ranges = [each for each in self.attributes if each.startswith(f"{name}=(")]
        ends = pd.Series(ranges, [float(each.rpartition(",")[2][:-1]) for each in ranges]).sort_index()
        places = ends.index.searchsorted(numbers).clip(max=len(ends) - 1)
        return ends.iloc[places].set_axis(numbers.index) if ranges else None


def read_item_table(
    source: Input, encoding: str | None = None, skip_broken: bool = False, earlier: EarlierColumns | None = None
) -> Descriptions:
    """Read a table of items. Each column's name and values decide its use, unless it was read `earlier`."""
    table = open_table(source, Roles(("item",), ("title",), usual=_NAMES), encoding)
    problem = (
        f"{table.origin} is not Amazon product metadata, nor a table with an item column and others that describe "
        "the items. Reviews go to --source and --target, and link tables to --links."
    )
    if table.header is not None and Roles(("user",)).find(table.names):
        raise MissingColumnError(problem)
    if len(table.names) > _MOST_COLUMNS:
        raise CdrecError(f"{table.origin} has over {_MOST_COLUMNS} columns. If they are vectors, give --vectors.")
    roles = Roles(("item", "title") if table.header is None else ("item",), ("title", "domain"), usual=_NAMES)
    try:
        found = find_columns(table, roles)
    except MissingColumnError as error:
        raise MissingColumnError(problem) from error
    title = found.pop("title", None)
    read, rows, cells = _read_cells(table, found, skip_broken)
    uses = {table.names[place]: role for role, place in found.items()}
    parts: dict[str, list[pd.Series]] = {}
    for place, column in cells.items():
        name = table.names[place]
        column = column[~column.isin(_NO_TITLES) if place == title else ~column.str.lower().isin([*MISSING, "[]"])]
        if len(column):
            use: Use = "title" if place == title else _use_of(name, column)
            if earlier and place != title:
                name, use = earlier.find(name) or (name, use)
            uses[name] = use
            for part, values in _values(name, column, use, earlier).items():
                parts.setdefault(part, []).append(values)
    if not parts:
        raise MissingColumnError(problem)
    for part, columns in parts.items():
        values = pd.concat(columns)
        rows[part] = values if part == "title" else _gathered(values, as_text=part == "text")
    return Descriptions(read.format, rows, read.skipped, read.encoding, uses)


def _read_cells(
    table: Table, found: dict[str, int], skip_broken: bool
) -> tuple[Events, pd.DataFrame, dict[int, pd.Series]]:
    """The account of reading, each row's item and domain, and by their places the columns that have no role."""
    free = {place: f"{FREE_CELL}{place}" for place in range(table.first_column, len(table.names))}
    free = {place: name for place, name in free.items() if place not in found.values()}
    read = read_columns(table, found | {name: place for place, name in free.items()}, skip_broken=skip_broken)
    cells = read.rows.dropna(subset="item").reset_index(drop=True)
    return read, cells.filter(["item", "domain"]).astype("str"), {place: cells[name] for place, name in free.items()}


def _use_of(name: str, column: pd.Series) -> Use:
    plain = plain_name(name)
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name).lower()
    is_distinct = column.nunique() > _NEARLY_ALL * len(column)
    numbers = _numbers(column)
    is_numeric = np.isfinite(numbers).mean() > _NEARLY_ALL
    # An age rating, such as PG-13, is no outcome.
    if _OUTCOME_WORDS.search(words) and (is_numeric or "rating" not in plain):
        return "left out: an outcome"
    if CATEGORY_NAMES.fullmatch(plain):
        return "categories"
    if is_numeric:
        is_code = bool(re.search(r"\b(id|no|code|key|number|index)$|^(unnamed|$)", words.strip()))
        if not re.search("price|year", plain) and (is_code or not np.nansum(numbers % 1)) and is_distinct:
            return "left out: an id"
        return "attribute" if is_code or column.nunique() <= _FEW_NUMBERS else "quantity"
    if column.str.match(_DATE).mean() > 0.5:
        return "left out: a date"
    if column.str.contains(r"^\W*(?:https?:|www\.)|^\[[-\d.e, ]+\]$").mean() > 0.5:
        return "left out: an id"
    if _TEXT_NAMES.fullmatch(plain):
        return "text"
    if _is_list(column) or _separator(name, column):
        return "attribute"
    length = column.str.count(r"\s+").mean() + 1
    if is_distinct:
        return "text" if length >= 2 else "left out: an id"
    return "text" if length >= _PROSE_WORDS else "attribute"


def _values(name: str, column: pd.Series, use: Use, earlier: EarlierColumns | None) -> dict[str, pd.Series]:
    """A column's part of the items' descriptions, with an entry for each value and the row as its index."""
    name = name.partition(":")[0]  # RecBole's type follows
    match use:
        case "title":
            return {"title": column}
        case "text":
            return {"text": _entries(name, column) if _is_list(column) else column}
        case "categories":
            return {"categories": _entries(name, column)}
        case "attribute":
            return {"attributes": f"{name}=" + _entries(name, column)}
        case "quantity":
            numbers = pd.Series(_numbers(column), column.index).dropna()
            if earlier and (tenths := earlier.tenths(name, numbers)) is not None:
                return {"attributes": tenths}
            return {"attributes": f"{name}=" + pd.qcut(numbers, 10, duplicates="drop").astype("str")}
    return {}


def _numbers(column: pd.Series) -> np.ndarray:
    """The cells as numbers, without currency signs, or thousands separators before decimals."""
    text = column.str.normalize("NFKC").str.replace(r"[$€£¥' ]", "", regex=True)
    text = text.mask(text.str.fullmatch(r"[\d,]+\.\d+"), text.str.replace(",", ""))
    return as_numbers(pd.Index(text.mask(text.str.fullmatch(r"[\d.]+,\d+"), text.str.replace(".", ""))))


def _is_list(column: pd.Series) -> bool:
    """Whether the cells are lists as JSON or Python write them."""
    return bool(column.str.match(r"""[\[{(]+["']""").mean() > 0.5)


def _separator(name: str, column: pd.Series) -> str | None:
    """What stands between a cell's values. A comma does only in a column such as tags, since names hold commas."""
    for mark in ("|", " > ", ";", *[","] * bool(_LIST_NAMES.fullmatch(plain_name(name)))):
        if column.str.contains(mark, regex=False).mean() > 0.05:
            return mark
    return None


def _entries(name: str, column: pd.Series) -> pd.Series:
    if _is_list(column):
        column = column.map(lambda cell: ["".join(each) for each in _QUOTED.findall(cell)]).explode()
    elif mark := _separator(name, column):
        column = column.str.split(mark, regex=False).explode()
    column = column.dropna().astype("str").str.strip()
    return column[column != ""]


def _gathered(values: pd.Series, as_text: bool) -> pd.Series:
    """Each row's values: as one text, or as a list without repeats."""
    rows: dict[int, dict[str, None]] = {}
    for row, value in zip(values.index.tolist(), values.tolist(), strict=True):
        rows.setdefault(row, {})[value] = None
    return pd.Series({row: " ".join(own)[:MOST_CHARACTERS] if as_text else list(own) for row, own in rows.items()})


def read_vectors(source: Input, encoding: str | None = None, skip_broken: bool = False) -> Descriptions:
    """Read items' vectors: the item, then one column of lists or a column for each coordinate."""
    roles = Roles(("item",), ("title", "domain"), usual=_NAMES)
    if isinstance(source, pd.DataFrame) and "item" not in roles.find(source.columns):
        source = source.rename_axis("item")
    table = open_table(source, roles, encoding)
    found = {"item": table.first_column} | ({} if table.header is None else roles.find(table.names))
    read, rows, cells = _read_cells(table, found, skip_broken)
    problem = f"{table.origin} needs an item and then as many numbers in every row, in columns or as one list."
    try:
        blocks = [_coordinates(column) for column in cells.values()]
        vectors = np.hstack([block for block in blocks if np.isfinite(block).any()], dtype=np.float32)
    except ValueError as error:
        raise CdrecError(problem) from error
    if (is_faulty := ~np.isfinite(vectors).all(1)).any():
        raise CdrecError(f"{problem} The vector of {rows['item'][is_faulty.argmax()]!r} has a gap, or no plain number.")
    if vectors.shape[1] > MOST_COORDINATES:
        raise CdrecError(f"{table.origin} has vectors of over {MOST_COORDINATES:,} numbers.")
    return Descriptions(read.format, rows.assign(vector=list(vectors)), read.skipped, read.encoding)


def _coordinates(column: pd.Series) -> np.ndarray:
    """A column of numbers or of lists, as rows x coordinates. Other text gives NaN."""
    if not column.str.match(r"\[|[-+.\deE]+(, ?| |;|\|)[-+.\deE]+[, ;|]").any():
        return as_numbers(pd.Index(column.str.replace(",", ".")))[:, None]
    return np.array([np.array(cell.split(), np.float32) for cell in column.str.replace(r"[][(),;|]", " ", regex=True)])
