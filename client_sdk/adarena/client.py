"""Play an agent on a server."""

import asyncio
import contextlib
import logging
import signal
import threading
import time
from concurrent.futures import Future
from functools import partial
from typing import Final

from adarena.agent import Agent
from adarena.loading import Bidder, load_agent
from adarena.mqtt import Connection
from adarena.platforms import interrupt_main_thread
from adarena.session import Session
from adarena.session_runner import SessionRunner
from adarena.threads import one_thread
from adarena_protocol.address import Address
from adarena_protocol.frames import unpack_from_server
from adarena_protocol.messages import Bye, Goodbye, Hello
from adarena_protocol.topics import check_name, to_agent, to_server

log = logging.getLogger("adarena")

HELLO_EVERY: Final = 1.0  # Seconds, or a fifth of the deadline if that is less.
HELLO_WHEN_IDLE: Final = 3.0  # Seconds between hellos while no game is held up.
EXIT_TIME: Final = 1.0  # Seconds for the agent to return from its last call.
HELLOS_BEFORE_WARNING: Final = 5  # Hellos without a word from the server before the user is told.


def play(agent: str | type[Agent] | Bidder, url: str, *, spawned: bool = False) -> None:
    """Play every game that the server offers, reconnecting as needed, until it says goodbye.

    The agent runs on the calling thread, like any plain program, and the network on another.

    Args:
        spawned: The server started this process, and may change the agent's settings.

    Raises:
        UserError: The agent does not load, or the server refuses it.
    """
    session, address = Session(load_agent(agent), obey_params=spawned), Address.parse(url)
    loop, returned = asyncio.SelectorEventLoop(), threading.Event()
    runner = SessionRunner(session, loop)
    on_main = threading.current_thread() is threading.main_thread()
    talking = loop.create_task(_talk(runner, address))

    def run_network() -> None:
        loop.run_until_complete(asyncio.wait([talking]))
        runner.close()
        if (
            not returned.wait(EXIT_TIME) and on_main
        ):  # The agent is stuck, with nothing left to play.
            interrupt_main_thread(signal.SIGINT)

    network = threading.Thread(target=run_network, name="network", daemon=True)
    network.start()
    try:
        with one_thread():
            runner.work()
    except KeyboardInterrupt:
        if not talking.done():
            raise
    finally:
        returned.set()
        loop.call_soon_threadsafe(talking.cancel)
        network.join()
        loop.close()
    talking.result()


async def connect(agent: str | type[Agent] | Bidder, url: str, *, spawned: bool = False) -> None:
    """As `play`, inside an event loop. The agent runs on a thread of its own."""
    address, loop = Address.parse(url), asyncio.get_running_loop()
    loaded: Future[SessionRunner] = Future()

    def work() -> None:
        try:  # Here, since what it opens as it loads, such as SQLite, may belong to one thread.
            runner = SessionRunner(Session(load_agent(agent), obey_params=spawned), loop)
        except BaseException as error:
            return loaded.set_exception(error)
        loaded.set_result(runner)
        try:
            with one_thread():
                runner.work()
        except BaseException as error:  # Or the agent would stay connected, and never answer.
            farewell = Goodbye(text=f"the agent stopped on {error!r}", error=True)
            loop.call_soon_threadsafe(runner.receive, [farewell])
            raise

    threading.Thread(target=work, name="bids", daemon=True).start()
    runner = loaded.result()
    try:
        await _talk(runner, address)
    finally:
        runner.close()


async def _talk(runner: SessionRunner, address: Address) -> None:
    if address.scheme == "tact":
        from adarena.classic import talk_classic

        await talk_classic(runner, address)
    else:
        await _talk_mqtt(runner, address)
    await runner.conclude()


class _Greeter:
    """Decides when to say hello: soon if a message may be lost, and seldom to a busy server."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._games: set[tuple[int, int]] = set()
        self._next = 0.0
        self.unanswered = 0
        self.urgent = True

    def hello(self) -> Hello | None:
        hello = self._session.hello()
        stalled = not self._games.isdisjoint(hello.games)
        self._games = set(hello.games)
        now = time.monotonic()
        if not (self.urgent or self.unanswered or stalled or now >= self._next):
            return None
        # A second hello soon after the first tells the server that this client repeats them.
        self.urgent, self._next = False, now if self.urgent else now + HELLO_WHEN_IDLE
        self.unanswered += 1
        return hello

    @property
    def pause(self) -> float:
        if not self._session.welcome:
            return HELLO_EVERY
        usual = min(HELLO_EVERY, max(self._session.welcome.deadline / 5, 0.05))
        return min(usual * 2.0 ** min(max(self.unanswered - 2, 0), 10), 3 * HELLO_EVERY)


async def _talk_mqtt(runner: SessionRunner, address: Address) -> None:
    """Until the server says goodbye."""
    session, topic = runner.session, to_server(check_name(address.name))
    greeter, wake = _Greeter(session), asyncio.Event()

    def on_frame(_: str, frame: bytes) -> None:
        greeter.unanswered = 0
        try:
            runner.receive(unpack_from_server(frame))
        except ValueError as error:
            log.error("Cannot read the server (%s). Does it run another version?", error)
        if session.goodbye:
            wake.set()

    def on_state(_: bool) -> None:
        greeter.unanswered, greeter.urgent = 0, True
        wake.set()

    will = topic, Bye(session=session.id)
    connection = Connection(address, [to_agent(address.name)], on_frame, on_state, will=will)
    runner.send = partial(connection.send, topic)
    running = asyncio.create_task(connection.run())
    running.add_done_callback(lambda _: wake.set())
    try:
        while not (session.goodbye or running.done()):
            if connection.up and (hello := greeter.hello()):
                runner.send(hello)
                if greeter.unanswered == HELLOS_BEFORE_WARNING:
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
