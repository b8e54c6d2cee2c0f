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


def public_games(store: Store, round: str | None = None) -> list[int]:
    """The games of this round or of all, except open ones, whose seeds and bids are secret."""
    rounds = store.rounds()
    if round and round not in rounds:
        raise UserError(f"{store.folder} has no round {round}, only {', '.join(rounds) or 'none'}")
    ended = [name for name in ([round] if round else rounds) if not rounds[name].open]
    return sorted(number for name in ended for number in store.numbers(name))


def publish(store: Store, round: str, folder: Path) -> Path:
    """Write a store of one ended round alone, which anyone can replay, view and export."""
    numbers = public_games(store, round)
    with Store(folder, write=True) as copy:
        copy.save_round(store.rounds()[round])
        for number in numbers:
            copy.add(store.record(number))
    return copy.path


def export(
    store: Store,
    folder: Path,
    formats: Sequence[str],
    advance: Callable[[], None] = lambda: None,
    round: str | None = None,
) -> list[Path]:
    """Write each table in each of `csv` and `parquet`, calling `advance` after each game."""
    records = map(store.record, public_games(store, round))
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
