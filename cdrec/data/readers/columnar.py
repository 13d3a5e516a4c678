"""Tables with typed columns: data frames, Parquet files and folders, and Feather files."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from cdrec.data.readers.broken import BrokenLines
from cdrec.data.readers.files import RawFile
from cdrec.data.readers.table import SAMPLE_ROWS, Batch, Positions, Sample, Table
from cdrec.data.readers.values import as_text
from cdrec.errors import CdrecError, NoRowsError

type Scan = Callable[[list[str] | None, int], Iterable[pa.RecordBatch]]  # of some columns or all, in batches of a size
_ROWS_AT_ONCE = 1 << 16


def open_frame(frame: pd.DataFrame, origin: str) -> Table:
    frame = frame.reset_index([name for name in frame.index.names if name is not None and name not in frame.columns])
    if isinstance(frame.index, pd.DatetimeIndex):
        frame = frame.reset_index(allow_duplicates=True)

    def read(positions: Positions, broken: BrokenLines) -> Iterator[Batch]:
        columns = {role: _as_arrow(frame.iloc[:, position]) for role, position in positions.items()}
        yield Batch(columns, np.arange(1, len(frame) + 1)).select(frame.notna().any(axis=1).to_numpy())

    sample = [column.astype("str").fillna("").tolist() for _, column in frame[:SAMPLE_ROWS].items()]
    return Table(origin, "dataframe", list(map(str, frame.columns)), sample, read, "row")


def _as_arrow(column: pd.Series) -> pa.Array:
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    elif isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    elif isinstance(column.dtype, pd.CategoricalDtype) and column.cat.categories.dtype == object:
        column = column.astype(object)
    if column.dtype == object:  # which can mix types
        if any(isinstance(cell, np.ndarray) for cell in column[:SAMPLE_ROWS]):  # whose own text is abridged
            column = column.map(lambda cell: np.asarray(cell).tolist(), na_action="ignore")
        column = column.astype("str")
    return pa.chunked_array(pa.array(column, from_pandas=True)).combine_chunks()


def open_columnar(file: RawFile) -> Table:
    scan = {"parquet": _parquet, "feather": _feather, "folder": _folder}[file.kind](file)
    with _explained(file):
        first = next((batch for batch in scan(None, SAMPLE_ROWS) if len(batch)), None)
    if first is None:
        raise NoRowsError(f"{file.path} has no rows.")
    names = first.schema.names

    def read(positions: Positions, broken: BrokenLines) -> Iterator[Batch]:
        row = 1
        with _explained(file):
            for batch in scan([names[position] for position in positions.values()], _ROWS_AT_ONCE):
                yield Batch({role: batch[names[at]] for role, at in positions.items()}, row + np.arange(len(batch)))
                row += len(batch)

    sample = [_sample(column) for column in first[:SAMPLE_ROWS].columns]
    return Table(str(file.path), "feather" if file.kind == "feather" else "parquet", names, sample, read, "row")


def _sample(column: pa.Array) -> Sample:
    with suppress(CdrecError):
        return as_text(column, "", exact=False).to_pylist()
    return [""] * len(column)


@contextmanager
def _explained(file: RawFile) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        what = {
            "folder": "has a cut-off, damaged or unlike Parquet part",
            "feather": "is a cut-off or damaged Feather file",
        }
        raise CdrecError(
            f"{file.path} {what.get(file.kind, 'is a cut-off or damaged Parquet file')} ({error})."
        ) from error


def _parquet(file: RawFile) -> Scan:
    def scan(columns: list[str] | None, size: int) -> Iterator[pa.RecordBatch]:
        with (
            file.open() if file.is_zipped else nullcontext(file.path) as source,
            pyarrow.parquet.ParquetFile(source, buffer_size=1 << 20, pre_buffer=False) as parquet,
        ):
            yield from parquet.iter_batches(size, columns=columns)

    return scan


def _feather(file: RawFile) -> Scan:
    def scan(columns: list[str] | None, size: int) -> Iterator[pa.RecordBatch]:
        with file.open() as source, pa.ipc.open_file(source) as feather:
            yield from map(feather.get_batch, range(feather.num_record_batches))

    return scan


def _folder(file: RawFile) -> Scan:
    """The scan of a folder of parts. Names such as `day=2024-01-31` on the way are columns too."""
    import pyarrow.dataset

    if any((file.path / log).exists() for log in ("_delta_log", ".hoodie")):
        raise CdrecError(f"{file.path} is a table with a log, so its parts include deleted rows. Export it as Parquet.")
    parts = [part for part in file.parts() if part.stat().st_size]
    other = next((part for part in parts if RawFile(part).kind != "parquet"), None)
    if other or not parts:
        example = f" Name a file in it, such as {other}." if other else ""
        raise CdrecError(f"{file.path} is not a file, nor a folder of Parquet parts alone.{example}")
    with _explained(file):
        paths = list(map(str, parts))
        folder = pyarrow.dataset.dataset(
            paths, format="parquet", partitioning="hive", partition_base_dir=str(file.path)
        )
        if len({frozenset(part.physical_schema.names) for part in folder.get_fragments()}) > 1:
            raise CdrecError(f"{file.path} holds Parquet files with different columns. Name one of them.")
    return lambda columns, size: folder.to_batches(columns=columns, batch_size=size, use_threads=False)
