"""The day's loop: asks every seat, and plays the day. Every game is played through `Runner`."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Final

from adarena import Agent
from adarena.batch_player import AGENT_ERRORS, ALONE, BatchPlayer, batch_key
from adarena.loading import Bidder
from adarena.threads import one_thread
from adarena_protocol.messages import Bundle
from adarena_server.game.rules import Rules
from adarena_server.referee.records import Fixture, GameRecord, Miss
from adarena_server.referee.referee import Place, Referee
from adarena_server.referee.seats import LocalSeat, Seat

GAMES_AT_A_TIME: Final = 64
# Longer or larger games are played fewer at a time. A day of one seat takes 1.3 kB of history.
SEAT_DAYS_AT_A_TIME: Final = 100_000

# Given an agent's name, a context to put round each call of its code.
Watch = Callable[[str], AbstractContextManager[object]]


def _unwatched(name: str) -> AbstractContextManager[object]:
    return nullcontext()


class _SeatGroup:
    """The seats that one class holds with like settings: as one batch, or else one by one."""

    def __init__(self, referee: Referee, seating: Mapping[Place, Bidder], catch: bool) -> None:
        self._referee, self._seating, self._catch = referee, seating, catch
        self._caught = AGENT_ERRORS if catch else ()
        self.places = list(seating)
        self._rows = referee.games.rows(self.places)
        self.batch: BatchPlayer | None = None
        self.seats: list[LocalSeat] = []
        self._times: list[float] = []  # Each row's share of each call of the batch.

    def start(self, *, together: bool) -> None:
        referee = self._referee
        if together:
            infos = [referee.games.infos[game][seat] for game, seat in self.places]
            params = [
                {**bidder.params, **own} if (own := referee.params(*place)) else bidder.params
                for place, bidder in self._seating.items()
            ]
            self.batch = BatchPlayer(self._seating[self.places[0]], infos, params)
            return
        # After a batch has failed, each seat is brought up to today, as if it had been alone.
        self.batch, self.seats = None, []
        for place, bidder in self._seating.items():
            number = referee.fixtures[place[0]].number
            self.seats.append(seat := LocalSeat(bidder, catch=self._catch, number=number))
            referee.start(seat, place)
            for day in range(referee.games.day):
                seat.answer(referee.games.report(*place, day))

    def ask(self) -> None:
        games, rows = self._referee.games, self._rows
        if self.batch:
            reports, start = games.reports(rows), time.perf_counter()
            try:
                bids = self.batch.ask(reports)
            except self._caught:
                self.start(together=False)
            else:
                self._times.append((time.perf_counter() - start) / len(self.places))
                games.order(rows, bids)
                return
        answers = map(LocalSeat.answer, self.seats, games.reports(rows).split())
        self._referee.take(rows, list(answers))

    def end(self) -> None:
        games = self._referee.games
        if self.batch and games.over:
            try:
                self.batch.finish(games.reports(self._rows))
            except self._caught:
                self.start(together=False)
        for seat, place in zip(self.seats, self.places, strict=False):
            self._referee.end(seat, place)

    def response_times(self, row: int) -> list[float]:
        return self._times if self.batch else self.seats[row].response_times


class _OwnTimeSeats:
    """Seats that keep their own deadlines, and reply at once or later."""

    def __init__(self, referee: Referee, seats: Mapping[Place, Seat]) -> None:
        self._referee, self.seats = referee, seats
        self._rows = referee.games.rows(list(seats))
        self._ids = [seat.game for seat in seats.values()]
        self._answers: list[Bundle | Miss] = [Miss("absent", "")] * len(seats)
        self._replies = [partial(self._reply, row) for row in range(len(seats))]
        self.waiting = 0
        self._complete: asyncio.Future[None] | None = None
        for place, seat in seats.items():
            referee.start(seat, place)

    def ask(self) -> None:
        self.waiting = len(self.seats)
        reports = self._referee.games.messages(self._rows, self._ids)
        for seat, report, reply in zip(self.seats.values(), reports, self._replies, strict=True):
            seat.ask(report, reply)

    def all_replied(self) -> asyncio.Future[None]:
        self._complete = asyncio.get_running_loop().create_future()
        return self._complete

    def hand_in(self) -> None:
        assert not self.waiting, "a seat that replies later needs `Runner.play`"
        self._referee.take(self._rows, self._answers)

    def end(self) -> None:
        for place, seat in self.seats.items():
            self._referee.end(seat, place)
        # Both refer back to this object, and would keep the games' arrays until a rare collection.
        self.seats, self._replies = {}, []

    def _reply(self, row: int, answer: Bundle | Miss) -> None:
        self._answers[row] = answer
        self.waiting -= 1
        if not self.waiting and self._complete and not self._complete.done():
            self._complete.set_result(None)


class Runner:
    """A referee's games with their agents seated. They go in lock-step, a day at a time.

    `bidders` is by game and seat. A Bidder runs on this thread with no deadline, and a batch bidder
    gets all its seats in one call. A Seat keeps its own time. None is the caller's to give orders
    for. With `catch=False`, a Bidder's exception reaches the caller instead of costing it the day.
    """

    def __init__(
        self,
        rules: Rules,
        fixtures: Sequence[Fixture],
        bidders: Sequence[Sequence[Bidder | Seat | None]],
        *,
        catch: bool = True,
        watch: Watch | None = None,
    ) -> None:
        self.referee = referee = Referee(rules, fixtures)
        self.games = referee.games
        self._watch = watch or _unwatched
        alike = defaultdict[tuple[str, type[Agent], Hashable], dict[Place, Bidder]](dict)
        usual_keys: dict[int, Hashable] = {}
        self._seats: dict[Place, Seat] = {}
        for game, seated in enumerate(bidders):
            for seat, bidder in enumerate(seated):
                if bidder is None:
                    continue
                if not isinstance(bidder, Bidder):
                    self._seats[game, seat] = bidder
                    continue
                if id(bidder) not in usual_keys:
                    usual_keys[id(bidder)] = batch_key(bidder, {})
                params = referee.params(game, seat)
                key = batch_key(bidder, params) if params else usual_keys[id(bidder)]
                name = fixtures[game].agents[seat] if watch else ""
                alike[name, bidder.cls, key][game, seat] = bidder
        self._groups: list[tuple[str, _SeatGroup]] = []
        for (name, _, key), seating in alike.items():
            self._groups.append((name, group := _SeatGroup(referee, seating, catch)))
            group.start(together=key is not ALONE)
        self._row_of = {
            place: (group, row)
            for _, group in self._groups
            for row, place in enumerate(group.places)
        }
        self._others = _OwnTimeSeats(referee, self._seats) if self._seats else None

    def step(self) -> None:
        """Ask the agents, and play the day. After the last, they are shown their final reports."""
        self._ask()
        self._end_day()

    def _ask(self) -> None:
        if self._others:
            self._others.ask()
        if self._groups:
            with one_thread():
                for name, group in self._groups:
                    with self._watch(name):
                        group.ask()

    def _end_day(self) -> None:
        if self._others:
            self._others.hand_in()
        self.games.step()
        if self.games.over:
            self.close()

    def close(self) -> None:
        """Release the agents. If the games are not over, they are called off."""
        groups, self._groups = self._groups, []
        for name, group in groups:
            with self._watch(name):
                group.end()
        others, self._others = self._others, None
        if others:
            others.end()

    async def play(self, turns: asyncio.Lock | None = None) -> None:
        """Play to the end. A day ends when every seat has replied.

        Runners that share `turns` work in separate turns of the event loop, so that one's reports
        are on their way to the agents while the next plays its day.
        """
        try:
            await _take_turn(turns)
            while not self.games.over:
                self._ask()
                if self._others and self._others.waiting:
                    await self._others.all_replied()
                await _take_turn(turns)
                self._end_day()
        finally:
            self.close()

    def play_here(self) -> None:
        """The same with no event loop, so that breakpoints work. Every seat must reply at once."""
        try:
            while not self.games.over:
                self.step()
        finally:
            self.close()

    def agent(self, game: int, seat: int) -> tuple[Agent | None, int]:
        """The instance that plays this seat, and the seat's row in it."""
        group, row = self._row_of[game, seat]
        return (group.batch.agent, row) if group.batch else (group.seats[row].player.agent, 0)

    def record(self, game: int, *, history: bool = True) -> GameRecord:
        times = [self._times((game, seat)) for seat in range(self.games.rules.advertisers)]
        return self.referee.record(game, times, history=history)

    def _times(self, place: Place) -> list[float]:
        if place in self._row_of:
            group, row = self._row_of[place]
            return group.response_times(row)
        return self._seats[place].response_times if place in self._seats else []


