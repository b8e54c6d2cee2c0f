"""The server's side of the protocol for one agent, whatever carries it.

A link does no I/O and reads no time of its own. In come the referee's calls on its seats, the
agent's messages (`receive`), everyone else's events (`handle`) and its clock's ticks. Out go
messages to the agent, replies to the referee, and a call to each subscriber when something changes.
"""

import asyncio
import itertools
import secrets
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any, Final, Literal

from adarena import Report
from adarena_protocol.frames import Malformed
from adarena_protocol.messages import (
    MAX_GAMES,
    PROTOCOL_VERSION,
    AgentMessage,
    Bundle,
    Bye,
    DailyReport,
    Done,
    Failure,
    GameEnd,
    GameInfo,
    GameResult,
    GameStart,
    Goodbye,
    Hello,
    Notice,
    ServerMessage,
    Welcome,
)
from adarena_server.referee import link_states as states
from adarena_server.referee.clock import PATIENCE, AgentClock, Timers
from adarena_server.referee.link_states import Event, LinkState, Trigger
from adarena_server.referee.records import Miss
from adarena_server.referee.seats import Reply
from adarena_server.referee.workload import Turn, Workload

RESEND_AFTER: Final = 0.1  # A younger report may simply have crossed the agent's hello.
NOT_CONNECTED: Final = Miss("absent", "it was not connected")

Send = Callable[[ServerMessage], None]


class LinkSeat:
    """A link's place in one game."""

    def __init__(self, link: "Link", game: int, number: int | None) -> None:
        self.game, self.number = game, number
        self.turn = Turn(game)
        self.response_times = self.turn.response_times
        self.messages: list[GameStart | DailyReport] = []  # The start, then a report a day.
        self.sent = 0  # How many of them the agent should have.
        self.accepted: Bundle | None = None
        self.forfeit: Miss | None = None  # Why the rest of the game is not waited for.
        self.reply: Reply
        self._link = link

    def start(self, info: GameInfo, params: Mapping[str, Any]) -> None:
        start = GameStart(game=self.game, info=info, params=dict(params), number=self.number)
        self.messages.append(start)
        self._link._open(self)

    def ask(self, report: DailyReport, reply: Reply) -> None:
        if self.forfeit:
            reply(self.forfeit)
            return
        self.turn.day, self.reply = report.day, reply
        self.messages.append(report)
        self._link._ask(self)

    def end(self, report: Report | None, result: GameResult | None = None) -> None:
        last = report.to_message(self.game) if report else None
        self._link._close(self, GameEnd(game=self.game, report=last, result=result))


