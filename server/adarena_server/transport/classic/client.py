"""One classic client's games, in lock-step."""

import asyncio
import secrets
import time
from collections import deque
from collections.abc import Callable
from typing import Final, Protocol

from msgspec.structs import replace

from adarena_protocol.classic import admin, game
from adarena_protocol.classic.admin import COORDINATOR, PUBLISHER, Envelope
from adarena_protocol.classic.codec import ClassicError, Node
from adarena_protocol.messages import (
    NO_CHANGE,
    Bye,
    DailyReport,
    Failure,
    GameEnd,
    GameStart,
    Goodbye,
    Hello,
    Notice,
    ServerMessage,
    Welcome,
)
from adarena_server.referee.clock import LAG
from adarena_server.referee.link import Link

DISPLACED: Final = "A newer login under the same name has taken over from this one."
JOIN_TIME: Final = 1.0  # Seconds to wait for a request to join, from a client that may send none.
REJOIN_TIME: Final = 10.0  # That wait, for a client that asked to join its last game.
SILENCE_STEPS: Final = 10  # Timers into which a wait for silence is cut.


class ClientSocket(Protocol):
    """What a client's games need of its socket."""

    def write(self, *envelopes: Envelope) -> None: ...

    def tell(self, content: Node) -> None: ...

    def dismiss(self, reason: str) -> None: ...

    def close(self) -> None: ...


class ByteBudget:
    """The bytes that an entrant may send, over all its connections."""

    MOST: Final = 256 << 10
    PER_SECOND: Final = 2 << 10
    PER_DAY: Final = 8 << 10
    LOGIN: Final = 4 << 10
    REPLAYED_DAY: Final = 256

    def __init__(self) -> None:
        self._left: float = self.MOST
        self._counted = time.monotonic()
        self._today: tuple[int, int] | None = None

    def earn(self, report: DailyReport) -> None:
        """A new day earns, and a day that is replayed after a login costs."""
        if not self._today or report.game != self._today[0] or report.day > self._today[1]:
            self._today = report.game, report.day
            self._left += self.PER_DAY
        else:
            self._left -= self.REPLAYED_DAY

    def spend(self, size: int) -> None:
        now = time.monotonic()
        self._left = min(self._left + (now - self._counted) * self.PER_SECOND, self.MOST)
        self._counted = now
        if size > self._left:
            raise ClassicError("it sends or logs in far more than a game calls for")
        self._left -= size


