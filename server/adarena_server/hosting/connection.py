"""One entrant at the server: its link, its own connection to the broker, and its rate limit."""

import asyncio
import contextlib
import itertools
import secrets
import time
from collections.abc import Callable
from typing import Final

from adarena_protocol.address import Address
from adarena_protocol.frames import Malformed
from adarena_protocol.messages import AgentMessage, Bye, Hello, Notice
from adarena_protocol.topics import to_agent, to_server
from adarena_server.hosting.telemetry import Metrics, detail, warn
from adarena_server.referee.link import Link, LinkSeat, Send
from adarena_server.referee.link_states import Paused, Resumed
from adarena_server.transport.mqtt_gateway import MqttGateway

# The rate limit, in credits. A frame costs one, and so does each KiB and each message in it.
BURST: Final = 5000  # Enough to catch up on a full set of games after a restart.
PER_SECOND: Final = 200
PER_REPORT: Final = 12  # Pays for any one answer, so that a fast agent is never held back.
PER_RESEND: Final = 0.25  # For each message that a hello makes the server repeat.
CUT_OFF: Final = 10.0  # Seconds for which an entrant that has run out is not heard.

# How often `_excuse_backlog` checks an entrant that keeps a game waiting.
BACKLOG_PROBES_PER_DEADLINE: Final = 8
LONGEST_PAUSE: Final = 8.0  # Seconds before a marker that may be lost is sent again.


class MeteredLink(Link):
    """A link that keeps count of what its agent costs the server."""

    def __init__(
        self, name: str, deadline: float, allowance: float, greeting: Callable[[], str]
    ) -> None:
        super().__init__(name, deadline, allowance=allowance, greeting=greeting)
        self.overdrawn = asyncio.Event()
        self.busy = asyncio.Event()  # Set by each report.
        self.stranded = False
        self.spoke = 0.0  # When it last did, by `time.monotonic`.
        self._credit: float = BURST
        self._counted = time.monotonic()

    def spend(self, credits: float) -> bool:
        """Whether the agent could pay."""
        now = time.monotonic()
        saved = min(self._credit + (now - self._counted) * PER_SECOND, BURST)
        self._credit, self._counted = saved - credits, now
        if self._credit <= 0:
            self._credit = 0
            self.overdrawn.set()
        return not self.overdrawn.is_set()

    def strand(self, stranded: bool) -> None:
        """After an outage of the host's, the agent's clock waits for its first word."""
        self.stranded = stranded
        self.handle(Paused("return") if stranded else Resumed("return"))

    def _ask(self, seat: LinkSeat) -> None:
        self._credit += PER_REPORT
        self.busy.set()
        super()._ask(seat)

    def receive(self, message: AgentMessage | Malformed, via: Send | None = None) -> None:
        cost = 1.0
        if type(message) is Hello:
            known = dict(message.games)
            lacking = (len(s.messages) - known.get(s.game, 0) for s in self.seats.values())
            cost += PER_RESEND * (len(known) + sum(max(count, 0) for count in lacking))
        if self.spend(cost):
            if type(message) is not Bye:
                self.spoke = self._counted
                if self.stranded:
                    self.strand(False)
            super().receive(message, via)


class EntrantConnection:
    """An entrant who may log in.

    Attributes:
        patience: Seconds for which games are still put off while it is not connected.
        arrived: When it last came online, by `time.monotonic`.
        pace: The seconds that it has lately taken for a day.
        slow: It takes far longer than most entrants do.
    """

    def __init__(self, link: MeteredLink, login: Address, metrics: Metrics) -> None:
        self.name, self.link = link.name, link
        self.patience = self.pace = self.arrived = 0.0
        self.slow = False
        self._metrics = metrics
        self._was_online = False
        self._stamp = secrets.token_hex(8)  # In every marker. The entrant can never see one.
        self._markers = itertools.count()
        self._latest, self._returned = b"", asyncio.Event()
        self.mqtt = MqttGateway(login, link, self._admit).connection
        link.subscribe(self._note_presence)

    @property
    def awaited(self) -> bool:
        return not self.link.online and self.patience > 0

    async def run(self) -> None:
        """Until cancelled. The server stops listening to a flood, so it need not even read it."""
        link = self.link
        while True:
            async with asyncio.TaskGroup() as tasks:
                listening = tasks.create_task(self.mqtt.run(insist=True))
                watching = tasks.create_task(self._excuse_backlog())
                await link.overdrawn.wait()
                text = f"Too many messages: the server does not listen for {CUT_OFF:g} s"
                self.mqtt.send(to_agent(self.name), Notice(kind="refused", text=text))
                listening.cancel()
                watching.cancel()
            self._metrics.cut_offs.inc()
            warn("cut_off", f"{self.name} broke the rate limit", entrant=self.name)
            Link.receive(link, Bye())
            await asyncio.sleep(CUT_OFF)
            link.overdrawn.clear()

    def _admit(self, frame: bytes) -> bool:
        if self._stamp.encode() in frame:
            if self._latest in frame:  # A repeat of an earlier one vouches for nothing since.
                self._returned.set()
            return False
        return self.link.spend(1 + len(frame) / 1024)

    async def _excuse_backlog(self) -> None:
        """Make sure that an answer which is long in coming is not stuck on the host's side.

        The server sends itself a marker through the entrant's own queues, and stops the clock
        until it is back. That covers a frozen broker as well as a server that cannot keep up.
        """
        link, step = self.link, self.link.deadline / BACKLOG_PROBES_PER_DEADLINE
        while True:
            await link.busy.wait()
            await asyncio.sleep(step)
            if not link.seats:
                link.busy.clear()
            elif link.waited() > step:
                link.handle(Paused("backlog"))
                try:
                    if await self._send_marker() > step:
                        await asyncio.sleep(2 * step)  # What it may have lost before the check.
                finally:
                    link.handle(Resumed("backlog"))

    async def _send_marker(self) -> float:
        """The seconds that it takes to come back."""
        start, pause = time.monotonic(), 1.0
        marker = Bye(session=f"{self._stamp}-{next(self._markers)}.")
        self._latest = marker.session.encode()
        self._returned.clear()
        while not self._returned.is_set():
            self.mqtt.send(to_server(self.name), marker)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    await self._returned.wait()
            pause = min(2 * pause, LONGEST_PAUSE)
        return time.monotonic() - start

    def wait(self, seconds: float) -> None:
        """Count this time against its patience, if the server has been waiting for it."""
        if self.mqtt.up and (self.link.stranded or not self.link.online):
            self.patience = max(self.patience - seconds, 0)
        if not self.patience:
            self.link.strand(False)

    def measure_pace(self) -> None:
        """The mean over its present games, counting the time that it is taking just now."""
        link = self.link
        if not link.seats:
            return
        times = [seconds for seat in link.seats.values() for seconds in seat.response_times]
        times += filter(None, [link.waited()])
        if link.overdue:
            self.pace = link.deadline
        elif times:
            self.pace = sum(times) / len(times)

    def _note_presence(self) -> None:
        if self.link.online != self._was_online:
            self._was_online = self.link.online
            if self.link.online:
                self.arrived = time.monotonic()
            detail("online" if self.link.online else "offline", entrant=self.name)
