"""Every page of the site, with 200 entrants, while games are being added."""

import asyncio
import dataclasses
import itertools
import random
import statistics
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
from prometheus_client import CollectorRegistry

from adarena.loading import load_agent
from adarena_server.game.rules import Rules
from adarena_server.referee.records import Fixture, GameRecord
from adarena_server.referee.runner import play_here
from adarena_server.results.store import Round, Store
from adarena_server.web.app import SHARED_FOR
from adarena_server.web.live import Live, RunningGame
from adarena_server.web.process import serve_site
from adarena_server.web.view_data import MOST_TO_DOWNLOAD
from benchmarks.measure import Row, adarena, measure

ROUND = "earlier"
NAMES = tuple(f"entrant-{number}" for number in range(200))
VISITS = 10
SECONDS_A_GAME = 0.05
SECONDS_A_CROWD = 6
SECONDS_A_REFRESH = 2


def run(quick: bool) -> list[Row]:
    rows = []
    for games in (1_000,) if quick else (1_000, 10_000):
        with tempfile.TemporaryDirectory() as name, Store(Path(name), write=True) as store:
            records = fill(store, NAMES, games, open=True, show_bids=True)
            with measure(f"Report of {games:,} games", "CLI") as row:
                adarena("view", store.folder, "--html", store.folder / "report.html")
            row.note = f"{(store.folder / 'report.html').stat().st_size / 1e6:.1f} MB"
            rows += [row, *asyncio.run(_host(store, records, games))]
    return rows


def fill(store: Store, names: Sequence[str], games: int, **flags: bool) -> Iterator[GameRecord]:
    """Store a round of this many games, and return a supply of more."""
    store.query("PRAGMA synchronous = OFF")
    store.save_round(Round(ROUND, Rules(), 1, games, **flags))
    records = _records(names)
    for record in itertools.islice(records, games):
        store.add(record)
    return records


def _records(names: Sequence[str]) -> Iterator[GameRecord]:
    """Twenty real games, again and again with their histories, under other names."""
    bidders = [load_agent(name) for name in ("value", "margin", "pacer", "position") * 2]
    played = [play_here(Rules(), Fixture(0, seed, NAMES[:8]), bidders) for seed in range(20)]
    rng = random.Random(0)
    for number, record in enumerate(itertools.cycle(played), 1):
        agents = tuple(rng.sample(names, len(bidders)))
        seats = [seat._replace(agent=name) for seat, name in zip(record.seats, agents, strict=True)]
        fixture = Fixture(number, record.fixture.seed, agents, round=ROUND)
        yield dataclasses.replace(record, fixture=fixture, seats=seats)


async def _host(store: Store, records: Iterator[GameRecord], games: int) -> list[Row]:
    def live() -> Live:
        day = int(time.monotonic() * 10) % 60
        running = tuple(RunningGame(games + number, day, 60) for number in range(25))
        return Live("Benchmark", NAMES, frozenset(NAMES), running)

    async with serve_site(store.folder, "127.0.0.1", 0, live, CollectorRegistry()) as url:
        visiting = asyncio.create_task(asyncio.to_thread(_visit, url, games))
        while not visiting.done():
            store.add(next(records))
            await asyncio.sleep(SECONDS_A_GAME)
        if (stored := len(store.numbers())) > MOST_TO_DOWNLOAD:
            return visiting.result()
        store.save_round(dataclasses.replace(store.rounds()[ROUND], open=False))
        download = await asyncio.to_thread(_download, url, stored)
        return [*visiting.result(), download]


def _download(url: str, games: int) -> Row:
    with (
        measure("Download of a round", "HTTP", games, "game") as row,
        httpx2.stream("GET", f"{url}rounds/{ROUND}.sqlite", trust_env=False, timeout=120) as file,
    ):
        size = sum(map(len, file.raise_for_status().iter_raw()))
    row.note = f"{size / 1e6:,.0f} MB, with the copy that the first visitor waits for"
    return row


def _visit(url: str, games: int) -> list[Row]:
    """CPU includes the visitor's, and that of storing the games that arrive meanwhile."""
    pages = {
        "Standings": lambda _: "",
        "List of games": lambda visit: f"games?page={1 + visit * games // 50 // VISITS}",
        "Games, worst first": lambda visit: f"games?agent={NAMES[visit]}&sort=profit",
        "Game page": lambda visit: f"games/{1 + visit * games // VISITS}",
        "Agent page": lambda visit: f"agents/{NAMES[visit]}",
        "Standings as JSON": lambda _: "api/standings",
    }
    with httpx2.Client(base_url=url, trust_env=False, timeout=120) as client:

        def fetch(path: str) -> float:
            start = time.perf_counter()
            client.get(path).raise_for_status()
            return time.perf_counter() - start

        with measure(f"Starting the site on {games:,} games", "HTTP") as row:
            fetch("healthz")
        rows = [row]
        for name, path in pages.items():
            times = []
            with measure(f"{name}, {games:,} games", "HTTP", VISITS, "page") as row:
                for visit in range(VISITS):
                    # So that no visit finds the page ready-made.
                    time.sleep(SHARED_FOR if name == "Standings" else 2 * SECONDS_A_GAME)
                    times.append(fetch(path(visit)))
            row.wall = sum(times)
            rows.append(_timed(row, times))

        # Each visit is timed from when it was due, so that waiting for a turn counts.
        count, start = len(NAMES) * SECONDS_A_CROWD // SECONDS_A_REFRESH, time.perf_counter()

        def watch(visit: int) -> float:
            due = start + visit * SECONDS_A_CROWD / count
            time.sleep(max(0, due - time.perf_counter()))
            fetch("")
            return time.perf_counter() - due

        with (
            measure(f"Standings in 200 browsers, {games:,} games", "HTTP", count, "page") as row,
            ThreadPoolExecutor(16) as browsers,
        ):
            times = list(browsers.map(watch, range(count)))
        return [*rows, _timed(row, times)]


def _timed(row: Row, times: list[float]) -> Row:
    row.note = (
        f"median {statistics.median(times) * 1000:.0f} ms, slowest {max(times) * 1000:.0f} ms"
    )
    return row
