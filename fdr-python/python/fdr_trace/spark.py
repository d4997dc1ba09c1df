"""The data source behind `spark.read.format("fdr").load(path)`. It needs the extra `spark`."""

import json
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, cast

from pyspark.sql.datasource import DataSource, DataSourceReader, InputPartition
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema
from pyspark.sql.types import StructType

from . import _native
from ._errors import FdrError, LogWarning
from ._log import Log, open
from ._splits import Split, find_files, split

# Spark imports this module for every session, also where pyarrow is not installed.
if TYPE_CHECKING:
    import pyarrow

__all__ = ["FdrDataSource"]

_TABLES = ("calls", "events", "samples", "waits", "phases", "blocks", "warnings")
_MODES = ("permissive", "dropmalformed", "failfast")


def _choice(options: Mapping[str, str], name: str, choices: Sequence[str]) -> str:
    value = options.get(name, choices[0])
    if value.lower() not in choices:
        raise ValueError(f"the option {name} is one of {', '.join(choices)}, not {value!r}")
    return value.lower()


class _TableSchema:
    def __init__(self, table: str) -> None:
        self.table = table

    def __arrow_c_schema__(self) -> object:
        return _native.schema(self.table)


def _schema(table: str) -> StructType:
    import pyarrow

    if table == "warnings":
        text, number = pyarrow.string(), pyarrow.int64()
        fields = pyarrow.schema(
            {"kind": text, "file": text, "offset": number, "message": text, "count": number}
        )
    else:
        fields = pyarrow.schema(_TableSchema(table)).append(pyarrow.field("error", pyarrow.string()))
    # The row of a bad file has nothing but `file` and `error`.
    return from_arrow_schema(pyarrow.schema(field.with_nullable(True) for field in fields))


class FdrDataSource(DataSource):
    """Reads files, folders or patterns of logs. The driver and the workers need them at the same path."""

    @classmethod
    def name(cls) -> str:
        return "fdr"

    def schema(self) -> StructType:
        return _schema(_choice(self.options, "table", _TABLES))

    def reader(self, schema: StructType) -> DataSourceReader:
        return _Reader(self.options, schema)


class _Reader(DataSourceReader):
    def __init__(self, options: Mapping[str, str], schema: StructType) -> None:
        self.table = _choice(options, "table", _TABLES)
        self.mode = _choice(options, "mode", _MODES)
        self.map = options.get("map")
        self.tick_rate = int(options["tickRate"]) if "tickRate" in options else None
        self.split_bytes = int(options.get("splitBytes", 32 << 20))
        if self.split_bytes <= 0:
            raise ValueError(f"the option splitBytes has to be positive, not {self.split_bytes}")
        known = _schema(self.table).fieldNames()
        if unknown := [name for name in schema.fieldNames() if name not in known]:
            raise ValueError(f"{self.table} have no column `{unknown[0]}`; they have {', '.join(known)}")
        self.schema = schema
        paths = [*json.loads(options.get("paths", "[]")), *filter(None, [options.get("path")])]
        if not paths:
            raise ValueError("give load() a log, a folder of logs or a pattern")
        self.files = find_files(paths, options.get("pathGlobFilter", "*"))

    def partitions(self) -> Sequence[InputPartition]:
        can_overlap = len(self.files) > 1 and self.table not in ("blocks", "warnings")
        shares = _native.shares(self.files) if can_overlap else [{} for _ in self.files]
        is_divided = self.table in ("calls", "events")
        return [
            InputPartition((piece, shares[number]))
            for number, path in enumerate(self.files)
            for piece in (split(path, number, self.split_bytes) if is_divided else [Split(path, number)])
        ]

    def read(self, partition: InputPartition) -> Iterator["pyarrow.RecordBatch"]:
        import pyarrow

        piece, share = cast("tuple[Split, _native._Share]", partition.value)
        schema = to_arrow_schema(self.schema)
        try:
            log = open(piece.path, map=self.map, tick_rate=self.tick_rate)._keep(share)
            if piece.threads:
                # Other snapshots may count all of a thread.
                piece = replace(piece, threads=tuple({it.tid for it in log.threads} & {*piece.threads}))
                if not piece.threads:
                    return
            yield from (
                self._warnings(log, schema) if self.table == "warnings" else self._rows(log, piece, schema)
            )
        except (OSError, FdrError) as error:
            # A bad map is the query's fault, and not this file's.
            if self.mode == "failfast" or not str(error).startswith(piece.path):
                raise
            warnings.warn(f"left out: {error}", LogWarning, stacklevel=1)
            cause = str(error).removeprefix(f"{piece.path}: ")
            if self.table == "warnings":
                row = {"kind": "unreadable", "file": piece.path, "message": cause, "count": 1}
                yield pyarrow.RecordBatch.from_pylist([row], schema)
            elif self.mode == "permissive" and "error" in schema.names:
                yield pyarrow.RecordBatch.from_pylist([{"file": piece.path, "error": cause}], schema)

    def _warnings(self, log: Log, schema: "pyarrow.Schema") -> Iterator["pyarrow.RecordBatch"]:
        import pyarrow

        if problems := log.account()["warnings"]:
            yield pyarrow.RecordBatch.from_pylist(problems, schema)

    def _rows(self, log: Log, piece: Split, schema: "pyarrow.Schema") -> Iterator["pyarrow.RecordBatch"]:
        import pyarrow

        if self.table == "events":
            # Spares decoding the other threads. For calls that is so anyway, and a cut would change their ids.
            log = log.cut(thread=piece.threads)
        columns = [name for name in schema.names if name != "error"]
        table = log._table(self.table, columns, piece.threads, by_thread=True, log_number=piece.number)
        try:
            for batch in pyarrow.RecordBatchReader.from_stream(table):
                if "error" in schema.names:
                    batch = batch.append_column("error", pyarrow.nulls(batch.num_rows))
                yield batch.select(schema.names).cast(schema)
        except pyarrow.ArrowInvalid as error:
            # Arrow's C interface passes on only the text of our exception.
            _, is_ours, message = str(error).partition(f"{FdrError.__name__}: ")
            if not is_ours:
                raise
            raise FdrError(message) from None
