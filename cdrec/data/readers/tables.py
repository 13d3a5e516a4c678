"""Open any supported table as batches of the columns that are wanted."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from cdrec.data.readers.columns import Batch, Roles, Table
from cdrec.data.readers.delimited import read_delimited
from cdrec.data.readers.files import BrokenLines, RawFile
from cdrec.data.readers.records import holds_records, read_records
from cdrec.errors import CdrecError

type Input = Path | str | pd.DataFrame


def origin_of(source: Input) -> str:
    return "the data frame" if isinstance(source, pd.DataFrame) else str(source)


def open_table(source: Input, roles: Roles, broken: BrokenLines) -> Table:
    if isinstance(source, pd.DataFrame):
        broken.unit = "row"
        return Table("dataframe", _frame_batches(source, roles))
    file = RawFile(Path(source))
    if file.is_parquet:
        broken.unit = "row"
        return Table("parquet", _parquet_batches(file.path, roles))
    return (read_records if holds_records(file) else read_delimited)(file, roles, broken)


def _frame_batches(frame: pd.DataFrame, roles: Roles) -> Iterator[Batch]:
    frame = frame.reset_index([name for name in frame.index.names if name is not None and name not in frame.columns])
    columns = {}
    for role, position in roles.match(list(frame.columns), origin_of(frame)).items():
        column = frame.iloc[:, position]
        if isinstance(column.dtype, pd.PeriodDtype):
            column = column.dt.to_timestamp()
        elif column.dtype == object:  # which can mix types
            column = column.astype("str")
        columns[role] = pa.chunked_array(pa.array(column, from_pandas=True)).combine_chunks()
    yield Batch(columns, np.arange(1, len(frame) + 1)).select(frame.notna().any(axis=1).to_numpy())


def _parquet_batches(path: Path, roles: Roles) -> Iterator[Batch]:
    try:
        with pyarrow.parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            names, row = file.schema_arrow.names, 1
            name_of = {role: names[position] for role, position in roles.match(names, str(path)).items()}
            for batch in file.iter_batches(columns=list(name_of.values())):
                yield Batch({role: batch[name] for role, name in name_of.items()}, row + np.arange(len(batch)))
                row += len(batch)
    except (pa.ArrowInvalid, OSError) as error:
        raise CdrecError(f"{path} is a cut-off or damaged Parquet file ({error}).") from error
