"""Carries links over one MQTT connection."""

import asyncio
import ssl
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Final

from adarena.mqtt import LONGEST_PAUSE, Connection
from adarena_protocol.address import Address
from adarena_protocol.frames import unpack_from_agent
from adarena_protocol.topics import to_agent, to_server
from adarena_server.link import Link

GRACE: Final = 2 * LONGEST_PAUSE + 1  # Seconds for agents to return after the broker has.
LINGER_PER_GAME: Final = 50e-6
FEW_GAMES: Final = 8


def linger(links: Iterable[Link], ready: int) -> float:
    """Games that drift apart need frames of their own; a short wait gathers them again."""
    games = [len(link.seats) for link in links]
    in_step = ready >= sum(games)
    return 0.0 if in_step or max(games) <= FEW_GAMES else max(games) * LINGER_PER_GAME


class MqttGateway:
    """Run its `connection`. The links' clocks stop while that is down.

    Args:
        address: The server's own login.
        links: By the name in their topics.
        admit: Sees each frame before it is decoded, and returns False to drop it.
    """

    def __init__(
        self,
        address: Address,
        links: Mapping[str, Link],
        *,
        admit: Callable[[Link, bytes], bool] = lambda link, frame: True,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        self._links = {to_server(name): link for name, link in links.items()}
        self._admit = admit
        self.connection = Connection(
            address,
            self._links,
            self._on_frame,
            self._on_state,
            tls=tls,
            linger=partial(linger, links.values()),
        )
        self._ways = {
            link: partial(self.connection.send, to_agent(name)) for name, link in links.items()
        }
        self._away: set[Link] = set()
        self._grace: asyncio.TimerHandle | None = None

    def _on_frame(self, topic: str, frame: bytes) -> None:
        link = self._links.get(topic)
        if link and self._admit(link, frame):
            if link in self._away:
                self._release(link)
            for message in unpack_from_agent(frame):
                link.receive(message, self._ways[link])

    def _on_state(self, up: bool) -> None:
        if self._grace:
            self._grace.cancel()
        if up:
            self._grace = asyncio.get_running_loop().call_later(GRACE, self._end_grace)
            return
        for link in [link for link, way in self._ways.items() if link.send is way]:
            link.clock.hold("outage")
            link.online = False  # Its next hello then restarts its time, and gets what was lost.
            self._away.add(link)

    def _end_grace(self) -> None:
        for link in list(self._away):
            self._release(link)

    def _release(self, link: Link) -> None:
        self._away.remove(link)
        link.clock.release("outage")