class Link:
    """One agent's games, deadlines and presence. Others read its attributes, and never set them.

    Args:
        allowance: Seconds for which the agent may keep its games waiting beyond its deadlines,
            if it drops out, stalls, or loads slowly. Not for an agent that the server runs.
        greeting: Gives what a welcome tells the agent's author.
        timers: The running event loop, unless given.

    Attributes:
        max_games: How many games the agent can play at once.
        route: The way by which its latest accepted hello came, which all messages take.
        ending: The games that are over, and that the agent has yet to be done with: their numbers.
        end_errors: The latest errors that it reported after a last day, with each game's number.
    """

    def __init__(
        self,
        name: str,
        deadline: float,
        log: Callable[[str], None] = lambda _: None,
        *,
        allowance: float = 0.0,
        greeting: Callable[[], str] = str,
        timers: Timers | None = None,
    ) -> None:
        self.name, self.deadline, self.log = name, deadline, log
        self.state = LinkState.AWAY
        self.max_games = MAX_GAMES
        self.route: Send = lambda _: None
        self.seats: dict[int, LinkSeat] = {}
        self.ending: dict[int, int | None] = {}
        self.end_errors: deque[tuple[int | None, str]] = deque(maxlen=64)
        self._greeting = greeting
        self._clock = AgentClock(timers or asyncio.get_running_loop())
        self._work = Workload(self._clock, allowance)
        self._subscribers: list[Callable[[], None]] = []
        self._ids = itertools.count(secrets.randbits(40))  # No id of an earlier run comes again.
        self._excuse = NOT_CONNECTED  # For the days that are skipped.
        self._watching = False

        self._session: str | None = None
        self._replaced: deque[str] = deque(maxlen=64)
        self._last_hello: float | None = None  # None, unless this session keeps saying hello.
        self._has_finished = False  # This session has seen a game to its end.

        self._death: Miss | None = None  # Once a process has died, reports go one at a time.
        self._suspects: list[LinkSeat] = []

    @property
    def online(self) -> bool:
        return self.state in states.ONLINE

    @property
    def overdue(self) -> bool:
        """It has overrun a deadline, and has not caught up since."""
        return bool(self._work.overdue) or self._work.extended

    def now(self) -> float:
        """The agent's time, in which its deadlines are measured."""
        return self._clock.now()

    def waited(self) -> float:
        """How long its oldest unanswered report has been out."""
        oldest = next(iter(self._work.pending.values()), None)
        return self.now() - oldest.asked if oldest else 0.0

    def seat(self, number: int | None = None) -> LinkSeat:
        """A seat in the game of this number, which the agent is told."""
        return LinkSeat(self, next(self._ids), number)

    def subscribe(self, changed: Callable[[], None]) -> Callable[[], None]:
        """Be called at each login, change of state, and start or end of a game. Returns an undo."""
        self._subscribers.append(changed)
        return lambda: self._subscribers.remove(changed)

    def goodbye(self, text: str, *, error: bool = False) -> None:
        """Tell the agent that there are no more games for it."""
        self.route(Goodbye(text=text, error=error))

    def receive(self, message: AgentMessage | Malformed, via: Send | None = None) -> None:
        """`via` answers by the way that the message came."""
        match message:
            case Bundle():
                self._answered(message.game, message.day, message)
            case Failure():
                self._answered(message.game, message.day, Miss("error", message.reason))
            case Done() if message.game in self.ending:
                number = self.ending.pop(message.game)
                if message.error:
                    self.end_errors.append((number, message.error))
                self._work.progress()
                self._move(Trigger.ANSWER)
                self._changed()
            case Hello():
                self._greet(message, via or self.route)
            case Bye() if message.session in ("", self._session):
                self._move(Trigger.BYE)
            case Malformed(reason, game, day):
                self._notify("refused", f"Refused: {reason}", game, day)
                if game is not None and day is not None:
                    self._answered(game, day, Miss("error", f"refused: {reason}"))

    def handle(self, event: Event) -> None:
        match event:
            case states.ProcessStarting(meter):
                self._clock.meter = meter
                self._move(Trigger.NEW_PROCESS)
            case states.ProcessEnded(reason):
                self._blame(Miss("died", reason))
            case states.GivenUp(miss):
                self._give_up(miss)
            case states.Paused(cause):
                self._clock.hold(cause)
            case states.Resumed(cause):
                self._clock.release(cause)
            case states.AllowanceRenewed():
                self._work.renew_allowance()

    def _move(self, trigger: Trigger) -> None:
        if state := states.TRANSITIONS[self.state].get(trigger):
            self.state = state
            self._changed()

    def _changed(self) -> None:
        for changed in list(self._subscribers):
            changed()

    # What its seats call.

    def _open(self, seat: LinkSeat) -> None:
        self.seats[seat.game] = seat
        if self.state is LinkState.SILENT:
            self._work.forgive()
        self._move(Trigger.NEW_GAME)
        self._changed()

    def _ask(self, seat: LinkSeat) -> None:
        if self.state in states.SKIPPED:
            self._deliver(seat)
            seat.reply(self._excuse)
            return
        self._work.add(seat.turn)
        if not self._death or len(self._work.pending) == 1:
            self._deliver(seat)
        if not self._watching:
            self._watch()

    def _close(self, seat: LinkSeat, end: GameEnd) -> None:
        self.seats.pop(seat.game, None)
        self._work.pending.pop(seat.game, None)
        if self.online and seat.sent:
            self.route(end)
            self._has_finished = True
            self.ending[seat.game] = seat.number
            if len(self.ending) > MAX_GAMES:  # `done` is optional.
                del self.ending[next(iter(self.ending))]
        self._deliver_pending()
        self._changed()

    # The agent's messages.

    def _greet(self, hello: Hello, via: Send) -> None:
        if refusal := self._refusal(hello):
            self.log(refusal)
            via(Goodbye(text=refusal, error=True, session=hello.session or None))
            return
        new = hello.session != self._session
        login, woke = new or not self.online, self._work.extended and self._is_frozen()
        if new:
            self._replaced += filter(None, [self._session])
            self._session, self._has_finished = hello.session, False
            self._work.forgive()
        self._last_hello = None if new else self.now()
        self.max_games, self.route = hello.max_games, via
        via(Welcome(deadline=self.deadline, text=self._greeting()))
        self._rewind(dict(hello.games), everything=login or self.state is LinkState.SILENT)
        if login or woke:
            self._work.start_again()
        if login:
            self._move(Trigger.LOGIN)
            self._changed()
        self._deliver_pending()
        if not self._watching:
            self._watch()

    def _refusal(self, hello: Hello) -> str | None:
        if hello.protocol != PROTOCOL_VERSION:
            return (
                f"The server speaks protocol {PROTOCOL_VERSION} and the agent speaks "
                f"{hello.protocol}: install the host's version of AdArena."
            )
        if hello.session in self._replaced:
            return f"A newer login as {self.name} has taken over from this one."
        return None

    def _rewind(self, known: dict[int, int], *, everything: bool) -> None:
        """Prepare to send again what a hello shows to be lost."""
        for game in known.keys() - self.seats.keys():
            self.route(GameEnd(game=game))
        settled = self.now() - min(RESEND_AFTER, self.deadline / 10)
        for seat in self.seats.values():
            if everything or seat.turn.asked < settled:
                has = known.get(seat.game, -1) + 1
                # A report that is still unanswered goes again, in case the answer was lost.
                seat.sent = min(has, len(seat.messages) - (seat.game in self._work.pending))
                seat.turn.heard = min(seat.turn.heard, has - 2)

    def _answered(self, game: int, day: int, answer: Bundle | Miss) -> None:
        work = self._work
        if work.overdue and (overdue := work.overdue.get((game, day))):
            work.answered_late(overdue, day)
            self._move(Trigger.ANSWER)
            late = self.now() - overdue.expired
            self._notify("late", f"The bundle for day {day} was {late:.3f} s late", game, day)
            return
        seat = self.seats.get(game)
        if seat is None:
            return
        turn = seat.turn
        if day == turn.day and game in work.pending:
            if isinstance(answer, Bundle):
                seat.accepted = answer
            work.answered(turn)
            self._settle(seat, answer)
        elif day > turn.day:
            self._notify("refused", f"Refused: a bundle for day {day} on day {turn.day}", game, day)
        elif day > turn.heard:  # It is catching up on days that have been played.
            work.hear(turn, day)
            work.start_again(turn)
            self._move(Trigger.ANSWER)
        elif seat.accepted and seat.accepted.day == day and answer != seat.accepted:
            self._notify("refused", f"Refused: a second bundle for day {day}", game, day)

    def _notify(
        self, kind: Literal["late", "refused"], text: str, game: int | None, day: int | None
    ) -> None:
        self.log(text)
        if game not in self.seats or not 0 <= (day or 0) < 2**31:
            game = day = None
        self.route(Notice(kind=kind, text=text, game=game, day=day))

    def _deliver(self, seat: LinkSeat) -> None:
        if self.state in states.ONLINE:
            for message in seat.messages[seat.sent :]:
                self.route(message)
            seat.sent = len(seat.messages)

    def _deliver_pending(self) -> None:
        for game in list(itertools.islice(self._work.pending, 1 if self._death else None)):
            self._deliver(self.seats[game])

    def _settle(self, seat: LinkSeat, answer: Bundle | Miss) -> None:
        del self._work.pending[seat.game]
        seat.reply(answer)
        if self._death:
            self._suspects = [other for other in self._suspects if other.game in self._work.pending]
            if len(self._suspects) == 1:
                self._forfeit(self._suspects.pop(), self._death)
            self._deliver_pending()

    # Deadlines.

    def _watch(self) -> None:
        self._watching = True  # What a missed day sets off must not start a second watch.
        if self._is_timed() and self.now() >= self._work.due(self.deadline):
            self._time_out()
        self._watching = self._is_timed()
        if self._watching:
            self._clock.wake(self._work.due(self.deadline), self.deadline, self._watch)

    def _is_timed(self) -> bool:
        return bool(self._work.pending) and self.state in states.TIMED

    def _is_worth_waiting_for(self) -> bool:
        """An agent that is merely slow loses the day. The allowance saves it from worse."""
        last_chance = self._work.strikes == PATIENCE - 1
        return not self.online or self._is_frozen() or self._work.loading or last_chance

    def _is_frozen(self) -> bool:
        """Its regular hellos have stopped too, as when a laptop sleeps or its network drops."""
        return self._last_hello is not None and self.now() - self._last_hello > self.deadline / 2

    def _time_out(self) -> None:
        if self._is_worth_waiting_for() and self._work.extend(self.deadline / 4):
            return
        if turn := self._work.expire():
            late = Miss("late", f"no bundle within {self.deadline:g} s")
            self._settle(self.seats[turn.game], late)
        if self._work.strikes >= PATIENCE and self._clock.meter:
            self._move(Trigger.HANG)
        elif self._work.strikes >= PATIENCE:
            self._give_up(Miss("absent", f"it was silent for {PATIENCE} deadlines in a row"))

    def _give_up(self, miss: Miss) -> None:
        self._excuse, self._suspects = miss, []
        self._move(Trigger.GIVE_UP)
        for game in list(self._work.pending):
            self._settle(self.seats[game], miss)

    # A process's death.

    def _blame(self, death: Miss) -> None:
        """Find the game that killed the process. From now on reports go one at a time.

        If the culprit is not known this first time, it is the game that kills the next process
        too, or else the last one still suspected.
        """
        work = self._work
        turns = work.at_work()[: 1 if work.overdue else None]
        suspects = [seat for turn in turns if (seat := self.seats.get(turn.game)) and seat.sent]
        if self._death:
            del suspects[1:]
        if self._has_finished and not work.strikes and all(s.turn.heard < 0 for s in suspects):
            suspects = []  # It may simply quit after each game.
        self._session, self._death = None, death
        self._suspects = suspects if len(suspects) > 1 else []
        self.ending.clear()
        work.forgive()
        self._move(Trigger.NEW_PROCESS)
        if len(suspects) == 1:
            self._forfeit(suspects[0], death)

    def _forfeit(self, seat: LinkSeat, miss: Miss) -> None:
        seat.forfeit, seat.sent = miss, 0
        self.seats.pop(seat.game, None)
        if seat.game in self._work.pending:
            self._settle(seat, miss)
        self._changed()
