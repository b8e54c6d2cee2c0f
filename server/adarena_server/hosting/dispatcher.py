"""Starts each game when its agents have room for it, and stores it when it ends."""

import asyncio
import contextlib
import dataclasses
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, field
from typing import Any, Final, NamedTuple

from adarena import GameInfo, Report
from adarena_protocol.messages import DailyReport, GameResult
from adarena_server.game.rules import Rules
from adarena_server.game.seeds import new_seed
from adarena_server.hosting.competition import Competition
from adarena_server.hosting.house import House
from adarena_server.hosting.presence import REVOKED, TICK, Presence
from adarena_server.hosting.telemetry import Metrics, detail
from adarena_server.referee.link import Link, LinkSeat
from adarena_server.referee.link_states import GivenUp
from adarena_server.referee.records import Fixture, GameRecord
from adarena_server.referee.runner import play
from adarena_server.referee.seats import Reply, Seat
from adarena_server.results.store import Store

# The most games at once for one entrant, not counting those that have a slow entrant in them.
GAMES_EACH: Final = 16
GAMES_IF_SLOW: Final = 2  # The most games at once for a slow entrant.


class SeatedUpload(NamedTuple):
    """An upload that is running. `seat` takes a game's number."""

    seat: Callable[[int], Seat]
    hash: str


@dataclass(eq=False)
class DrawnGame:
    """A game from its draw until it is stored."""

    rules: Rules
    fixture: Fixture
    on_stored: Callable[[GameRecord], None]
    uploads: Mapping[str, SeatedUpload]
    day: int = 0
    stored: asyncio.Event = field(default_factory=asyncio.Event)


class _SeatAwaitingStore:
    """A seat that is told its score only once the game is safely stored."""

    def __init__(self, seat: Seat, drawn: DrawnGame) -> None:
        self.seat, self.game = seat, seat.game
        self.response_times = seat.response_times
        self.last: Report | None = None
        self._drawn = drawn

    def start(self, info: GameInfo, params: Mapping[str, Any]) -> None:
        self.seat.start(info, params)

    def ask(self, report: DailyReport, reply: Reply) -> None:
        self._drawn.day = report.day
        self.seat.ask(report, reply)

    def end(self, report: Report | None) -> None:
        self.last = report


class Dispatcher:
    """Once drawn, a game is played and counts, whether or not its entrants stay for it."""

    def __init__(
        self,
        competition: Competition,
        presence: Presence,
        house: House,
        store: Store,
        writer: Executor,
        metrics: Metrics,
    ) -> None:
        self.waiting: list[DrawnGame] = []
        self.running: set[DrawnGame] = set()
        self._competition, self._presence, self._house = competition, presence, house
        self._store, self._writer, self._metrics = store, writer, metrics
        self._changed = asyncio.Event()

    async def play(
        self,
        rules: Rules,
        fixtures: Iterable[Fixture],
        on_stored: Callable[[GameRecord], None] = lambda record: None,
        uploads: Mapping[str, SeatedUpload] = {},
    ) -> None:
        """Returns when all of these games are stored."""
        games = [DrawnGame(rules, fixture, on_stored, uploads) for fixture in fixtures]
        self.waiting += games
        self._changed.set()
        for drawn in games:
            await drawn.stored.wait()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as games:
            while True:
                self._changed.clear()
                for drawn in self._choose() if self._presence.open else ():
                    self.waiting.remove(drawn)
                    self.running.add(drawn)
                    games.create_task(self._play(drawn))
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(TICK):
                        await self._changed.wait()

    def _choose(self) -> list[DrawnGame]:
        """The earliest games whose agents are all ready.

        A game with a slow entrant mostly waits, so it takes up none of the server's places, and
        none of its rivals' beyond what they themselves can play.
        """
        connections = self._presence.connections
        slow = {name for name, connection in connections.items() if connection.slow}
        places = self._competition.simultaneous
        playing, among_fast = Counter[str](), Counter[str]()

        def count(drawn: DrawnGame) -> None:
            nonlocal places
            playing.update(drawn.fixture.agents)
            if slow.isdisjoint(drawn.fixture.agents):
                among_fast.update(drawn.fixture.agents)
                places -= 1

        def is_full(name: str) -> bool:
            if not (connection := connections.get(name)):
                return False
            most = min(
                connection.link.max_games, GAMES_IF_SLOW if connection.slow else 2 * GAMES_EACH
            )
            if connection.link.overdue and playing[name]:  # Another game would only wait too.
                return True
            return connection.awaited or playing[name] >= most or among_fast[name] >= GAMES_EACH

        for drawn in self.running:
            count(drawn)
        chosen, full = [], set(filter(is_full, connections))
        for drawn in self.waiting:
            if places <= 0:
                break
            if full.isdisjoint(drawn.fixture.agents):
                chosen.append(drawn)
                count(drawn)
                full.update(filter(is_full, drawn.fixture.agents))
        return chosen

    async def _play(self, drawn: DrawnGame) -> None:
        # The seed is drawn now. If the server dies, nothing that this game has shown of its market
        # is true of the game that takes its place.
        fixture = dataclasses.replace(drawn.fixture, seed=new_seed())
        seats = [_SeatAwaitingStore(self._seat(name, drawn), drawn) for name in fixture.agents]
        began, record, stored = time.monotonic(), None, False
        try:
            record = await play(drawn.rules, fixture, seats)
            record = record.with_snapshots({n: each.hash for n, each in drawn.uploads.items()})
            loop = asyncio.get_running_loop()
            stored = await loop.run_in_executor(self._writer, self._store.add, record)
        finally:
            for index, seat in enumerate(seats):
                if record and stored and isinstance(seat.seat, LinkSeat):
                    seat.seat.end(seat.last, self._result(record, index))
                elif fault := seat.seat.end(seat.last if stored else None):
                    detail("house_fault", game=fixture.number, reason=fault)
        self._note_finished(record, time.monotonic() - began)
        self.running.remove(drawn)
        drawn.on_stored(record)
        drawn.stored.set()
        self._changed.set()

    def _result(self, record: GameRecord, seat: int) -> GameResult:
        number, scores, site = record.fixture.number, record.scores, self._presence.site
        place = 1 + sum(score > scores[seat] for score in scores)
        url = site and f"{site}/games/{number}"
        return GameResult(number=number, place=place, players=len(scores), url=url)

    def _seat(self, name: str, drawn: DrawnGame) -> Seat:
        number = drawn.fixture.number
        if connection := self._presence.connections.get(name):
            return connection.link.seat(number)
        if upload := drawn.uploads.get(name):
            return upload.seat(drawn.fixture.number)
        if seat := self._house.seat(name):
            return seat
        nobody = Link(name, self._competition.deadline)
        nobody.handle(GivenUp(REVOKED))
        return nobody.seat()

    def _note_finished(self, record: GameRecord, seconds: float) -> None:
        metrics = self._metrics
        metrics.games.inc()
        metrics.game_time.observe(seconds)
        for seat in record.seats:
            for fault in seat.faults:
                metrics.missed.labels(fault.kind).inc(fault.days)
            if connection := self._presence.connections.get(seat.agent):
                if seat.response_max is not None:
                    metrics.response.observe(seat.response_max)
                if not seat.missed:  # Not on connecting, or it could stall games at will.
                    connection.patience = self._competition.wait
        detail(
            "game_stored",
            game=record.fixture.number,
            round=record.fixture.round,
            seconds=round(seconds, 3),
            missed={seat.agent: seat.missed for seat in record.seats if seat.missed},
        )
