"""The reports that one agent has yet to answer, and how long it may take.

An agent works through its reports one at a time, so its clock runs for one report at a time: the
oldest that it has not answered, from the moment it was free to start on it. That is why playing
many games at once costs it no deadline.
"""

import itertools
from dataclasses import dataclass, field
from typing import Final, NamedTuple

from adarena_server.referee.clock import PATIENCE, AgentClock, FirstDayBank

REFILL_TIME: Final = 3600.0  # Seconds in which a spent allowance comes back by itself.
REPLAYS: Final = 2  # Catching up may take this many times what the same days took at first.


@dataclass(eq=False, slots=True)
class Turn:
    """How far the agent has come in one game."""

    game: int
    day: int = -1  # Of the latest report.
    heard: int = -1  # The latest day that the agent's present session has answered.
    asked: float = 0.0
    place: int = 0  # The latest report's, among all that the agent was sent.
    ahead: int = 0  # Unanswered reports when that one was made.
    excused_before: float = 0.0  # The workload's `excused` when that report was made.
    replay_credit: float = 0.0  # Seconds that it has earned for catching up after a restart.
    response_times: list[float] = field(default_factory=list)


class Overdue(NamedTuple):
    """A report whose time ran out, and which the agent may still have to work through."""

    turn: Turn
    place: int
    expired: float


class Workload:
    """An agent that the server runs has a bank for first days. Any other has an allowance.

    Attributes:
        pending: The unanswered turns by game, oldest first.
        overdue: By game and day, oldest first.
        strikes: Deadlines in a row that have passed without an answer.
        extended: The report at hand has had time from the allowance.
    """

    def __init__(self, clock: AgentClock, allowance: float) -> None:
        self.pending: dict[int, Turn] = {}
        self.overdue: dict[tuple[int, int], Overdue] = {}
        self.strikes = 0
        self.extended = False
        self._clock = clock
        self._places = itertools.count()
        self._since = 0.0  # When the agent became free for the oldest report.
        self._bank = FirstDayBank()
        self._allowance = self._left = allowance
        self._counted = 0.0
        self._excused = 0.0  # Seconds of extensions and overruns: no charge to queued games.

    def add(self, turn: Turn) -> None:
        if self.pending:
            turn.asked = self._clock.now()
        else:
            turn.asked = self._since = self._clock.begin()
        turn.place, turn.excused_before = next(self._places), self._excused
        turn.ahead = len(self.pending)
        self.pending[turn.game] = turn

    def answered(self, turn: Turn) -> None:
        """Today's report was answered in time."""
        began = self._since if self._since > turn.asked else turn.asked  # `max` is slower.
        self.hear(turn, turn.day)
        self.progress(turn.place)
        seconds = self._since - began if self._since > began else 0.0
        turn.response_times.append(seconds)
        turn.replay_credit += REPLAYS * seconds

    def answered_late(self, overdue: Overdue, day: int) -> None:
        self._excused += max(self._clock.now() - self._since, 0)
        self.hear(overdue.turn, day)
        self.progress(overdue.place)

    def hear(self, turn: Turn, day: int) -> None:
        if turn.heard < 0:
            self._bank.note(answered=True)
        turn.heard = day

    def progress(self, place: int = -1) -> None:
        """The agent is free again, and done with every report up to this place."""
        self._since, self.strikes, self.extended = self._clock.begin(), 0, False
        if self.overdue:
            self.overdue = {key: late for key, late in self.overdue.items() if late.place > place}

    def start_again(self, replayed: Turn | None = None) -> None:
        """After a login or a replayed day the deadline starts afresh, if the agent can pay."""
        since = self._since
        self.progress()
        if self.pending and not self._clock.meter:
            lost, self._since = max(self._since - since, 0), since
            earned = min(lost, replayed.replay_credit) if replayed else 0.0
            if replayed:
                replayed.replay_credit -= earned
            self._excuse(earned + self._draw(lost - earned))

    def forgive(self) -> None:
        self.overdue, self.strikes = {}, 0

    def renew_allowance(self) -> None:
        self._left = self._allowance

    def at_work(self) -> list[Turn]:
        """The games with an unanswered report, in the order in which the agent comes to them."""
        places = [(late.place, late.turn) for late in self.overdue.values()]
        places += [(turn.place, turn) for turn in self.pending.values()]
        return [turn for _, turn in sorted(places, key=lambda pair: pair[0])]

    @property
    def loading(self) -> bool:
        """It is on its first report of a game, or on the first again after a restart."""
        return not self.overdue and next(iter(self.pending.values())).heard < 0

    def due(self, deadline: float) -> float:
        due = self._since + deadline
        if self._clock.meter:
            return due + self._bank.seconds(deadline) * self.loading
        # An entrant cannot hold up one game for ever by answering its other games.
        oldest = next(iter(self.pending.values()))
        excused = self._excused - oldest.excused_before
        return min(due, oldest.asked + excused + deadline * (oldest.ahead + 1 + PATIENCE))

    def extend(self, seconds: float) -> bool:
        """Put the deadline off, if anything is left of the allowance."""
        given = 0.0 if self._clock.meter else self._draw(seconds)
        self._excuse(given)
        self.extended = given > 0
        return self.extended

    def expire(self) -> Turn | None:
        """A deadline has passed. Returns the turn that is missed for it, which is now overdue.

        Games that only queue behind the one that the agent is stuck on are not charged.
        """
        if self.loading:
            self._bank.note(answered=False)
        self._excuse(self._clock.now() - self._since)
        self.strikes += 1
        turn = self.at_work()[0]
        if turn.game not in self.pending:
            return None
        self.overdue[turn.game, turn.day] = Overdue(turn, turn.place, self._since)
        return turn

    def _excuse(self, seconds: float) -> None:
        self._since = min(self._since + seconds, self._clock.now())
        self._excused += seconds

    def _draw(self, seconds: float) -> float:
        """Take these seconds from the allowance, or none if it does not have that many."""
        now = self._clock.now()
        refill = (now - self._counted) * self._allowance / REFILL_TIME
        self._left, self._counted = min(self._left + refill, self._allowance), now
        if seconds > self._left:
            return 0.0
        self._left -= seconds
        return seconds
