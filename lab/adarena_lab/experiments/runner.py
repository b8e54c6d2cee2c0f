"""Agents as Python gives them, and the two places they play: this thread, or a pool of workers."""

import inspect
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import numpy as np

from adarena import Agent
from adarena.loading import Bidder, load_agent
from adarena_protocol.errors import UserError
from adarena_server.game.rules import Rules, load_rules
from adarena_server.referee.records import Fixture, GameRecord
from adarena_server.running.parallel import Parallel
from adarena_server.running.roster import Entry, parse_roster

AgentLike = str | Path | type[Agent] | Bidder
Agents = AgentLike | Sequence[AgentLike]
RulesLike = str | Path | Rules

T = TypeVar("T")


def as_rules(rules: RulesLike) -> Rules:
    if not isinstance(rules, RulesLike):
        raise UserError(f"rules must be a name, a file or such as Rules(days=20), not {rules!r}")
    return rules if isinstance(rules, Rules) else load_rules(rules, run_code=True)


def listed(*agents: Agents) -> list[AgentLike]:
    """Agents given one by one, in lists, or both."""
    return [
        agent
        for given in agents
        for agent in (
            given
            if isinstance(given, Sequence | np.ndarray) and not isinstance(given, str)
            else [given]
        )
    ]


def rivals(field: Sequence[T], seats: int, game: int) -> list[T]:
    """Who fills these seats in a game. The field takes turns, so that all play equally often."""
    if not field:
        raise UserError("give at least one agent to play against")
    return [field[(game * seats + seat) % len(field)] for seat in range(seats)]


class Lineup:
    """Agents under names of their own. Dummies are added until there are `seats` of them."""

    def __init__(self, agents: Sequence[AgentLike], seats: int = 0) -> None:
        objects = {
            index: _checked(agent)
            for index, agent in enumerate(agents)
            if not isinstance(agent, str | Path)
        }
        specs = [
            _stand_in(objects[index]) if index in objects else str(agent)
            for index, agent in enumerate(agents)
        ]
        self._roster = parse_roster(specs, seats)
        self.names = [entry.name for entry in self._roster]
        self._objects = {self.names[index]: bidder for index, bidder in objects.items()}

    @cached_property
    def bidders(self) -> dict[str, Bidder]:
        """By name, loaded into this process."""
        for entry in self._roster:
            if entry.kind != "python":
                raise UserError(f"{entry.spec} is a program, and only Python agents can play here")
        return {
            e.name: self._objects.get(e.name) or load_agent(e.spec, e.name) for e in self._roster
        }

    def play(
        self,
        rules: Rules,
        fixtures: Sequence[Fixture],
        parallel: bool | Parallel = False,
        *,
        history: bool = False,
        catch: bool = False,
    ) -> Iterator[GameRecord]:
        """Yield the records in any order. A program among the agents makes the games parallel.

        On this thread an agent's exception reaches the caller, unless `catch` is set.
        """
        if parallel or any(entry.kind != "python" for entry in self._roster):
            options = parallel if isinstance(parallel, Parallel) else Parallel()
            yield from self._play_in_pool(rules, fixtures, options, history)
            return
        from adarena_server.referee.runner import play_batch

        yield from play_batch(rules, fixtures, self.bidders, catch=catch, history=history)

    def _play_in_pool(
        self, rules: Rules, fixtures: Sequence[Fixture], options: Parallel, history: bool
    ) -> Iterator[GameRecord]:
        def with_settings(fixture: Fixture) -> Fixture:
            params = (self._objects[n].params if n in self._objects else {} for n in fixture.agents)
            return replace(fixture, params=tuple(params))

        seated = {name for fixture in fixtures for name in fixture.agents}
        roster = [
            Entry(e.name, _spec(self._objects[e.name])) if e.name in self._objects else e
            for e in self._roster
            if e.name in seated
        ]
        with options.pool(rules, roster, history=history) as pool:
            yield from pool.play(map(with_settings, fixtures))


def _checked(agent: object) -> Bidder:
    bidder = agent if isinstance(agent, Bidder) else Bidder(agent)  # type: ignore[arg-type]
    if isinstance(bidder.cls, str):
        raise UserError("a Bidder takes a class; a string holds its settings: 'value@fraction=0.2'")
    if not (inspect.isclass(bidder.cls) and issubclass(bidder.cls, Agent)):
        raise UserError(
            f"{bidder.cls!r} is not an agent. Give a subclass of adarena.Agent (the class itself, "
            "as each game makes its own instance), a Bidder, or a string such as 'value'"
        )
    try:
        bidder.cls.prepare(bidder.params)
    except ValueError as error:
        raise UserError(f"{bidder.cls.__name__}: {error}") from error
    return bidder


def _stand_in(bidder: Bidder) -> str:
    """An AGENT that is never loaded, but is named as this bidder should be."""
    settings = [f"{k}={v}" for k, v in bidder.params.items() if isinstance(v, int | float)]
    name = re.sub(r"\W", "_", bidder.cls.__name__)
    return f"class:{name}@{','.join(settings)}".removesuffix("@")


def _spec(bidder: Bidder) -> str:
    """The AGENT by which another process finds this class."""
    if bidder.imports:
        return bidder.imports.agent
    cls = bidder.cls
    module = sys.modules.get(cls.__module__)
    file = getattr(module, "__file__", None)
    if cls.__module__ == "__main__" or not file or getattr(module, cls.__name__, None) is not cls:
        raise UserError(
            f"{cls.__name__} cannot play in another process, as it cannot be imported there. "
            "Define it at the top level of a module of its own, or play without `parallel`"
        )
    return f"{cls.__module__ if getattr(module, '__package__', None) else file}:{cls.__name__}"
