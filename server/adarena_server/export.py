"""Writes a store's tables as CSV and Parquet, in memory that does not grow with the store."""

import itertools
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Final

import polars as pl

from adarena_protocol.errors import UserError
from adarena_server.files import replacing
from adarena_server.store import Store
from adarena_server.tables import TABLES

CHUNK: Final = 16  # Games in memory at once.


def export(
    store: Store, folder: Path, formats: Sequence[str], advance: Callable[[], None] = lambda: None
) -> list[Path]:
    """Write each table in each of `csv` and `parquet`, calling `advance` after each game."""
    records = store.records()
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{table}.{suffix}" for table in TABLES for suffix in formats]
    with tempfile.TemporaryDirectory(dir=folder, prefix=".parts") as scratch:
        parts: dict[str, list[Path]] = {table: [] for table in TABLES}
        try:
            while chunk := list(itertools.islice(records, CHUNK)):
                for table, build in TABLES.items():
                    parts[table].append(Path(scratch, f"{table}-{len(parts[table])}"))
                    build(chunk).write_parquet(parts[table][-1], compression="lz4")
                for _ in chunk:
                    advance()
            for path in paths:
                table_parts = pl.scan_parquet(parts[path.stem], glob=False)
                with replacing(path) as new:
                    (table_parts.sink_csv if path.suffix == ".csv" else table_parts.sink_parquet)(
                        new
                    )
        except pl.exceptions.PolarsError as error:  # How Polars reports a full disk.
            raise UserError(f"cannot write to {folder}: {error}") from error
    return paths
