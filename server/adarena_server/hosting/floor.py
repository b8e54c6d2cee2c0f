"""Starts each game when its agents have room for it, and stores it when it ends."""

import asyncio
import contextlib
import dataclasses
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, field
from typing import Any, Final

from adarena import GameInfo, Report
from adarena_server.fixtures import Fixture, GameRecord
from adarena_server.game.rules import Rules
from adarena_server.hosting.competition import Competition
from adarena_server.hosting.house import House
from adarena_server.hosting.lobby import REVOKED, TICK, Lobby
from adarena_server.hosting.telemetry import Metrics, detail
from adarena_server.link import Link
from adarena_server.referee import play
from adarena_server.seats import Reply, Seat
from adarena_server.seeds import new_seed
from adarena_server.store import Store

GAMES_EACH: Final = 16  # At once, for one entrant.
GAMES_IF_SLOW: Final = 2


@dataclass(eq=False)
class Table:
    """A game from its draw until it is stored."""

    rules: Rules
    fixture: Fixture
    on_stored: Callable[[GameRecord], None]
    day: int = 0
    stored: asyncio.Event = field(default_factory=asyncio.Event)


class _Withheld:
    """A seat that is told its score only once the game is safely stored."""

    def __init__(self, seat: Seat, table: Table) -> None:
        self.seat = seat
        self.response_times = seat.response_times
        self.last: Report | None = None
        self._table = table

    def start(self, info: GameInfo, params: Mapping[str, Any]) -> None:
        self.seat.start(info, params)

    def ask(self, report: Report, reply: Reply) -> None:
        self._table.day = report.day
        self.seat.ask(report, reply)

    def end(self, report: Report | None) -> None:
        self.last = report


class Floor:
    """Once drawn, a game is played and counts, whether or not its entrants stay for it."""

    def __init__(
        self,
        competition: Competition,
        lobby: Lobby,
        house: House,
        store: Store,
        writer: Executor,
        metrics: Metrics,
    ) -> None:
        self.waiting: list[Table] = []
        self.running: set[Table] = set()
        self._competition, self._lobby, self._house = competition, lobby, house
        self._store, self._writer, self._metrics = store, writer, metrics
        self._changed = asyncio.Event()

    async def play(
        self,
        rules: Rules,
        fixtures: Iterable[Fixture],
        on_stored: Callable[[GameRecord], None] = lambda record: None,
    ) -> None:
        """Returns when all of these games are stored."""
        tables = [Table(rules, fixture, on_stored) for fixture in fixtures]
        self.waiting += tables
        self._changed.set()
        for table in tables:
            await table.stored.wait()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as games:
            while True:
                self._changed.clear()
                for table in self._choose() if self._lobby.open else ():
                    self.waiting.remove(table)
                    self.running.add(table)
                    games.create_task(self._play(table))
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(TICK):
                        await self._changed.wait()

    def _choose(self) -> list[Table]:
        """The earliest games whose agents are all ready.

        A game with a slow entrant mostly waits, so it takes up none of the server's places, and
        none of its rivals' beyond what they themselves can play.
        """
        guests = self._lobby.guests
        slow = {name for name, guest in guests.items() if guest.slow}
        places = self._competition.simultaneous
        playing, brisk = Counter[str](), Counter[str]()

        def count(table: Table) -> None:
            nonlocal places
            playing.update(table.fixture.agents)
            if slow.isdisjoint(table.fixture.agents):
                brisk.update(table.fixture.agents)
                places -= 1

        def is_full(name: str) -> bool:
            if not (guest := guests.get(name)):
                return False
            most = min(guest.link.max_games, GAMES_IF_SLOW if guest.slow else 2 * GAMES_EACH)
            return guest.awaited or playing[name] >= most or brisk[name] >= GAMES_EACH

        for table in self.running:
            count(table)
        chosen, full = [], set(filter(is_full, guests))
        for table in self.waiting:
            if places <= 0:
                break
            if full.isdisjoint(table.fixture.agents):
                chosen.append(table)
                count(table)
                full.update(filter(is_full, table.fixture.agents))
        return chosen

    async def _play(self, table: Table) -> None:
        # The seed is drawn now. If the server dies, nothing that this game has shown of its market
        # is true of the game that takes its place.
        fixture = dataclasses.replace(table.fixture, seed=new_seed())
        seats = [_Withheld(self._seat(name), table) for name in fixture.agents]
        began, stored = time.monotonic(), False
        try:
            record = await play(table.rules, fixture, seats)
            loop = asyncio.get_running_loop()
            stored = await loop.run_in_executor(self._writer, self._store.add, record)
        finally:
            for seat in seats:
                if fault := seat.seat.end(seat.last if stored else None):
                    detail("house_fault", game=fixture.number, reason=fault)
        self._account(record, time.monotonic() - began)
        self.running.remove(table)
        table.on_stored(record)
        table.stored.set()
        self._changed.set()

    def _seat(self, name: str) -> Seat:
        if guest := self._lobby.guests.get(name):
            return guest.link.seat()
        if seat := self._house.seat(name):
            return seat
        nobody = Link(name, self._competition.deadline)
        nobody.abandon(REVOKED)
        return nobody.seat()

    def _account(self, record: GameRecord, seconds: float) -> None:
        metrics = self._metrics
        metrics.games.inc()
        metrics.game_time.observe(seconds)
        for seat in record.seats:
            for fault in seat.faults:
                metrics.missed.labels(fault.kind).inc(fault.days)
            if guest := self._lobby.guests.get(seat.agent):
                if seat.response_max is not None:
                    metrics.response.observe(seat.response_max)
                if not seat.missed:  # Patience is earned, so coming and going holds nobody up.
                    guest.patience = self._competition.wait
        detail(
            "game_stored",
            game=record.fixture.number,
            round=record.fixture.round,
            seconds=round(seconds, 3),
            missed={seat.agent: seat.missed for seat in record.seats if seat.missed},
        )
