"""What the environments share: games whose first seats belong to learners."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Final, NamedTuple

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.spaces import Box, Space
from numpy.typing import NDArray

from adarena import BatchBids, BatchInfo
from adarena.loading import Bidder
from adarena.report import CLICKS, CONVERSIONS, COST, IMPRESSIONS, REVENUE, Floats
from adarena_lab.experiments.runner import (
    AgentLike,
    Agents,
    Lineup,
    RulesLike,
    as_rules,
    listed,
    rivals,
)
from adarena_lab.policy import Actor, Observation, Observer, action_layout, observation_layout
from adarena_protocol.errors import UserError, suggest
from adarena_server.game.market import deal_capacities
from adarena_server.game.rules import Rules
from adarena_server.game.seeds import SEED_BITS
from adarena_server.referee.records import Fixture
from adarena_server.referee.runner import Runner

Options = Mapping[str, Any]
# Draws the options of each episode, for trainers that reset an environment by themselves.
Vary = Callable[[np.random.Generator], Options]

OPTIONS: Final = ("game_seed", "against", "rules", "capacity")
MAX_KEPT_AGENTS: Final = 1000
_PETTINGZOO_PROBE: Final = "options"  # Its API test passes this key, to see that options are taken.


class Draw(NamedTuple):
    """What was chosen for one episode."""

    rules: Rules
    fixture: Fixture
    bidders: list[Bidder | None]  # By seat; None for a learner.


class Arrangement:
    """All that stays the same from one episode to the next, and the defaults of the rest."""

    def __init__(
        self,
        rules: RulesLike,
        against: Agents,
        learners: int | None,
        controls: Sequence[str],
        symmetric: bool,
        vary: Vary | None,
    ) -> None:
        self.rules = as_rules(rules)
        seats = self.rules.advertisers
        self.learners = seats if learners is None else learners
        if self.learners not in range(1, seats + 1):
            raise UserError(f"learners must be from 1 to {seats}, not {learners}")
        self._named: dict[str, Bidder] = {}  # Episodes name the same few agents over and over.
        self._field = self._load(against)
        self.controls, self.symmetric, self._vary = controls, symmetric, vary
        layouts = observation_layout(seats), action_layout(controls)
        self.observed, self.acted = (max(part.stop for part in each.values()) for each in layouts)

    def spaces(self) -> tuple[Space[Any], Space[Any]]:
        """A new observation space and a new action space."""
        actions = Box(-1.0 if self.symmetric else 0.0, 1.0, (self.acted,), np.float32)
        return Box(0.0, 1.0, (self.observed,), np.float32), actions

    def draw(self, rng: np.random.Generator, options: Options | None) -> Draw:
        """The next episode. The caller's options come before those that `vary` gives."""
        options = {**(self._vary(rng) if self._vary else {}), **(options or {})}
        for key in options.keys() - {*OPTIONS, _PETTINGZOO_PROBE}:
            raise ValueError(f"unknown option {key!r}; {suggest(str(key), OPTIONS)}")
        rules, seats = as_rules(options.get("rules", self.rules)), self.rules.advertisers
        if rules.advertisers != seats:
            raise ValueError(f"observations show {seats} advertisers, so the rules must keep those")
        seed = int(options["game_seed"] if "game_seed" in options else rng.integers(2**SEED_BITS))
        field = self._load(options["against"]) if "against" in options else self._field
        bidders = [None] * self.learners + rivals(field, seats - self.learners, seed)
        capacities = self._capacities(rules, seed, options.get("capacity"))
        return Draw(rules, Fixture(1, seed, ("",) * seats, capacities), bidders)

    def _load(self, against: Agents) -> list[Bidder]:
        agents = listed(against)
        if len(self._named) > MAX_KEPT_AGENTS:
            self._named.clear()
        for agent in agents:
            if isinstance(agent, str) and agent not in self._named:
                self._named[agent] = _load_one(agent)
        return [self._named[a] if isinstance(a, str) else _load_one(a) for a in agents]

    def _capacities(self, rules: Rules, seed: int, given: Any) -> tuple[int, ...] | None:
        if given is None:
            return None
        own = np.asarray(given)
        if own.dtype.kind not in "iu" or own.shape not in ((), (self.learners,)) or own.min() < 0:
            raise ValueError(f"capacity must be a whole number, or one for each learner: {given!r}")
        others = deal_capacities(rules, seed)[self.learners :]
        return (*np.broadcast_to(own, self.learners).tolist(), *others)


def _load_one(agent: AgentLike) -> Bidder:
    [bidder] = Lineup([agent]).bidders.values()
    return bidder


class Episodes:
    """Games under one rule set. Observations, actions and rewards have a row for each learner."""

    def __init__(self, arrangement: Arrangement, draws: Sequence[Draw]) -> None:
        fixtures, bidders = [draw.fixture for draw in draws], [draw.bidders for draw in draws]
        self._local = Runner(draws[0].rules, fixtures, bidders, catch=False)
        self.games = games = self._local.games
        places = [(g, seat) for g in range(len(draws)) for seat in range(arrangement.learners)]
        self._rows = games.rows(places)
        self.learners = BatchInfo([games.infos[game][seat] for game, seat in places])
        self.reports = games.reports(self._rows)
        self._observer = Observer(self.learners)
        self.actor = Actor(self.learners, arrangement.controls, arrangement.symmetric)

    def observe(self) -> Observation:
        return self._observer.observe(self.reports)

    def play(self, orders: BatchBids) -> Floats:
        """Play a day. A reward is the day's profit, so an episode's rewards sum to the score."""
        if self.games.over:
            raise ResetNeeded("the game is over: call reset()")
        before = self.reports.balance
        self.games.order(self._rows, orders)
        self._local.step()
        self.reports = self.games.reports(self._rows)
        return self.reports.balance - before

    def figures(self) -> dict[str, NDArray[Any]]:
        """By row, the totals of the day that was just played."""
        counts = np.add.reduce(self.reports.counts, axis=2)
        amounts = np.add.reduce(self.reports.amounts, axis=2)
        return {
            "impressions": counts[:, IMPRESSIONS],
            "clicks": counts[:, CLICKS],
            "conversions": counts[:, CONVERSIONS],
            "cost": amounts[:, COST],
            "revenue": amounts[:, REVENUE],
            "balance": self.reports.balance.copy(),
        }

    def figures_by_row(self) -> list[dict[str, Any]]:
        figures = self.figures()
        columns = [column.tolist() for column in figures.values()]
        return [dict(zip(figures, row, strict=True)) for row in zip(*columns, strict=True)]

    def close(self) -> None:
        self._local.close()


def started(episodes: Episodes | None) -> Episodes:
    if episodes is None:
        raise ResetNeeded("no game has started: call reset()")
    return episodes
