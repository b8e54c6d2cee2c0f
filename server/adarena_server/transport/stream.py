"""Carries a link over a socket to a process that this referee started, and does not trust."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator, Callable
from functools import partial
from typing import Final

from adarena.outbox import Outbox
from adarena.stream import FrameSplitter, with_length
from adarena_protocol.frames import MAX_FRAME, unpack_from_agent
from adarena_protocol.messages import MAX_TEXT, DailyReport, GameEnd, Hello, ServerMessage
from adarena_server.referee.link import Link
from adarena_server.transport.pacing import linger

# The agent owes one message for each report and each game's end. It may send twice as many.
SPARE_MESSAGES: Final = 2
LONGEST_MESSAGE: Final = 4 * MAX_TEXT + 100  # Bytes: a failure whose reason is all emoji.
MOST_UNREAD: Final = 64 * 2**20  # Bytes that may wait for the agent to read them.


class _Stream(asyncio.Protocol):
    """An agent may send only so much for each message that it gets, so it cannot flood."""

    def __init__(self, link: Link, expel: Callable[[str], None]) -> None:
        self._link, self._expel = link, expel
        self._splitter = FrameSplitter()
        self._outbox = Outbox(self._write, partial(linger, [link]))
        self._messages_left = SPARE_MESSAGES
        self._bytes_left = LONGEST_MESSAGE
        self._greeted = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.Transport)
        self._transport = transport

    def data_received(self, data: bytes) -> None:
        self._bytes_left -= len(data)
        if self._bytes_left < 0 or self._splitter.waiting > MAX_FRAME:
            return self._cut_off("it sent far more than its answers")
        for frame in self._splitter.feed(data):
            messages = unpack_from_agent(frame)
            self._messages_left -= len(messages) or 1
            if self._messages_left < 0:
                return self._cut_off("it sent far more than its answers")
            for message in messages:
                if type(message) is Hello:
                    if self._greeted:  # A new session would get its games again, and more time.
                        return self._cut_off("it said hello twice")
                    self._greeted = True
                self._link.receive(message, self._send)
        return None

    def close(self) -> None:
        self._outbox.flush()
        self._transport.abort()

    def _send(self, message: ServerMessage) -> None:
        if type(message) in (DailyReport, GameEnd):
            self._messages_left += SPARE_MESSAGES
            self._bytes_left += LONGEST_MESSAGE
        self._outbox.send("", message)

    def _write(self, _: str, frame: bytes) -> None:
        if not self._transport.is_closing():
            self._transport.write(with_length(frame))
            if self._transport.get_write_buffer_size() > MOST_UNREAD:
                self._cut_off("it stopped reading its reports")

    def _cut_off(self, reason: str) -> None:
        self._transport.abort()
        self._expel(reason)


@contextlib.asynccontextmanager
async def carry(
    link: Link, stream: socket.socket, expel: Callable[[str], None]
) -> AsyncIterator[None]:
    """Connect the link while the block lasts. `expel` is told why an agent must be ended."""
    protocol = _Stream(link, expel)
    await asyncio.get_running_loop().connect_accepted_socket(lambda: protocol, stream)
    try:
        yield
    finally:
        protocol.close()
