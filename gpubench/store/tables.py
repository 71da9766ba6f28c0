"""The results and the samples as typed dataframes, and as Parquet files."""

import json
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from gpubench.model import Row
from gpubench.store import required
from gpubench.store.columns import PARAM_PREFIX, RESULTS, SAMPLES
from gpubench.store.folder import RESULTS_PARQUET, SAMPLES_PARQUET, replacing
from gpubench.store.journal import Entry, put_last
from gpubench.store.row import ResultRow, RowKey
from gpubench.store.spreadsheet import ordered_columns

Tables = tuple[pd.DataFrame, pd.DataFrame]

JOB = "job"
# Parquet has no column of both text and numbers. This key of a file's metadata lists the columns
# that hold their values as JSON instead.
_JSON_COLUMNS = b"gpubench.json_columns"
_EMPTY = {"str": "", "bool": False}
_RESULT_DTYPES = {name: str(column.dtype) for name, column in RESULTS.items()}
_SAMPLE_DTYPES = {name: str(column.dtype) for name, column in SAMPLES.items()}


def from_journal(entries: Iterable[Entry], params: Iterable[str]) -> Tables:
    rows: dict[RowKey, ResultRow] = {}
    samples: dict[str, list[Any]] = {name: [] for name in SAMPLES}
    for entry in entries:
        put_last(rows, entry.rows)
        count = max(map(len, entry.samples.values()), default=0)
        for name, values in samples.items():
            values.extend(entry.samples.get(name, [None] * count))
    names = [PARAM_PREFIX + name for name in params]
    names += chain.from_iterable(rows.values())
    results = {name: [row.get(name) for row in rows.values()] for name in ordered_columns(names)}
    return _from_lists(results, _RESULT_DTYPES), _from_lists(samples, _SAMPLE_DTYPES)


def _from_lists(columns: Mapping[str, list[Any]], dtypes: Mapping[str, str]) -> pd.DataFrame:
    """Builds a typed frame without a Series for each column, which a short `measure` would feel."""
    arrays: dict[str, Any] = {}
    # Most columns of a row are empty, and a copy is quicker than a conversion.
    empty_arrays: dict[str, Any] = {}
    for name, values in columns.items():
        dtype = dtypes.get(name)
        if dtype is None:
            arrays[name] = _column(name, pd.Series(values, dtype=object), None)
        elif any(value is not None and value != "" for value in values):
            arrays[name] = _array(values, dtype)
        else:
            if dtype not in empty_arrays:
                empty_arrays[dtype] = _array(values, dtype)
            arrays[name] = empty_arrays[dtype].copy()
    return pd.DataFrame(arrays, copy=False)


def _array(values: list[Any], dtype: str) -> Any:
    filled = [_EMPTY.get(dtype) if value is None else value for value in values]
    pandas_dtype = _pandas_dtype(dtype)
    if isinstance(pandas_dtype, np.dtype):
        return np.array(filled, pandas_dtype)
    return pd.array(filled, pandas_dtype)


@cache
def _pandas_dtype(name: str) -> Any:
    """Text is `object` in pandas 2, and has a type of its own in pandas 3."""
    return pd.Series([], dtype=name).dtype


def stack(jobs: Mapping[int, Tables]) -> Tables:
    """The tables of a sweep's jobs as one pair, with the job's number in the first column."""
    parts = jobs or {0: from_journal([], [])}
    # As objects, so that one job's integers do not turn into floats beside another's gaps.
    # The copy joins the columns into one block. Without it pandas warns, from 100 columns on.
    results = pd.concat(
        frame.astype(object).copy().assign(**{JOB: job}) for job, (frame, _) in parts.items()
    )
    samples = pd.concat(frame.assign(**{JOB: job}) for job, (_, frame) in parts.items())
    return _conformed(results.reset_index(drop=True), samples.reset_index(drop=True))


def save(folder: Path, results: pd.DataFrame, samples: pd.DataFrame) -> None:
    _write(folder / RESULTS_PARQUET, results)
    _write(folder / SAMPLES_PARQUET, samples)


