"""A frame is a msgpack array of messages: whatever was ready for one peer, sent together."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, Final, NamedTuple

import msgpack
import msgspec

from adarena_protocol.errors import LONGEST_TEXT
from adarena_protocol.messages import (
    MAX_GAMES,
    PROTOCOL_VERSION,
    AgentMessage,
    DailyReport,
    GameEnd,
    GameInfo,
    Hello,
    Message,
    ServerMessage,
    as_bundle,
)

MAX_FRAME: Final = 256 * 1024  # Bytes in a frame from an agent.
MAX_MESSAGES: Final = 4 * MAX_GAMES  # Messages in a frame from an agent.

_UNREADABLE: Final = (msgspec.DecodeError, ValueError, RecursionError)
_ENCODER: Final = msgspec.msgpack.Encoder(
    # What msgspec does not know is a NumPy number, or else a model such as `GameInfo`.
    enc_hook=lambda value: value.item() if hasattr(value, "item") else vars(value)
)
_FROM_AGENT: Final = msgspec.msgpack.Decoder(list[AgentMessage])
_FROM_SERVER: Final = msgspec.msgpack.Decoder(
    list[ServerMessage], dec_hook=lambda _, fields: GameInfo.model_validate(fields)
)


class Malformed(NamedTuple):
    """What stands in a frame for a message that was refused; `game` and `day` if it had them."""

    reason: str
    game: int | None = None
    day: int | None = None


def pack(messages: Sequence[Message]) -> Iterator[bytes]:
    """The messages, in order, in few frames that keep to the limits."""
    frame = _ENCODER.encode(messages)
    if len(messages) > 1 and (len(frame) > MAX_FRAME or len(messages) > MAX_MESSAGES):
        half = len(messages) // 2
        yield from pack(messages[:half])
        yield from pack(messages[half:])
    else:
        yield frame


def unpack_from_server(frame: bytes) -> list[ServerMessage]:
    """Raises ValueError for a frame that this version cannot read."""
    try:
        messages: list[ServerMessage] = _FROM_SERVER.decode(frame)
    except _UNREADABLE as error:
        raise ValueError(str(error)[:LONGEST_TEXT]) from None
    for message in messages:
        report = message.report if isinstance(message, GameEnd) else message
        if isinstance(report, DailyReport) and not report.is_whole():
            raise ValueError(f"the tables of the report for day {report.day} have wrong sizes")
    return messages


def unpack_from_agent(frame: bytes) -> list[AgentMessage | Malformed]:
    """Never raises, and one bad message does not spoil the others in its frame."""
    if len(frame) > MAX_FRAME:
        return [Malformed(f"a frame of {len(frame)} bytes is over the limit of {MAX_FRAME}")]
    with contextlib.suppress(*_UNREADABLE):
        messages: list[Any] = _FROM_AGENT.decode(frame)
        if len(messages) <= MAX_MESSAGES:
            return messages
    try:  # Unlike msgspec, msgpack can bound what it builds from data of no known shape.
        items = msgpack.unpackb(frame, max_array_len=MAX_MESSAGES, max_map_len=64)
    except (ValueError, msgpack.UnpackException) as error:
        return [Malformed(f"a frame is not valid msgpack: {str(error) or type(error).__name__}")]
    if not isinstance(items, list):
        return [Malformed("a frame must be an array of messages")]
    return [_read(item) for item in items]


def _read(item: Any) -> AgentMessage | Malformed:
    fields = item if isinstance(item, dict) else {}
    kind, game, day, protocol = map(fields.get, ("type", "game", "day", "protocol"))
    try:
        if kind == "bundle":
            return as_bundle(fields)
        message: AgentMessage = msgspec.convert(item, AgentMessage, strict=False)
    except _UNREADABLE as error:
        reason = str(error)[:LONGEST_TEXT]
        if kind == "hello" and isinstance(protocol, int) and protocol != PROTOCOL_VERSION:
            return Hello(protocol=protocol)  # Whatever its shape, it is owed an answer.
        if kind in ("bundle", "failure") and isinstance(game, int) and isinstance(day, int):
            return Malformed(reason, game, day)
        return Malformed(reason)
    return message
