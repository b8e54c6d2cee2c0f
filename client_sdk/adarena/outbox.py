"""Gathers messages into frames, since an MQTT message costs far more than the report in it."""

import asyncio
from collections.abc import Callable
from typing import Final

from adarena_protocol.frames import pack
from adarena_protocol.messages import Message

FULL: Final = 64  # Messages. This many do not wait for more to share their frame.


class Outbox:
    """What is sent to a topic in one turn of the event loop leaves together.

    Args:
        publish: Called with each topic and frame.
        linger: Given how many messages are ready, the seconds to wait for more.
    """

    def __init__(
        self, publish: Callable[[str, bytes], None], linger: Callable[[int], float] = lambda _: 0.0
    ) -> None:
        self._publish = publish
        self._linger = linger
        self._waiting: dict[str, list[Message]] = {}
        self._due: asyncio.Handle | None = None

    def send(self, topic: str, message: Message) -> None:
        messages = self._waiting.setdefault(topic, [])
        messages.append(message)
        if len(messages) == FULL:
            # Not at once: games that a batch bidder plays together must arrive together.
            asyncio.get_running_loop().call_soon(self._release, topic)
        if not self._due:
            self._due = asyncio.get_running_loop().call_soon(self._wait_for_more)

    def flush(self) -> None:
        if self._due:
            self._due.cancel()
            self._due = None
        while self._waiting:
            self._release(next(iter(self._waiting)))

    def _wait_for_more(self) -> None:
        if seconds := self._linger(sum(map(len, self._waiting.values()))):
            self._due = asyncio.get_running_loop().call_later(seconds, self.flush)
        else:
            self.flush()

    def _release(self, topic: str) -> None:
        if messages := self._waiting.pop(topic, None):
            for frame in pack(messages):
                self._publish(topic, frame)
