"""Play an agent on a server."""

import asyncio
import contextlib
import logging
from functools import partial
from typing import Final

from adarena.agent import Agent
from adarena.loading import Bidder, load_agent
from adarena.mqtt import Connection
from adarena.session import Session
from adarena_protocol.address import Address
from adarena_protocol.frames import unpack_from_server
from adarena_protocol.messages import Bye, Hello
from adarena_protocol.topics import to_agent, to_server

log = logging.getLogger("adarena")

HELLO_EVERY: Final = 1.0  # Seconds, or a fifth of the deadline if that is less.
SILENCE: Final = 5  # Hellos without a word from the server before the user is told.


async def connect(agent: str | type[Agent] | Bidder, url: str, *, spawned: bool = False) -> None:
    """Play every game that the server offers, reconnecting as needed, until it says goodbye.

    Args:
        spawned: The server started this process, and may change the agent's settings.

    Raises:
        UserError: The agent does not load, or the server refuses it.
    """
    bidder, address = load_agent(agent), Address.parse(url)
    if address.scheme == "tact":
        from adarena.classic import connect_classic

        await connect_classic(bidder, address)
    else:
        await _connect_mqtt(bidder, address, spawned)


class _Greeter:
    """Decides when to say hello: soon if a message may be lost, and seldom to a busy server."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._games: set[tuple[int, int]] = set()
        self._skipped = 0
        self.unanswered = 0
        self.urgent = True

    def hello(self) -> Hello | None:
        hello = self._session.hello()
        stalled = not self._games.isdisjoint(hello.games)
        self._games = set(hello.games)
        self._skipped += 1
        if not (self.urgent or self.unanswered or stalled or self._skipped > 1):
            return None
        self.urgent, self._skipped = False, 0
        self.unanswered += 1
        return hello

    @property
    def pause(self) -> float:
        if not self._session.welcome:
            return HELLO_EVERY
        usual = min(HELLO_EVERY, max(self._session.welcome.deadline / 5, 0.05))
        return min(usual * 2.0 ** min(max(self.unanswered - 2, 0), 10), 3 * HELLO_EVERY)


async def _connect_mqtt(bidder: Bidder, address: Address, spawned: bool) -> None:
    topic = to_server(address.name)
    wake = asyncio.Event()

    def on_frame(_: str, frame: bytes) -> None:
        greeter.unanswered = 0
        try:
            session.receive(unpack_from_server(frame))
        except ValueError as error:
            log.error("Cannot read the server (%s). Does it run another version?", error)
        if session.goodbye:
            wake.set()

    def on_state(_: bool) -> None:
        greeter.unanswered, greeter.urgent = 0, True
        wake.set()

    with Session(bidder, lambda answer: send(answer), obey_params=spawned) as session:
        greeter, will = _Greeter(session), (topic, Bye(session=session.id))
        connection = Connection(address, [to_agent(address.name)], on_frame, on_state, will=will)
        send = partial(connection.send, topic)
        running = asyncio.create_task(connection.run())
        running.add_done_callback(lambda _: wake.set())
        try:
            while not (session.goodbye or running.done()):
                if connection.up and (hello := greeter.hello()):
                    send(hello)
                    if greeter.unanswered == SILENCE:
                        log.warning("The broker answers, but the game server does not; waiting")
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(greeter.pause):
                        await wake.wait()
                wake.clear()
        finally:
            running.cancel()
            await asyncio.wait([running])
        if not session.goodbye:
            running.result()
        await session.conclude()
