"""What a running competition tells its site. All of it is public."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal


@dataclass(frozen=True)
class RunningGame:
    """Who plays is left out, as agents know their rivals by seat only."""

    number: int
    day: int
    days: int


@dataclass(frozen=True)
class ScheduledRound:
    name: str
    state: Literal["waiting", "running", "finished"]
    starts: datetime | None = None  # With its time zone.
    played: int = 0
    games: int | None = None  # None if the round has no set length, or none yet.
    note: str = ""  # Such as "the best 8 of qualifying".


@dataclass(frozen=True)
class Live:
    title: str = ""
    entrants: tuple[str, ...] = ()
    online: frozenset[str] = frozenset()
    running: tuple[RunningGame, ...] = ()
    schedule: tuple[ScheduledRound, ...] = ()
    problem: str | None = None  # Such as "the broker is down". It makes /healthz fail.
