"""Plays a round of teams' snapshots into a store, inside the sandbox."""

import itertools
import math
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Final

from adarena.snapshot import Snapshot
from adarena_protocol.topics import HOUSE
from adarena_server.game.rules import Rules
from adarena_server.grading import seating
from adarena_server.grading.markets import choose_markets
from adarena_server.referee.records import Fixture, GameRecord
from adarena_server.results.store import Store
from adarena_server.running.parallel import Parallel
from adarena_server.running.roster import HEURISTICS, Entry, parse_roster

DEFAULT_GAMES: Final = 640  # For each team.


def markets_for(games: int | None, rules: Rules) -> int:
    """The markets that give each team at least `games` games, or the default number."""
    return math.ceil((games or DEFAULT_GAMES) / rules.advertisers)


@dataclass(frozen=True)
class GradedRound:
    """All that decides the scores. The markets do not depend on the teams.

    Attributes:
        first: The number of its first game.
        house: The AGENTs that fill, in turn, the seats that teams leave empty.
        against_house: Each team plays each market once, alone among the house bidders. Otherwise
            the teams play each other, in every seat of every market.
    """

    name: str
    teams: Mapping[str, Snapshot]
    rules: Rules
    seed: int
    markets: int
    first: int = 1
    house: Sequence[str] = HEURISTICS
    against_house: bool = False

    @cached_property
    def house_bidders(self) -> list[Entry]:
        seats = self.rules.advertisers
        count = seats - 1 if self.against_house else -len(self.teams) % seats
        roster = parse_roster(itertools.islice(itertools.cycle(self.house), count))
        return [replace(entry, name=HOUSE + entry.name) for entry in roster]

    @property
    def games(self) -> int:
        fillers = 0 if self.against_house else len(self.house_bidders)
        return self.markets * (len(self.teams) + fillers)

    @property
    def starts(self) -> int:
        """How many times each team's agent is started."""
        if self.against_house:
            return math.ceil(self.markets / seating.MOST_GAMES)
        seats = self.rules.advertisers
        length = seating.markets_a_sitting(math.ceil(len(self.teams) / seats), seats)
        return seats * math.ceil(self.markets / length)

    def sittings(self) -> Iterator[list[Fixture]]:
        teams, house = sorted(self.teams), [entry.name for entry in self.house_bidders]
        markets = choose_markets(self.rules, self.markets, self.seed)
        sittings: Iterable[list[Fixture]]
        if self.against_house:
            sittings = (s for team in teams for s in seating.against_house(team, house, markets))
        else:
            sittings = seating.duplicate([*teams, *house], markets, self.seed)
        numbers = itertools.count(self.first)
        for sitting in sittings:
            yield [replace(game, number=next(numbers), round=self.name) for game in sitting]

    def play(
        self,
        sittings: Iterable[list[Fixture]],
        parallel: Parallel,
        stop: threading.Event | None = None,
    ) -> Iterator[list[GameRecord]]:
        """The games of each of these sittings, in the order in which they finish."""
        if parallel.sandbox is None:
            raise ValueError("other people's code is only ever played in a sandbox")
        roster = [Entry.of(name, snapshot) for name, snapshot in self.teams.items()]
        # The sandbox still takes every team. Only built-in bidders share the referee's process.
        settings = replace(parallel, in_process=True)
        with settings.pool(
            self.rules, roster + self.house_bidders, history=True, forgiving=True
        ) as pool:
            yield from pool.play_apart(sittings, stop)


def play_round(
    store: Store,
    round: GradedRound,
    parallel: Parallel,
    advance: Callable[[], None] = lambda: None,
    stop: threading.Event | None = None,
) -> bool:
    """Play the sittings that the store lacks. Returns False if `stop` was set before the end.

    The store must have a round of that name already. `advance` is called for each new game.
    """
    stored = set(store.numbers(round.name))
    if len(stored) >= round.games:
        return True
    left = (games for games in round.sittings() if games[-1].number not in stored)
    for records in round.play(left, parallel, stop):
        for _ in range(store.add_all(records)):
            advance()
    return len(store.numbers(round.name)) >= round.games