async def _take_turn(turns: asyncio.Lock | None) -> None:
    if turns:
        async with turns:
            await asyncio.sleep(0)


async def play(
    rules: Rules, fixture: Fixture, seats: Sequence[Bidder | Seat], *, history: bool = True
) -> GameRecord:
    """One game, inside an event loop."""
    runner = Runner(rules, [fixture], [seats])
    await runner.play()
    return runner.record(0, history=history)


def play_here(
    rules: Rules,
    fixture: Fixture,
    seats: Sequence[Bidder | Seat],
    *,
    catch: bool = True,
    history: bool = True,
) -> GameRecord:
    """One game, on the calling thread."""
    runner = Runner(rules, [fixture], [seats], catch=catch)
    runner.play_here()
    return runner.record(0, history=history)


def games_at_a_time(rules: Rules) -> int:
    return max(min(GAMES_AT_A_TIME, SEAT_DAYS_AT_A_TIME // (rules.days * rules.advertisers)), 1)


def play_batch(
    rules: Rules,
    fixtures: Sequence[Fixture],
    bidders: Mapping[str, Bidder],
    *,
    catch: bool = True,
    history: bool = True,
    watch: Watch | None = None,
) -> Iterator[GameRecord]:
    """Yield the records in order, with the scores that each game would have alone.

    Games are played together, but no two in which an agent that cannot interleave has a seat.
    """
    most = games_at_a_time(rules)
    for together in _runs(fixtures, bidders, most):
        seated = [[bidders[name] for name in fixture.agents] for fixture in together]
        games = Runner(rules, together, seated, catch=catch, watch=watch)
        games.play_here()
        for game in range(len(together)):
            yield games.record(game, history=history)


def _runs(
    fixtures: Sequence[Fixture], bidders: Mapping[str, Bidder], most: int
) -> Iterator[list[Fixture]]:
    run: list[Fixture] = []
    exclusive = False  # Whether a game of the run has an agent that cannot interleave.
    for fixture in fixtures:
        is_exclusive = not all(bidders[name].interleaves for name in fixture.agents)
        if len(run) == most or (exclusive and is_exclusive):
            yield run
            run, exclusive = [], False
        run.append(fixture)
        exclusive |= is_exclusive
    if run:
        yield run
