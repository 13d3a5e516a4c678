"""Files of records: JSON Lines, a JSON array, or the Python literals of Amazon's 2014 metadata."""

import ast
import json
import re
import warnings
from collections.abc import Iterable, Iterator
from decimal import Decimal
from functools import partial
from itertools import batched, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from cdrec.data.readers.broken import BrokenLines
from cdrec.data.readers.columns import Roles
from cdrec.data.readers.files import CHUNK_BYTES, ENCODING_ADVICE, Chunk, RawFile
from cdrec.data.readers.table import FREE_CELL, SAMPLE_ROWS, Batch, Positions, Sample, Table
from cdrec.data.readers.values import EXACT_FLOATS
from cdrec.errors import CdrecError, NoRowsError

type Record = dict[str, Any]
MAX_NESTING = 1000
MAX_DOCUMENT_BYTES = 1 << 30
_EXACT_JSON = json.JSONDecoder(parse_float=Decimal)  # a float would round a long id
_RECORDS_AT_ONCE = 1 << 16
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


def holds_document(file: RawFile) -> bool:
    """Whether a file is a JSON array of records, perhaps under one key."""
    start = r"""\s*(\[\s*[{\[\]]|\{\s*\n|\{\s*"[^"]*"\s*:\s*\[\s*\{[^\n]*\s*$)"""
    return file.kind == "text" and bool(re.match(start, file.head))


def holds_records(file: RawFile) -> bool:
    if file.kind != "text" or holds_document(file):
        return False
    return bool(re.search(r"""^\s*\{\s*["']""", file.head[:2000], re.MULTILINE))


def parse_record(line: bytes, number: int, broken: BrokenLines) -> Record | None:
    """A line's record, without executing it. None for a broken line, which is counted."""
    try:
        text = line.decode().strip()
        if text.startswith("{'"):
            with warnings.catch_warnings(action="ignore"):  # odd escapes in titles
                record = ast.literal_eval(text)
        else:
            record = _EXACT_JSON.decode(text)
        if isinstance(record, dict):
            return record
        cause = "not a record"
    except UnicodeDecodeError:
        cause = f"not UTF-8 text. {ENCODING_ADVICE}"
    except RecursionError, MemoryError:
        cause = "nested too deeply"
    except (ValueError, SyntaxError, TypeError, ArithmeticError) as error:
        cause = f"not a valid record ({getattr(error, 'msg', 'it holds more than plain values')})"
    broken.found(number, cause)
    return None


def sample_records(file: RawFile) -> list[Record]:
    """The first readable records. Broken lines are reported when the file is read, unless all of these are."""
    lines = list(islice((line for chunk in file.chunks() for line in chunk.numbered_lines()), SAMPLE_ROWS))
    parsed = (parse_record(line, number, BrokenLines("", skip=True)) for number, line in lines)
    if records := [record for record in parsed if record is not None]:
        return records
    return [parse_record(line, number, BrokenLines(str(file.path), can_skip=False)) or {} for number, line in lines]


def keys_of(records: list[Record]) -> list[str]:
    return list(dict.fromkeys(key for record in records for key in record))


def describes_products(keys: list[str]) -> bool:
    return bool({"asin", "parent_asin"} & set(keys) and _PRODUCT_KEYS & set(keys)) and not Roles(("user",)).find(keys)


def open_records(file: RawFile, roles: Roles) -> Table:
    records = sample_records(file)
    keys = keys_of(records)
    if describes_products(keys) and "user" in roles.required and "user" not in roles.chosen:
        raise CdrecError(f"{file.path} is product metadata, not reviews. Pass it with --meta.")
    read = partial(_batches, file, records)
    return Table(str(file.path), _format_name(keys), keys, _sample(records), read, encoding=file.encoding)


