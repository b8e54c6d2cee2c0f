"""What the environments share: a game whose first seats belong to learners."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.spaces import Box, Space
from pydantic import TypeAdapter

from adarena_lab.lineup import Agents, Lineup, RulesLike, as_rules, listed, rivals
from adarena_lab.policy import Actions, Observation, Translator, action_layout, observation_layout
from adarena_protocol.errors import UserError
from adarena_protocol.messages import Bundle
from adarena_server.fixtures import Fixture
from adarena_server.referee import Referee
from adarena_server.seats import LocalSeat
from adarena_server.seeds import SEED_BITS

# One call checks all the learners' bundles, at half the cost of building each.
_as_bundles = TypeAdapter(list[Bundle]).validator.validate_python


class Arrangement:
    """All that stays the same from one episode to the next."""

    def __init__(
        self, rules: RulesLike, against: Agents, learners: int | None, controls: Sequence[str]
    ) -> None:
        self.rules = as_rules(rules)
        seats = self.rules.advertisers
        self.learners = seats if learners is None else learners
        if not 1 <= self.learners <= seats:
            raise UserError(f"learners must be from 1 to {seats}, not {learners}")
        self.field = Lineup(listed(against)).bidders
        self.controls = controls
        self._layouts = observation_layout(seats), action_layout(controls)

    def spaces(self) -> tuple[Space[Any], Space[Any]]:
        """A new observation space and a new action space."""
        observed, acted = (max(part.stop for part in each.values()) for each in self._layouts)
        return Box(0.0, 1.0, (observed,), np.float32), Box(0.0, 1.0, (acted,), np.float32)


class Episode:
    """Observations, actions and rewards have a row for each learner."""

    def __init__(self, arrangement: Arrangement, seed: int) -> None:
        rules, field = arrangement.rules, arrangement.field
        self._learners = learners = arrangement.learners
        names = rivals(list(field), rules.advertisers - learners, seed)
        self.referee = Referee(rules, Fixture(1, seed, ("learner",) * learners + (*names,)))
        self._rivals = [LocalSeat(field[name], catch=False) for name in names]
        for index, seat in enumerate(self._rivals, learners):
            self.referee.start(seat, index)
        self.games = [self.referee.game.info(seat) for seat in range(learners)]
        self._translator = Translator(self.games, arrangement.controls)
        self.over = False

    def observe(self) -> Observation:
        # The reports are copies of this row of the history, where they lie stacked already.
        game = self.referee.game
        history, yesterday = game.history, max(game.day - 1, 0)
        own = history.counts[yesterday], history.amounts[yesterday]
        return self._translator.observe(game.day, *own, history.positions[yesterday])

    def step(self, actions: Actions) -> list[float]:
        """Play a day. A reward is the day's profit, so an episode's rewards sum to the score."""
        if self.over:
            raise ResetNeeded("the game is over: call reset()")
        referee, learners = self.referee, self._learners
        answers, before = _as_bundles(self._translator.orders(actions)), referee.reports
        answers += map(LocalSeat.answer, self._rivals, before[learners:])
        referee.step(answers)
        after, self.over = referee.reports, referee.game.over
        if self.over:
            for seat, report in zip(self._rivals, after[learners:], strict=True):
                seat.end(report)
        return [after[seat].balance - before[seat].balance for seat in range(learners)]


def started(episode: Episode | None) -> Episode:
    if episode is None:
        raise ResetNeeded("no game has started: call reset()")
    return episode


def game_seed(rng: np.random.Generator, options: Mapping[str, Any] | None) -> int:
    """The seed of the next game: the caller's `game_seed` option, or else a fresh one."""
    if options and "game_seed" in options:
        return int(options["game_seed"])
    return int(rng.integers(2**SEED_BITS))
