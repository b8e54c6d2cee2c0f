"""Play an agent on a server."""

import asyncio
import contextlib
import logging
import time
from functools import partial
from typing import Final

from adarena.agent import Agent
from adarena.loading import Bidder, load_agent
from adarena.mqtt import Connection
from adarena.session import Session
from adarena_protocol.address import Address
from adarena_protocol.frames import unpack_from_server
from adarena_protocol.messages import Bye
from adarena_protocol.topics import to_agent, to_server

log = logging.getLogger("adarena")

HELLO_EVERY: Final = 1.0  # Seconds, or a fifth of the deadline if that is less.
SILENCE: Final = 5.0  # Seconds without a word from the server before the user is told.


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


async def _connect_mqtt(bidder: Bidder, address: Address, spawned: bool) -> None:
    topic = to_server(address.name)
    wake = asyncio.Event()
    heard: float | None = None

    def on_frame(_: str, frame: bytes) -> None:
        nonlocal heard
        heard = time.monotonic()
        try:
            session.receive(unpack_from_server(frame))
        except ValueError:
            log.error("Cannot read the server's message. Does it run another version of AdArena?")
        if session.goodbye:
            wake.set()

    def on_state(up: bool) -> None:
        nonlocal heard
        heard = time.monotonic() if up else None
        wake.set()

    with Session(bidder, lambda answer: send(answer), obey_params=spawned) as session:
        will = topic, Bye(session=session.id)
        connection = Connection(address, [to_agent(address.name)], on_frame, on_state, will=will)
        send = partial(connection.send, topic)
        running = asyncio.create_task(connection.run())
        running.add_done_callback(lambda _: wake.set())
        try:
            while not (session.goodbye or running.done()):
                send(session.hello())
                if heard and time.monotonic() - heard > SILENCE:
                    log.warning("The broker answers, but the game server does not; waiting for it")
                    heard = None
                deadline = session.welcome.deadline if session.welcome else float("inf")
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(min(HELLO_EVERY, max(deadline / 5, 0.05))):
                        await wake.wait()
                wake.clear()
        finally:
            running.cancel()
            await asyncio.wait([running])
        if not session.goodbye:
            running.result()
        await session.conclude()
