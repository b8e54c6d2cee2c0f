"""One entrant at the server: its link, its own connection to the broker, and its rate limit."""

import asyncio
import time
from typing import Final

from adarena_protocol.address import Address
from adarena_protocol.frames import Malformed
from adarena_protocol.messages import AgentMessage, Bye, Hello, Notice
from adarena_protocol.topics import to_agent
from adarena_server.hosting.broker import stay_connected
from adarena_server.hosting.telemetry import Metrics, detail, warn
from adarena_server.link import Link, LinkSeat, Send
from adarena_server.mqtt import MqttGateway

# The rate limit, in credits. A frame costs one, and so does each KiB and each message in it.
BURST: Final = 5000  # Enough to catch up on a full set of games after a restart.
PER_SECOND: Final = 200
PER_REPORT: Final = 12  # Pays for any one answer, so that a fast agent is never held back.
PER_RESEND: Final = 0.25  # For each message that a hello makes the server repeat.
CUT_OFF: Final = 10.0  # Seconds for which an entrant that has run out is not heard.


class MeteredLink(Link):
    """A link that keeps count of what its agent costs the server."""

    def __init__(self, name: str, deadline: float) -> None:
        super().__init__(name, deadline)
        self.overdrawn = asyncio.Event()
        self.stranded = False
        self._credit: float = BURST
        self._counted = asyncio.get_running_loop().time()

    def spend(self, credits: float) -> bool:
        """Whether the agent could pay."""
        now = asyncio.get_running_loop().time()
        self._credit = min(self._credit + (now - self._counted) * PER_SECOND, BURST)
        self._credit, self._counted = max(self._credit - credits, 0), now
        if not self._credit:
            self.overdrawn.set()
        return not self.overdrawn.is_set()

    def strand(self, stranded: bool) -> None:
        """After an outage of the host's, the agent's clock waits for its first word."""
        self.stranded = stranded
        (self.clock.hold if stranded else self.clock.release)("return")

    def ask(self, seat: LinkSeat) -> None:
        self._credit += PER_REPORT
        super().ask(seat)

    def receive(self, message: AgentMessage | Malformed, via: Send | None = None) -> None:
        cost = 1.0
        if isinstance(message, Hello):
            known = dict(message.games)
            lacking = (len(s.messages) - known.get(s.game, 0) for s in self.seats.values())
            cost += PER_RESEND * (len(known) + sum(max(count, 0) for count in lacking))
        if self.spend(cost):
            if self.stranded and not isinstance(message, Bye):
                self.strand(False)
            super().receive(message, via)


class Guest:
    """An entrant who may log in.

    Attributes:
        patience: Seconds for which games are still put off while it is not connected.
        arrived: When it last came online, by `time.monotonic`.
        pace: The seconds that it has lately taken for a day.
        slow: It takes far longer than most entrants do.
    """

    def __init__(self, name: str, deadline: float, login: Address, metrics: Metrics) -> None:
        self.name = name
        self.link = link = MeteredLink(name, deadline)
        self.patience = self.pace = self.arrived = 0.0
        self.slow = False
        self._metrics = metrics
        self._was_online = False
        gateway = MqttGateway(
            login, {name: link}, admit=lambda _, frame: link.spend(1 + len(frame) / 1024)
        )
        self.connection = gateway.connection
        link.listeners.append(self._note_presence)

    @property
    def awaited(self) -> bool:
        return not self.link.online and self.patience > 0

    async def run(self) -> None:
        """Until cancelled. The server stops listening to a flood, so it need not even read it."""
        link = self.link
        while True:
            async with asyncio.TaskGroup() as tasks:
                listening = tasks.create_task(stay_connected(self.connection))
                await link.overdrawn.wait()
                text = f"Too many messages: the server does not listen for {CUT_OFF:g} s"
                self.connection.send(to_agent(self.name), Notice(kind="refused", text=text))
                listening.cancel()
            self._metrics.cut_offs.inc()
            warn("cut_off", f"{self.name} broke the rate limit", entrant=self.name)
            Link.receive(link, Bye())
            await asyncio.sleep(CUT_OFF)
            link.overdrawn.clear()

    def wait(self, seconds: float) -> None:
        """Count this time against its patience, if the server has been waiting for it."""
        if self.connection.up and (self.link.stranded or not self.link.online):
            self.patience = max(self.patience - seconds, 0)
        if not self.patience:
            self.link.strand(False)

    def measure_pace(self) -> None:
        """The mean over its present games, counting the time that it is taking just now."""
        link = self.link
        now, seats = link.clock.now(), link.seats.values()
        times = [seconds for seat in seats for seconds in seat.response_times]
        times += [now - seat.asked for seat in seats if seat.heard < seat.day][:1]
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
