"""Seats a roster, by whatever means each agent needs, and plays games with it."""

import asyncio
import contextlib
import secrets
from collections import Counter, defaultdict, deque
from collections.abc import Mapping, Sequence
from typing import Any, Self

from adarena import GameInfo, Report
from adarena.batch import plays_batches
from adarena.loading import Bidder
from adarena.outbox import FULL
from adarena_protocol.errors import UserError
from adarena_protocol.messages import MAX_GAMES, DailyReport
from adarena_server.referee.link import Link
from adarena_server.referee.records import Fault, Fixture, GameRecord, Miss
from adarena_server.referee.seats import Reply, Seat
from adarena_server.referee.watchdog import TimedCall, TimeIsUp, Watchdog, WatchedSeat
from adarena_server.running.launcher import Launcher, warm_up
from adarena_server.running.roster import Entry, Setup

# An agent as the arena runs it: a process, a class in this process, or why it cannot be loaded.
Started = Link | Bidder | UserError


class Arena:
    """An async context manager that owns the agents' processes, and whatever connects them.

    An agent that plays one game at a time gets its games in the order in which they were given,
    and a second process or copy of its modules when it has two seats at one table.
    """

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._entries = {entry.name: entry for entry in setup.roster}
        self._stack = contextlib.AsyncExitStack()
        self._launcher = Launcher(setup, self._stack)
        self._watchdog = Watchdog(setup.deadline)
        self._started: dict[str, list[Started]] = {}
        self._watched: set[str] = set()  # Others' code in this process. Ours needs no deadline.
        # For each agent's id, the ends of the latest games that it was given.
        self._games: dict[int, deque[asyncio.Event]] = defaultdict(deque)

    async def __aenter__(self) -> Self:
        setup = self._setup
        spawned = {entry.name for entry in setup.spawned}
        try:
            for entry in setup.roster:
                if entry.name not in spawned:
                    self._add(entry, self._load(entry))
            await self._start([e for e in setup.roster if e.name in spawned and not e.shipped])
            ours = [entry for entry in setup.roster if entry.name not in self._started]
            # Games that go one at a time cannot share MQTT frames, and would pay for a message a
            # seat and a day. Our own bidders score the same in this process, so they are spared it.
            if any(_most_games(agent) == 1 for [agent] in self._started.values()):
                for entry in ours:
                    self._add(entry, self._load(entry))
            else:
                await self._start(ours)
            warm_up(setup)
        except BaseException:
            await self._stack.aclose()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    async def play(self, fixtures: Sequence[Fixture], head_start: float = 0) -> list[GameRecord]:
        """Play all at once, as far as the agents can.

        Or begin each game when the one before has ended, or has had `head_start` seconds.
        """
        await self._start_copies(fixtures)
        if not (records := await self._play_in_frames(fixtures)):
            with self._watching():
                games = []
                for fixture in fixtures:
                    games.append(asyncio.create_task(self._play(fixture, *self._book(fixture))))
                    if head_start:
                        await asyncio.wait(games[-1:], timeout=head_start)
                records = await asyncio.gather(*games)
        await self._launcher.read_ends()
        self._add_end_errors(records)
        return self._noted(records)

    def _add_end_errors(self, records: Sequence[GameRecord]) -> None:
        """A process reports an exception in `finish` only after the game's record is made."""
        by_number = {record.fixture.number: record for record in records}
        for name, agents in self._started.items():
            for link in agents:
                while isinstance(link, Link) and link.end_errors:
                    number, error = link.end_errors.popleft()
                    record = by_number.get(number or 0)
                    if record and name in record.fixture.agents:
                        index = record.fixture.agents.index(name)
                        fault = Fault(self._setup.rules.days, 0, "error", error)
                        seat = record.seats[index]
                        record.seats[index] = seat._replace(faults=(*seat.faults, fault))

    @property
    def is_local(self) -> bool:
        """Whether every agent is in this process."""
        return not any(isinstance(agents[0], Link) for agents in self._started.values())

    def play_here(self, fixtures: Sequence[Fixture]) -> list[GameRecord]:
        """If `is_local`, the same with no event loop running, as in an agent's own process."""
        from adarena_server.referee.runner import play_here

        with self._watching():
            records = self._play_as_batch(fixtures) or [
                play_here(self._setup.rules, each, self._seats(each), history=self._setup.history)
                for each in fixtures
            ]
        return self._noted(records)

    def _watching(self) -> contextlib.AbstractContextManager[None]:
        return self._watchdog.watching() if self._watched else contextlib.nullcontext()

    def _noted(self, records: list[GameRecord]) -> list[GameRecord]:
        """Log the missed days, and give each seat its agent's hash."""
        shorten = self._launcher.with_short_paths
        for record in records:
            for index, seat in enumerate(record.seats):
                if seat.faults:
                    faults = (fault._replace(reason=shorten(fault.reason)) for fault in seat.faults)
                    record.seats[index] = seat._replace(faults=tuple(faults))
            for name in {seat.agent for seat in record.seats if seat.faults}:
                self._launcher.logs[name].faults(record)
        hashes = {name: entry.hash for name, entry in self._entries.items() if entry.hash}
        return [record.with_snapshots(hashes) for record in records] if hashes else records

    def seat(self, name: str, number: int = 0) -> Seat:
        """For a caller that referees the games itself, one at a time."""
        return self._seat(name, self._started[name][0], number)

    def _load(self, entry: Entry) -> Bidder | UserError:
        spec, log = self._launcher.local_spec(entry), self._launcher.logs[entry.name]
        try:
            return self._watchdog.load(spec, log, owner=secrets.token_hex(8))
        except UserError as error:
            return error

    async def _start(self, entries: Sequence[Entry]) -> None:
        if entries:
            for entry, agent in zip(entries, await self._launcher.start(entries), strict=True):
                self._add(entry, agent)

    def _add(self, entry: Entry, agent: Started) -> None:
        if isinstance(agent, UserError):
            agent = UserError(self._launcher.with_short_paths(str(agent)))
            if not self._setup.forgiving:
                raise agent if entry.runs == entry.spec else UserError(f"{entry.spec}: {agent}")
        if isinstance(agent, Bidder) and not entry.shipped:
            self._watched.add(entry.name)
        self._started.setdefault(entry.name, []).append(agent)

    async def _start_copies(self, fixtures: Sequence[Fixture]) -> None:
        """More processes for each agent that has more seats at a table than it can play at once."""
        copies = []
        for name, count in _most_seats(fixtures).items():
            if isinstance(link := self._started[name][0], Link):
                wanted = -(-count // link.max_games)
                copies += [self._entries[name]] * (wanted - len(self._started[name]))
        await self._start(copies)

    def _play_as_batch(self, fixtures: Sequence[Fixture]) -> list[GameRecord] | None:
        """The records, if every agent is a batch bidder, and none is late."""
        from adarena_server.referee.runner import play_batch

        bidders = {}
        for name in {name for fixture in fixtures for name in fixture.agents}:
            [agent, *_] = self._started[name]
            if not (isinstance(agent, Bidder) and agent.interleaves and plays_batches(agent.cls)):
                return None
            bidders[name] = agent
        setup, watchdog, logs = self._setup, self._watchdog, self._launcher.logs

        def watch(name: str) -> TimedCall:
            return TimedCall(watchdog, logs[name], setup.deadline)

        try:
            return list(
                play_batch(
                    setup.rules,
                    fixtures,
                    bidders,
                    history=setup.history,
                    watch=watch if self._watched else None,
                )
            )
        except TimeIsUp:  # Seat by seat, the delay falls on the days that cause it.
            watchdog.running = None
            return None

    async def _play_in_frames(self, fixtures: Sequence[Fixture]) -> list[GameRecord] | None:
        """The records, if every agent is a process that can play several games at once.

        A frame's worth of games go in lock-step, so they share each message and each engine call.
        The agents work on one frame while the referee plays another.
        """
        from adarena_server.referee.runner import Runner, games_at_a_time

        setup, links, in_flight = self._setup, {}, asyncio.Semaphore(2)
        size, turns = min(FULL, games_at_a_time(setup.rules)), asyncio.Lock()
        for name, seats in _most_seats(fixtures).items():
            [link, *_] = self._started[name]
            if not isinstance(link, Link) or link.max_games < 2 * seats:
                return None
            links[name], size = link, min(size, link.max_games // (2 * seats))

        async def play(games: Sequence[Fixture]) -> list[GameRecord]:
            async with in_flight:
                seats = [[links[name].seat(game.number) for name in game.agents] for game in games]
                runner = Runner(setup.rules, games, seats)
                await runner.play(turns)
            return [runner.record(game, history=setup.history) for game in range(len(games))]

        frames = (fixtures[start : start + size] for start in range(0, len(fixtures), size))
        return [record for frame in await asyncio.gather(*map(play, frames)) for record in frame]

    def _book(self, fixture: Fixture) -> tuple[list[Started], list[asyncio.Event], asyncio.Event]:
        """Who takes each seat, the games that must end first, and this game's own end."""
        agents, earlier, end, taken = [], [], asyncio.Event(), Counter[str]()
        for name in fixture.agents:
            copies = self._started[name]
            agent = copies[min(taken[name] // _most_games(copies[0]), len(copies) - 1)]
            taken[name] += 1
            games = self._games[id(agent)]
            games.append(end)
            while len(games) > _most_games(agent):
                earlier.append(games.popleft())
            agents.append(agent)
        return agents, [other for other in earlier if other is not end], end

    async def _play(
        self,
        fixture: Fixture,
        agents: Sequence[Started],
        earlier: Sequence[asyncio.Event],
        end: asyncio.Event,
    ) -> GameRecord:
        from adarena_server.referee.runner import play

        try:
            for other in earlier:
                await other.wait()
            seats = self._seats(fixture, agents)
            return await play(self._setup.rules, fixture, seats, history=self._setup.history)
        finally:
            end.set()

    def _seats(self, fixture: Fixture, agents: Sequence[Started] = ()) -> list[Bidder | Seat]:
        agents = agents or [self._started[name][0] for name in fixture.agents]
        return [
            agent
            if isinstance(agent, Bidder) and name not in self._watched
            else self._seat(name, agent, fixture.number)
            for name, agent in zip(fixture.agents, agents, strict=True)
        ]

    def _seat(self, name: str, agent: Started, number: int) -> Seat:
        if isinstance(agent, Link):
            return agent.seat(number)
        if isinstance(agent, Bidder):
            return WatchedSeat(agent, self._watchdog, self._launcher.logs[name], number)
        return _EmptySeat(Miss("died", str(agent)))


def _most_seats(fixtures: Sequence[Fixture]) -> Counter[str]:
    """The most seats that each agent has at any one table."""
    seats = Counter[str]()
    for fixture in fixtures:
        seats |= Counter(fixture.agents)
    return seats


def _most_games(agent: Started) -> int:
    if isinstance(agent, Link):
        return agent.max_games
    return 1 if isinstance(agent, Bidder) and not agent.interleaves else MAX_GAMES


class _EmptySeat:
    """The seat of an agent that could not be loaded."""

    game = 0

    def __init__(self, miss: Miss) -> None:
        self.response_times: list[float] = []
        self._miss = miss

    def start(self, info: GameInfo, params: Mapping[str, Any]) -> None:
        pass

    def ask(self, report: DailyReport, reply: Reply) -> None:
        reply(self._miss)

    def end(self, report: Report | None) -> None:
        pass