class ClassicClient:
    """A logged-in client's games.

    A bundle names neither its game nor its day, so it answers the oldest unanswered status. Two
    things would put that count out, and with it every later day:

    - Some agents answer a game's final status and some do not. So the next game is held back until
      the client asks to join it, which the Java client does once its agent has finished.
    - An agent that throws an exception skips a status. So when a client that is behind falls silent
      for most of a deadline, its last bundle is taken as today's.
    """

    def __init__(self, connection: ClientSocket, link: Link, budget: ByteBudget) -> None:
        self.link = link
        self.budget = budget
        self._connection = connection
        self._session = secrets.token_hex(8)
        self._joins = False  # It asked to join its latest game.
        self._owes_join = False  # A game has ended, and it has not asked for the next.
        self._held: deque[ServerMessage] | None = deque()  # None while a game may go on.
        self._game = self._seat = 0
        self._day = -1
        self._unanswered: deque[int] = deque()
        self._orders = NO_CHANGE  # All its changes, so a late one counts with the next.
        self._timer: asyncio.TimerHandle | None = None

    def arrive(self) -> None:
        self._await_join()
        self.link.receive(Hello(session=self._session, max_games=1), via=self._send)
        self._unsubscribe = self.link.subscribe(self._notice_successor)

    def _notice_successor(self) -> None:
        """The next login may come through another gateway."""
        if self.link.route != self._send:
            asyncio.get_running_loop().call_soon(self._connection.dismiss, DISPLACED)

    def join(self) -> None:
        if self._held is not None:
            self._go_on(joined=True)
        elif self._owes_join:
            # Whatever it has sent since the last game ended still belonged to that one.
            self._joins, self._orders = True, NO_CHANGE
            self._unanswered = deque(range(self._day + 1))
        self._owes_join = False

    def leave(self) -> None:
        self._cancel_timer()
        self._held = None
        self._unsubscribe()
        self.link.receive(Bye(session=self._session))

    def take_bundle(self, envelope: Envelope) -> None:
        if envelope.sender != game.address_of(self._seat):
            return
        self._orders = game.read_bundle(envelope.content, self._orders)
        if not self._unanswered:
            return
        day = self._unanswered.popleft()
        if self._held is not None:
            self._await_join()
        elif self._unanswered:
            self._after_silence(0.9 * self.link.deadline, self._answer_today)
        else:
            self._cancel_timer()
        if reason := game.read_failure(envelope.content):
            self.link.receive(Failure(game=self._game, day=day, reason=reason))
        else:
            self._answer(day)

    def _answer(self, day: int) -> None:
        self.link.receive(replace(self._orders, game=self._game, day=day))

    def _answer_today(self) -> None:
        self._unanswered.clear()
        self._answer(self._day)

    def _await_join(self) -> None:
        patience = min(self.link.deadline / 2, REJOIN_TIME if self._joins else JOIN_TIME)
        self._after_silence(patience, self._go_on)

    def _go_on(self, *, joined: bool = False) -> None:
        self._cancel_timer()
        held, self._held, self._joins = self._held or (), None, joined
        self._unanswered.clear()
        for message in held:
            self._send(message)

    def _send(self, message: ServerMessage) -> None:
        match message:
            case Goodbye() if message.error:
                self._connection.dismiss(message.text)
            case Goodbye():
                self._connection.tell(admin.alert(admin.GOODBYE, message.text))
                self._connection.tell(admin.request(admin.Request.QUIT))
                self._connection.close()
            case _ if self._held is not None:
                self._held.append(message)
            case GameStart():
                self._game, self._seat, self._day = message.game, message.info.seat, -1
                self._orders = NO_CHANGE
                self._unanswered.clear()
                if (pricing := message.info.pricing) != "gsp":
                    text = f"Pricing in this game is {pricing}, which this protocol cannot say."
                    self._connection.tell(admin.alert("Not a second-price auction", text))
                self._write(game.write_start(message.game, message.info, now()))
            case DailyReport() if message.game == self._game and message.day > self._day:
                self._day = message.day
                self._unanswered.append(message.day)
                self.budget.earn(message)
                status = game.write_status(message.day, last=False)
                self._write([*game.write_report(message, self._seat), status])
            case GameEnd() if message.game == self._game:
                reports = game.write_report(message.report, self._seat) if message.report else []
                day = message.report.day if message.report else self._day + 1
                self._write([*reports, game.write_status(day, last=True)])
                self._held, self._owes_join = deque(), True
                self._await_join()
            case Welcome() if message.text:
                self._connection.tell(admin.alert("Welcome", message.text))
            case Notice():
                self._connection.tell(admin.alert(message.kind.title(), message.text))

    def _write(self, contents: list[Node]) -> None:
        address = game.address_of(self._seat)
        self._connection.write(
            *(
                Envelope(PUBLISHER if node.name == "PublisherInfo" else COORDINATOR, address, node)
                for node in contents
            )
        )

    def _after_silence(self, seconds: float, action: Callable[[], None]) -> None:
        """Silence is measured as deadlines are, without the delays that are the host's own."""
        link, loop = self.link, asyncio.get_running_loop()
        step = seconds / SILENCE_STEPS

        def wait(left: float) -> None:
            self._timer = loop.call_later(min(max(left, LAG), step), check, left, link.now())

        def check(left: float, since: float) -> None:
            left -= min(link.now() - since, step + LAG)  # Any more was a stall of the server.
            if left > 0:
                wait(left)
            else:
                action()

        self._cancel_timer()
        wait(seconds)

    def _cancel_timer(self) -> None:
        if self._timer:
            self._timer.cancel()


def now() -> int:
    """Milliseconds since 1970."""
    return time.time_ns() // 1_000_000
