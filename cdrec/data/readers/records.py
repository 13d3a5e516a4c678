"""Files with one record a line: JSON, or the Python literals of Amazon's 2014 metadata."""

import ast
import json
import re
import warnings
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from cdrec.data.readers.columns import Batch, Roles, Table
from cdrec.data.readers.files import BrokenLines, Chunk, RawFile
from cdrec.errors import CdrecError

MAX_NESTING = 1000
_SAMPLE_LINES = 200
_STRINGS = re.compile(rb'"(?:[^"\\]|\\.)*+"?')
_PRODUCT_KEYS = {
    "related",
    "categories",
    "category",
    "also_buy",
    "also_view",
    "salesRank",
    "main_category",
    "imUrl",
    "title",
}


def holds_records(file: RawFile) -> bool:
    if file.is_parquet:
        return False
    if re.match(r"\s*(\[\s*[{\[]|\{\s*\n)", file.head):
        raise CdrecError(f"{file.path} is one JSON document. cdrec reads JSON Lines: one record on each line.")
    return bool(re.search(r"""^\s*\{\s*["']""", file.head[:2000], re.MULTILINE))


def parse_record(line: bytes, number: int, broken: BrokenLines) -> dict[str, Any] | None:
    """Never executes the line. None for a broken line that is being skipped."""
    try:
        text = line.decode().strip()
        if text.startswith("{'"):
            with warnings.catch_warnings(action="ignore"):  # odd escapes in titles
                record = ast.literal_eval(text)
        else:
            record = json.loads(text)
        if isinstance(record, dict):
            return record
        cause = "not a record"
    except UnicodeDecodeError:
        cause = "not UTF-8 text"
    except RecursionError, MemoryError:
        cause = "nested too deeply"
    except (ValueError, SyntaxError, TypeError) as error:
        cause = f"not a valid record ({getattr(error, 'msg', 'it holds more than plain values')})"
    broken.found(number, cause)
    return None


def sample_records(file: RawFile) -> list[dict[str, Any]]:
    """The first readable records. Broken lines are reported when the file is read, unless all of these are."""
    lines = list(islice((line for chunk in file.chunks() for line in chunk.numbered_lines()), _SAMPLE_LINES))
    parsed = (parse_record(line, number, BrokenLines("", skip=True)) for number, line in lines)
    if records := [record for record in parsed if record is not None]:
        return records
    return [parse_record(line, number, BrokenLines(str(file.path))) or {} for number, line in lines]


def keys_of(records: list[dict[str, Any]]) -> list[str]:
    return list(dict.fromkeys(key for record in records for key in record))


def describes_products(keys: list[str]) -> bool:
    return bool({"asin", "parent_asin"} & set(keys) and _PRODUCT_KEYS & set(keys)) and not Roles(("user",)).find(keys)


def read_records(file: RawFile, roles: Roles, broken: BrokenLines) -> Table:
    sample = sample_records(file)
    keys = keys_of(sample)
    if describes_products(keys) and "user" not in roles.chosen:
        raise CdrecError(f"{file.path} is product metadata, not reviews. Pass it with --meta.")
    key_of = {role: keys[position] for role, position in roles.match(keys, str(file.path)).items()}
    schema = pa.schema({key: _arrow_type([record.get(key) for record in sample]) for key in key_of.values()})
    return Table(_format_name(keys), _batches(file, key_of, schema, broken))


def _format_name(keys: list[str]) -> str:
    if "reviewerID" in keys:
        return "amazon-2018-reviews" if "verified" in keys else "amazon-2014-reviews"
    return "amazon-2023-reviews" if {"parent_asin", "user_id"} <= set(keys) else "jsonl"


def _arrow_type(values: list[Any]) -> pa.DataType:
    kinds = {type(value) for value in values}
    return pa.float64() if float in kinds else pa.int64() if int in kinds else pa.string()


def _batches(file: RawFile, key_of: dict[str, str], schema: pa.Schema, broken: BrokenLines) -> Iterator[Batch]:
    options = pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore")
    for chunk in file.chunks():
        refuse_deep_nesting(chunk, file)
        lines = chunk.first_line + np.flatnonzero(chunk.lengths > len(b"\r\n"))
        try:
            in_one_piece = pyarrow.json.ReadOptions(use_threads=False, block_size=len(chunk.data))
            table = pyarrow.json.read_json(pa.BufferReader(chunk.data), in_one_piece, options)
            table.validate(full=True)
        except pa.ArrowInvalid:
            table = None
        if table is not None and len(table) == len(lines):
            yield Batch({role: table[key].combine_chunks() for role, key in key_of.items()}, lines)
        else:
            yield _line_by_line(chunk, key_of, broken)


def _line_by_line(chunk: Chunk, key_of: dict[str, str], broken: BrokenLines) -> Batch:
    """The slow way, which finds the line at fault and copes with types that vary."""
    rows, lines = [], []
    for number, line in chunk.numbered_lines():
        if (record := parse_record(line, number, broken)) is None:
            continue
        values = [record.get(key) for key in key_of.values()]
        if any(isinstance(value, list | dict) for value in values):
            broken.found(number, "a list or an object stands where one value belongs")
            continue
        rows.append([None if value is None else str(value).encode(errors="replace") for value in values])
        lines.append(number)
    columns = {role: pa.array([row[index] for row in rows], pa.string()) for index, role in enumerate(key_of)}
    return Batch(columns, np.array(lines, np.int64))


def refuse_deep_nesting(chunk: Chunk, file: RawFile) -> None:
    lengths = chunk.lengths
    for index in np.flatnonzero(lengths > 2 * MAX_NESTING):
        line = chunk.data[chunk.ends[index] - lengths[index] + 1 : chunk.ends[index]]
        if line.count(b"[") + line.count(b"{") > MAX_NESTING:
            marks = np.frombuffer(_STRINGS.sub(b"", line), np.uint8)
            steps = np.isin(marks, list(b"[{")).astype(np.int32) - np.isin(marks, list(b"]}"))
            if steps.cumsum().max(initial=0) > MAX_NESTING:
                raise CdrecError(
                    f"{file.path}, line {chunk.first_line + index}: nested over {MAX_NESTING} levels deep."
                )