def read(folder: Path, manifest: Mapping[str, Any]) -> Tables:
    results = _read(folder / RESULTS_PARQUET, manifest)
    return _conformed(results, _read(folder / SAMPLES_PARQUET, manifest))


def records(frame: pd.DataFrame) -> list[Row]:
    """The rows with Python's own values, and None for what is missing."""
    cells = frame.to_numpy(dtype=object, copy=True)
    cells[pd.isna(cells)] = None
    names = list(frame.columns)
    return [dict(zip(names, row, strict=True)) for row in cells.tolist()]


def _conformed(results: pd.DataFrame, samples: pd.DataFrame) -> Tables:
    """The tables with every column of this release in its type, so that an older run lacks none."""
    return (
        _typed(results, ordered_columns(results.columns), _RESULT_DTYPES),
        _typed(samples, [*SAMPLES, *samples.columns], _SAMPLE_DTYPES),
    )


def _typed(frame: pd.DataFrame, columns: Sequence[str], dtypes: Mapping[str, str]) -> pd.DataFrame:
    if JOB in frame:
        columns, dtypes = [JOB, *columns], {JOB: "Int64", **dtypes}
    absent = {name: [None] * len(frame) for name in columns if name not in frame}
    present_dtypes = frame.dtypes.to_dict()
    has_gaps = frame.isna().any().to_dict()
    converted = {
        name: _column(name, frame[name], dtypes.get(name))
        for name in frame
        if name not in dtypes
        or present_dtypes[name] != dtypes[name]
        or (dtypes[name] in _EMPTY and has_gaps[name])
    }
    whole = pd.concat([frame.assign(**converted), _from_lists(absent, dtypes)], axis="columns")
    return whole[list(dict.fromkeys(columns))]


def _column(name: str, values: pd.Series, dtype: str | None) -> pd.Series:
    if dtype is None:
        if name.startswith(PARAM_PREFIX) or values.notna().any():
            return _inferred(values, integers=name.startswith(PARAM_PREFIX))
        dtype = "float64"
    if dtype in _EMPTY and values.hasnans:
        values = values.astype(object).where(values.notna(), _EMPTY[dtype])
    return values.astype(dtype)


def _inferred(column: pd.Series, integers: bool) -> pd.Series:
    """The column in the narrowest type that changes no value. Unless `integers`, numbers float."""
    values = [None if pd.isna(value) else value for value in column.tolist()]
    present = [value for value in values if value is not None]
    kinds = set(map(type, present))
    largest = max((abs(value) for value in present if type(value) is int), default=0)
    if kinds == {str}:
        return pd.Series(values)
    if kinds == {bool}:
        return pd.Series(values, dtype="boolean")
    if integers and kinds <= {int} and largest < 2**63:
        return pd.Series(values, dtype="Int64")
    if kinds <= {int, float} and (largest <= 2**53 or not integers):
        return pd.Series(values, dtype="float64")
    return pd.Series(values, dtype=object)


def _write(path: Path, frame: pd.DataFrame) -> None:
    mixed = [name for name in frame if name.startswith(PARAM_PREFIX) and frame[name].dtype == "O"]
    as_json = {name: [json.dumps(value) for value in frame[name]] for name in mixed}
    table = pa.Table.from_pandas(frame.assign(**as_json), preserve_index=False, nthreads=1)
    metadata = {**table.schema.metadata, _JSON_COLUMNS: json.dumps(mixed)}
    # Given a path, Arrow would refuse one that is not UTF-8.
    with replacing(path) as draft, draft.open("wb") as file:
        pq.write_table(table.replace_schema_metadata(metadata), file, compression="zstd")


def _read(path: Path, manifest: Mapping[str, Any]) -> pd.DataFrame:
    table = pq.ParquetFile(pa.BufferReader(path.read_bytes())).read()
    required.check_columns(path, table.column_names, manifest)
    frame = table.to_pandas()
    for name in json.loads((table.schema.metadata or {}).get(_JSON_COLUMNS, "[]")):
        frame[name] = pd.Series([json.loads(text) for text in frame[name]], dtype=object)
    return frame
