"""One MQTT 5 connection at QoS 0, over TCP or a WebSocket. The mqtt5 library codes its packets."""

import asyncio
import contextlib
import logging
import ssl
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Final, Self, cast

import mqtt5

from adarena.mqtt_packets import PacketSplitter, read_packet
from adarena.reconnect import LoginRefused
from adarena.tls import tls_context
from adarena_protocol.address import Address

if TYPE_CHECKING:
    from adarena.websocket import WebSocket

log = logging.getLogger("adarena")

KEEPALIVE: Final = 15  # Seconds. A line that hangs is found out within twice this.
ANSWER_TIME: Final = 20.0  # Seconds for the broker to take a call, a login or a subscription.
CLOSING_TIME: Final = 1.0  # Seconds for the last frames to leave.
MAX_HEADER: Final = 1024  # Bytes before a frame: its topic, and any properties of its sender's.
_PUBLISH: Final = 3  # The packet type, in the upper half of the first byte.
_BAD_LOGIN: Final = (
    mqtt5.ConnAckReasonCode.BAD_USER_NAME_OR_PASSWORD,
    mqtt5.ConnAckReasonCode.NOT_AUTHORIZED,
)


class MqttLine(asyncio.Protocol):
    """Logs in with `async with`. Every failure is an `OSError`, and nothing is tried again.

    Args:
        on_frame: Called with the topic and the payload of each message that arrives.
        client_id: The login's name, unless given.
        will: The topic and the payload that the broker publishes if the line breaks.
        tls: The address's context, for a caller that has made one already.
    """

    def __init__(
        self,
        address: Address,
        on_frame: Callable[[str, bytes], None] = lambda topic, frame: None,
        *,
        client_id: str | None = None,
        will: tuple[str, bytes] | None = None,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        self._address, self._on_frame = address, on_frame
        self._tls = tls or tls_context(address)
        self._login = mqtt5.ConnectPacket(
            address.name if client_id is None else client_id,
            username=address.name or None,
            password=address.password.encode() or None,
            clean_start=True,
            will=mqtt5.Will(will[0], payload=will[1]) if will else None,
            keep_alive=KEEPALIVE,
        )
        self._splitter = PacketSplitter()
        self._websocket: WebSocket | None = None
        self._acknowledged, self._closed = asyncio.Event(), asyncio.Event()
        self._fault: OSError | None = None
        self._heard = False  # Whether anything has arrived since the latest ping.

    async def __aenter__(self) -> Self:
        loop, address = asyncio.get_running_loop(), self._address
        async with asyncio.timeout(ANSWER_TIME):
            await loop.create_connection(lambda: self, address.host, address.port, ssl=self._tls)
        try:
            await self._acknowledgement()
        except BaseException:
            self._abort()
            raise
        self._pinging = loop.create_task(self._ping())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._pinging.cancel()
        self._send(mqtt5.DisconnectPacket().write())
        self._end(ConnectionError("the line was closed"))
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(CLOSING_TIME):
                    await self._closed.wait()
        finally:
            self._abort()

    async def subscribe(self, topics: Iterable[str]) -> None:
        filters = [mqtt5.TopicFilter(topic, max_qos=mqtt5.QoS.AT_MOST_ONCE) for topic in topics]
        self._acknowledged.clear()
        self._send(mqtt5.SubscribePacket(1, filters).write())
        await self._acknowledgement()

    def publish(self, topic: str, frame: bytes) -> None:
        """In order. It is dropped if the line is down."""
        self._send(mqtt5.PublishPacket(topic, frame).write())

    async def wait(self) -> None:
        """Raises when the line drops."""
        while True:
            self._acknowledged.clear()
            await self._acknowledgement(None)

    async def _acknowledgement(self, seconds: float | None = ANSWER_TIME) -> None:
        if not self._fault:
            async with asyncio.timeout(seconds):
                await self._acknowledged.wait()
        if self._fault:
            raise self._fault

    async def _ping(self) -> None:
        while self._heard:
            self._heard = False
            self._send(mqtt5.PingReqPacket().write())
            await asyncio.sleep(KEEPALIVE)
        self._end(ConnectionError("the broker has stopped answering"))

    def _send(self, packet: bytes) -> None:
        if self._websocket:
            self._websocket.send(packet)
        else:
            self._write(packet)

    def _write(self, data: bytes) -> None:
        if not self._transport.is_closing():
            self._transport.write(data)

    def _end(self, fault: OSError) -> None:
        if not self._fault:
            self._fault = fault
            self._transport.close()
            self._acknowledged.set()

    def _abort(self) -> None:
        if not self._closed.is_set():  # asyncio fails on a transport that has closed by itself.
            self._transport.abort()

    # What the event loop calls.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        if self._address.is_websocket:
            from adarena.websocket import WebSocket

            self._websocket = WebSocket(self._address, self._write)
        self._send(self._login.write())

    def connection_lost(self, exc: Exception | None) -> None:
        self._end(ConnectionError("the line closed"))
        self._closed.set()

    def data_received(self, data: bytes) -> None:
        self._heard = True
        try:
            if self._websocket:
                data = self._websocket.receive(data)
            for packet in self._splitter.feed(data):
                if packet[0] >> 4 == _PUBLISH:
                    self._deliver(packet)
                else:
                    self._obey(read_packet(packet))
            if self._websocket and self._websocket.closed:
                raise ConnectionError("the WebSocket closed")
        except OSError as error:
            self._end(error)
        except ValueError as error:
            self._end(ConnectionError(f"the other end does not speak MQTT 5: {error}"))

    def _deliver(self, packet: bytearray) -> None:
        try:
            self._on_frame(*_topic_and_frame(packet))
        except Exception:  # The event loop would close the line.
            log.critical("A frame from %s could not be handled", self._address.place, exc_info=True)

    def _obey(self, packet: "mqtt5.Packet") -> None:
        match packet:
            case mqtt5.ConnAckPacket() if packet.reason_code in _BAD_LOGIN:
                place, name = self._address.place, self._address.name
                text = f"{place} refused the login of {name}: wrong name or password, or revoked"
                raise LoginRefused(text)
            case mqtt5.ConnAckPacket() | mqtt5.DisconnectPacket() if int(packet.reason_code):
                raise ConnectionError(packet.reason_code.name.replace("_", " ").lower())
            case mqtt5.ConnAckPacket() | mqtt5.SubAckPacket():
                self._acknowledged.set()


def _topic_and_frame(packet: bytearray) -> tuple[str, bytes]:
    """A broker passes on the sender's properties. If they are bad or bulky, the frame is all of it.

    The receiver then refuses that frame and counts its size, and the line stays up.
    """
    try:
        message = cast(mqtt5.PublishPacket, read_packet(packet))
    except ValueError:
        return "", bytes(packet)
    frame = message.payload
    return message.topic, frame if len(packet) - len(frame) <= MAX_HEADER else bytes(packet)
