"""The class that a bidder extends."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np

from adarena.bids import Bids
from adarena.report import Report
from adarena_protocol.messages import GameInfo


class Agent(ABC):
    """A bidder. Each game gets a new instance, and `self.game` is set before `__init__` runs.

    A public class attribute is a setting: `my.py@fraction=0.3` replaces `fraction`.
    """

    game: GameInfo

    @abstractmethod
    def bid(self, report: Report) -> Bids | Awaitable[Bids]:
        """Read yesterday's report and give tomorrow's orders. May be `async`."""

    def finish(self, report: Report) -> None:  # noqa: B027
        """Read the last day's report, whose balance is the score."""

    @cached_property
    def rng(self) -> np.random.Generator:
        """Random numbers that repeat when the game does."""
        return np.random.default_rng(self.game.seed)

    @classmethod
    def prepare(cls, params: Mapping[str, Any]) -> Mapping[str, Any]:
        """Check settings before any game uses them, and return the attributes to set.

        Raises ValueError. Extend it to parse a setting that is more than a plain value.
        """
        known = [
            name
            for name in dir(cls)
            if not (name.startswith("_") or hasattr(Agent, name) or callable(getattr(cls, name)))
        ]
        for name, value in params.items():
            if name not in known:
                raise ValueError(f"no setting {name!r}; it has {', '.join(known) or 'none'}")
            default = getattr(cls, name)
            if isinstance(default, bool) and not isinstance(value, bool):
                raise ValueError(f"{name} must be true or false, not {value!r}")
            if isinstance(default, int | float) and not isinstance(value, int | float):
                raise ValueError(f"{name} must be a number, not {value!r}")
        return params

    @classmethod
    def create(cls, game: GameInfo, params: Mapping[str, Any] | None = None) -> Self:
        """An instance for one game, with these settings."""
        agent = cls.__new__(cls)
        agent.game = game
        if params:
            vars(agent).update(cls.prepare(params))
        cls.__init__(agent)
        return agent
