"""Plays a stored game again: as it was, or with new code against the rivals' recorded orders."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from adarena import GameInfo, Report
from adarena.loading import Bidder
from adarena_protocol.errors import UserError
from adarena_protocol.messages import NO_CHANGE, Bundle, DailyReport
from adarena_server.game.game import Game
from adarena_server.game.history import History
from adarena_server.game.rules import Rules
from adarena_server.referee.records import GameRecord, unpack_history
from adarena_server.referee.runner import play_here
from adarena_server.referee.seats import LocalSeat, Reply, Seat
from adarena_server.results.store import Round


class Replay(NamedTuple):
    scores: list[float]
    confirmed: bool  # The scores, and every count of every day, are the stored ones.


def rules_of(round: Round, given: Rules | None) -> Rules:
    """A store holds no code, so the rules of a custom auction have to be `given` again."""
    if given is not None and given != round.rules:
        raise UserError(f"{round.name} was not played under the rules that you gave")
    return given or round.rules


def replay(rules: Rules, record: GameRecord) -> Replay:
    assert record.history is not None
    stored = unpack_history(record.history)
    game = Game(rules, record.fixture.seed, market=record.market)
    while not game.over:
        game.step([_answer(stored, game.day, seat) for seat in range(rules.advertisers)])
    same_scores = np.allclose(game.balances, record.scores, rtol=1e-12, atol=1e-6)
    same_counts = np.array_equal(game.history.counts, stored.counts)
    return Replay(game.balances.tolist(), bool(same_scores and same_counts))


def replay_with(
    rules: Rules, record: GameRecord, seat: int, bidder: Bidder, name: str
) -> GameRecord:
    """The game with this bidder in one seat, on the calling thread. Its exceptions propagate.

    The rivals give the orders that they gave then, so they do not react to it.
    """
    assert record.history is not None
    stored, old = unpack_history(record.history), record.fixture
    seats: list[Seat] = [_RecordedSeat(stored) for _ in record.seats]
    seats[seat] = own = LocalSeat(bidder, catch=False, number=old.number)
    agents = (*old.agents[:seat], name, *old.agents[seat + 1 :])
    try:
        again = play_here(rules, dataclasses.replace(old, agents=agents), seats)
    except Exception as error:
        error.add_note(f"This was on day {len(own.response_times)} of game {old.number}.")
        raise
    if again.market != record.market:
        raise UserError(
            f"game {old.number} was played by engine {record.engine or '0.1.0'}, "
            "whose seeds gave other markets; replay it with that release"
        )
    results = [
        new if index == seat else new._replace(missed=then.missed, faults=then.faults)
        for index, (new, then) in enumerate(zip(again.seats, record.seats, strict=True))
    ]
    return dataclasses.replace(again, seats=results)


class _RecordedSeat:
    game = 0

    def __init__(self, history: History) -> None:
        self.response_times: list[float] = []
        self._history = history

    def start(self, info: GameInfo, params: Mapping[str, Any]) -> None:
        self._seat = info.seat

    def ask(self, report: DailyReport, reply: Reply) -> None:
        reply(_answer(self._history, report.day, self._seat))

    def end(self, report: Report | None) -> None:
        pass


def _answer(history: History, today: int, seat: int) -> Bundle:
    """The bundle that gives the seat the orders that it had tomorrow."""
    day = min(today + 1, len(history.bid) - 1)
    # Not validated, since a classic agent's half-specified ads are legal here.
    return replace(
        NO_CHANGE,
        bid=history.bid[day, seat].tolist(),
        ad=history.ad[day, seat].tolist(),
        limit=history.limit[day, seat].tolist(),
        total_limit=float(history.total_limit[day, seat]),
    )
