"""Play an agent on an original TAC/AA server, or on any other that speaks its protocol."""

import asyncio
import contextlib
import itertools
import logging
from collections.abc import Callable
from socket import SO_KEEPALIVE, SOL_SOCKET
from typing import Final

from msgspec.structs import replace

from adarena.reconnect import LoginRefused, keep_connected
from adarena.session_runner import SessionRunner
from adarena_protocol.address import Address
from adarena_protocol.classic import admin, game
from adarena_protocol.classic.admin import ADMIN, Envelope, Request
from adarena_protocol.classic.codec import GREETING, ClassicError, Decoder, Encoder, Node
from adarena_protocol.errors import UserError
from adarena_protocol.messages import (
    AgentMessage,
    Bundle,
    DailyReport,
    Failure,
    GameEnd,
    GameInfo,
    GameStart,
    Goodbye,
)

log = logging.getLogger("adarena")

LOGIN_TIME: Final = 20.0  # Seconds.


async def talk_classic(runner: SessionRunner, address: Address) -> None:
    """Join one game after another, reconnecting as needed, until the server says goodbye.

    An original server never does, so cancel the call to stop.

    Raises:
        UserError: The server refuses the login, or does not speak the protocol.
    """
    advertiser = _Advertiser(runner, address)
    runner.send = advertiser.answer
    try:
        await keep_connected(advertiser.converse, address.place)
    except ClassicError as error:
        raise UserError(f"{address.place} is not speaking TAC/AA: {error}") from None


class _Advertiser:
    """Translates between TACT and a session. A game outlives the connection that began it."""

    def __init__(self, runner: SessionRunner, address: Address) -> None:
        self._logged_in = False
        self._runner = runner
        self._address = address
        self._write: Callable[[Envelope], None] = lambda _: None
        self._nodes: dict[str, Node] = {}  # The parts of a start or of a day, as they arrive.
        self._numbers = itertools.count()
        self._game = 0  # The session's number for the game.
        self._playing: tuple[int, GameInfo] | None = None  # The server's number, and its facts.
        self._next_day = 0  # The first that the session has not seen.
        self._asked = self._answered = -1  # The latest days on this connection.
        self._seating = game.Seating(1)
        self._me = self._publisher = ""

    async def converse(self, logged_in: Callable[[], None]) -> None:
        """One connection, which ends with a goodbye or an `OSError`."""
        self._logged_in, self._nodes, self._asked = False, {}, -1
        address, encoder, decoder = self._address, Encoder(), Decoder()
        async with asyncio.timeout(LOGIN_TIME) as login:
            reader, writer = await asyncio.open_connection(address.host, address.port)
            with contextlib.closing(writer):
                # TACT is silent between games, so only the system can tell that the line is dead.
                writer.get_extra_info("socket").setsockopt(SOL_SOCKET, SO_KEEPALIVE, 1)
                writer.write(GREETING)
                self._write = lambda envelope: writer.write(encoder.encode(envelope.seal()))
                credentials = {"name": address.name, "password": address.password}
                self._request(
                    Request.LOG_IN, credentials | {"client.version": admin.CLIENT_VERSION}
                )
                while not self._runner.session.goodbye:
                    await writer.drain()
                    if not (data := await reader.read(1 << 16)):
                        raise ConnectionError("the server closed it")
                    for node in decoder.feed(data):
                        self._handle(Envelope.open(node))
                    if self._logged_in:
                        login.reschedule(None)
                        logged_in()

    def answer(self, answer: AgentMessage) -> None:
        """Bundles are known only by their order, so each status gets exactly one."""
        if not isinstance(answer, Bundle | Failure):
            return
        if answer.game == self._game and self._answered < answer.day <= self._asked:
            self._answered = answer.day
            self._write(Envelope(self._me, self._publisher, game.write_bundle(answer)))

    def _request(self, kind: Request, params: dict[str, str] | None = None) -> None:
        self._write(Envelope(self._address.name, ADMIN, admin.request(kind, params)))

    def _handle(self, envelope: Envelope) -> None:
        content = envelope.content
        if content.name == "adminContent":
            self._hear_admin(content)
        elif content.name == "alert":
            self._hear_alert(content.get("title", str, ""), content.get("message", str, ""))
        elif admin.is_ping(content):
            self._write(Envelope(envelope.receiver, envelope.sender, admin.PONG))
        elif content.name in game.START:
            self._nodes[content.name] = content
            if all(name in self._nodes for name in game.START):
                self._start()
        elif content.name in game.DAY and self._playing:
            self._nodes[content.name] = content
            if content.name == game.STATUS:
                self._close_day(self._playing[1])

    def _hear_admin(self, content: Node) -> None:
        kind, reason = content.get("type", int), content.get("reason", str, "no reason given")
        if "error" in content.attrs and kind == Request.LOG_IN:
            raise LoginRefused(f"{self._address.place} refused {self._address.name}: {reason}")
        if "error" in content.attrs:
            log.warning("The server starts no game (%s); waiting for one that it schedules", reason)
        elif kind == Request.LOG_IN:
            self._logged_in = True
            log.info("Logged in to %s as %s", self._address.place, self._address.name)
            self._request(Request.JOIN)

    def _hear_alert(self, title: str, text: str) -> None:
        if title == admin.DISPLACED:
            raise UserError(f"{self._address.place} says: {text}")
        if title == admin.GOODBYE:
            self._runner.receive([Goodbye(text=text)])
        else:
            log.warning("%s: %s", title, text)

    def _start(self) -> None:
        nodes, self._nodes = self._nodes, {}
        info, seating = game.read_start(nodes)
        self._me = nodes["AdvertiserInfo"].get("advertiserId", str)
        self._publisher = nodes["AdvertiserInfo"].get("publisherId", str)
        self._asked = self._answered = -1
        playing = nodes["startInfo"].get("id", int), info
        if playing != self._playing:
            self._end(None)
            self._playing, self._seating = playing, seating
            self._game, self._next_day = next(self._numbers), 0
            self._runner.receive([GameStart(game=self._game, info=info)])

    def _close_day(self, info: GameInfo) -> None:
        nodes, self._nodes = self._nodes, {}
        day = nodes[game.STATUS].get("date", int)
        if not 0 <= day <= info.days:
            raise ClassicError(f"day {day} in a game of {info.days} days")
        if nodes[game.STATUS].get("isSimulationEnded", int, 0):
            called_off = "BankStatus" not in nodes
            self._end(None if called_off else game.read_report(nodes, self._game, self._seating))
            self._request(Request.JOIN)
            return
        self._asked, report = day, game.read_report(nodes, self._game, self._seating)
        if day < self._next_day - 1:  # A replay after a lost connection.
            self.answer(Bundle(game=self._game, day=day))
            return
        # An original server does not repeat the days that were missed: they arrive empty.
        blank = {name: node for name, node in nodes.items() if not name.endswith("Report")}
        for missed in range(self._next_day, day):
            empty = game.read_report(blank, self._game, self._seating)
            self._runner.receive([replace(empty, day=missed)])
        self._runner.receive([report])
        self._next_day = day + 1

    def _end(self, report: DailyReport | None) -> None:
        if self._playing:
            self._runner.receive([GameEnd(game=self._game, report=report)])
        self._playing, self._asked = None, -1