def open_document(file: RawFile) -> Table:
    """Open a JSON array. Unlike JSON Lines, it is held in memory whole."""
    too_large = CdrecError(
        f"{file.path} is one JSON document above the limit of {MAX_DOCUMENT_BYTES >> 30} GiB. Save it as JSON Lines."
    )
    if file.on_disk.stat().st_size > MAX_DOCUMENT_BYTES:
        raise too_large
    with file.stream() as stream:
        content = bytearray()
        while block := stream.read(CHUNK_BYTES):
            content += block
            if len(content) > MAX_DOCUMENT_BYTES:
                raise too_large
        text = content.decode(file.encoding)
    del content
    try:
        document = _EXACT_JSON.decode(text.removeprefix("\ufeff"))
    except RecursionError as error:
        raise CdrecError(f"{file.path} is nested too deeply.") from error
    except (ValueError, ArithmeticError) as error:
        raise CdrecError(f"{file.path} is cut off, or is not valid JSON: {error}.") from error
    arrays = [each for each in (document.values() if isinstance(document, dict) else [document]) if type(each) is list]
    if len(arrays) != 1 or not all(isinstance(record, dict) for record in arrays[0]):
        raise CdrecError(
            f"{file.path} is JSON, but not one array of records, nor JSON Lines with a record on each line."
        )
    if not (keys := keys_of(first := arrays[0][:SAMPLE_ROWS])):
        raise NoRowsError(f"{file.path} has no rows.")

    def read(positions: Positions, broken: BrokenLines) -> Iterator[Batch]:
        for numbered in batched(enumerate(arrays[0], 1), _RECORDS_AT_ONCE, strict=False):
            yield _as_batch(numbered, {role: keys[position] for role, position in positions.items()}, broken)

    return Table(str(file.path), _format_name(keys, "json"), keys, _sample(first), read, "record", file.encoding)


def _sample(records: list[Record]) -> list[Sample]:
    values = ([record.get(key) for record in records] for key in keys_of(records))
    return [["" if isinstance(value, list | dict | None) else str(value) for value in column] for column in values]


def _format_name(keys: list[str], plain: str = "jsonl") -> str:
    if "reviewerID" in keys:
        return "amazon-2018-reviews" if "verified" in keys else "amazon-2014-reviews"
    return "amazon-2023-reviews" if {"parent_asin", "user_id"} <= set(keys) else plain


def _arrow_type(values: list[Any]) -> pa.DataType:
    kinds = {type(value) for value in values}
    if kinds & {float, Decimal}:
        return pa.float64()
    return pa.int64() if int in kinds else pa.bool_() if bool in kinds else pa.string()


def _batches(file: RawFile, sample: list[Record], positions: Positions, broken: BrokenLines) -> Iterator[Batch]:
    keys = keys_of(sample)
    key_of = {role: keys[position] for role, position in positions.items()}
    schema = pa.schema({key: _arrow_type([record.get(key) for record in sample]) for key in key_of.values()})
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
        if table is not None and len(table) == len(lines) and not any(map(_is_rounded, table.columns)):
            yield Batch({role: table[key].combine_chunks() for role, key in key_of.items()}, lines)
        else:  # the slow way finds the line at fault, and copes with types that vary
            parsed = ((number, parse_record(line, number, broken)) for number, line in chunk.numbered_lines())
            yield _as_batch(((number, record) for number, record in parsed if record is not None), key_of, broken)


def _is_rounded(column: pa.ChunkedArray) -> bool:
    return column.type == pa.float64() and (pc.max(pc.abs(column)).as_py() or 0) >= EXACT_FLOATS


def _as_batch(records: Iterable[tuple[int, Record]], key_of: dict[str, str], broken: BrokenLines) -> Batch:
    numbered = list(records)
    lines = np.array([number for number, _ in numbered], np.int64)
    is_plain = np.ones(len(numbered), bool)
    columns = {}
    for role, key in key_of.items():
        values = [record.get(key) for _, record in numbered]
        kinds = set(map(type, values))
        if role.startswith(FREE_CELL):
            values = [
                json.dumps(each, default=float, ensure_ascii=False) if isinstance(each, list | dict) else each
                for each in values
            ]
        elif not kinds.isdisjoint((list, dict)):
            is_plain &= [not isinstance(value, list | dict) for value in values]
        texts = values if kinds == {str} else [None if value is None else str(value) for value in values]
        try:
            columns[role] = pa.array(texts, pa.string())
        except UnicodeEncodeError:  # JSON can hold half of a surrogate pair
            columns[role] = pa.array([text and text.encode(errors="replace") for text in texts], pa.string())
    if not is_plain.all():
        cause = "a list or an object stands where one value belongs"
        broken.found(int(lines[is_plain.argmin()]), cause, int((~is_plain).sum()))
    return Batch(columns, lines).select(is_plain)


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
