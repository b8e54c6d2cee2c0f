"""The embedded broker: MQTT on loopback, for processes that this command starts and no others.

It shares the referee's process, and each login talks to its own link alone. So nothing is routed:
frames go straight between a link and its agent's socket.
"""

import asyncio
import secrets
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, closing, suppress
from functools import partial
from typing import Final

import mqtt5

from adarena.mqtt_packets import PacketSplitter, read_packet
from adarena.outbox import Outbox
from adarena_protocol.address import Address
from adarena_protocol.frames import MAX_FRAME, unpack_from_agent
from adarena_protocol.topics import to_agent, to_server
from adarena_server.referee.link import Link
from adarena_server.transport.pacing import linger

HOST: Final = "127.0.0.1"
MAX_PACKET: Final = 4 * MAX_FRAME  # A longer one ends the connection. A long frame gets a notice.
# What follows the length in a login of MQTT 3.1.1, and in one of 3.1, which is refused.
_OLD_LOGIN, _ANCIENT_LOGIN = b"\x00\x04MQTT\x04", b"\x00\x06MQIsdp"
_WRONG_VERSION: Final = b"\x20\x02\x00\x01"


class _Connection:
    """An agent's socket, in whichever version of MQTT it logs in with."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.subscribed = False
        self.close = writer.close
        self._reader, self._writer = reader, writer
        self._splitter = PacketSplitter()
        self._unread: list[bytearray] = []  # The next packet is last.
        self._read = _read
        self._write: Callable[[mqtt5.Packet], bytes] = lambda packet: packet.write()

    async def first(self) -> "mqtt5.Packet":
        """As `receive`. This packet's version of MQTT holds for all the others."""
        packet = await self._next()
        if _ANCIENT_LOGIN in packet[:14]:
            self._writer.write(_WRONG_VERSION)
            raise ConnectionError
        if _OLD_LOGIN in packet[:12]:
            from adarena_server.transport import mqtt_311  # It is slow to import.

            self._read, self._write = mqtt_311.read, mqtt_311.write
        return await self._read(packet)

    async def receive(self) -> "mqtt5.Packet":
        """Raises OSError or ValueError when there will be no more."""
        return await self._read(await self._next())

    async def _next(self) -> bytearray:
        while not self._unread:
            data = await self._reader.read(MAX_FRAME)
            if not data or self._splitter.waiting > MAX_PACKET:
                raise ConnectionError
            self._unread = self._splitter.feed(data)[::-1]
        return self._unread.pop()

    def send(self, packet: "mqtt5.Packet") -> None:
        if not self._writer.is_closing():
            self._writer.write(self._write(packet))


async def _read(data: bytearray) -> "mqtt5.Packet":
    return read_packet(data)


class _Login:
    """One agent's password and link, and its latest connection."""

    def __init__(self, link: Link, outbox: Outbox) -> None:
        self.name, self.password = secrets.token_hex(10), secrets.token_hex(16)
        self.connection: _Connection | None = None
        self._link, self._topic = link, to_server(self.name)
        self._route = partial(outbox.send, to_agent(self.name))

    def hear(self, topic: str, frame: bytes) -> None:
        if topic == self._topic:
            for message in unpack_from_agent(frame):
                self._link.receive(message, self._route)

    def obey(self, packet: "mqtt5.Packet", connection: _Connection) -> None:
        """Act on a packet, and answer as MQTT calls for."""
        match packet:
            case mqtt5.PublishPacket():
                self.hear(packet.topic, packet.payload)
                if packet.packet_id is not None:
                    once = packet.qos == mqtt5.QoS.EXACTLY_ONCE
                    kind = mqtt5.PubRecPacket if once else mqtt5.PubAckPacket
                    connection.send(kind(packet.packet_id))
            case mqtt5.PubRelPacket():
                connection.send(mqtt5.PubCompPacket(packet.packet_id))
            case mqtt5.SubscribePacket():
                own = [each.pattern == to_agent(self.name) for each in packet.topic_filters]
                connection.subscribed |= any(own)
                code = mqtt5.SubAckReasonCode
                codes = [code.GRANTED_QOS_AT_MOST_ONCE if ok else code.NOT_AUTHORIZED for ok in own]
                connection.send(mqtt5.SubAckPacket(packet.packet_id, codes))
            case mqtt5.UnsubscribePacket():
                connection.subscribed &= to_agent(self.name) not in packet.patterns
                done = [mqtt5.UnsubAckReasonCode.SUCCESS] * len(packet.patterns)
                connection.send(mqtt5.UnsubAckPacket(packet.packet_id, done))
            case mqtt5.PingReqPacket():
                connection.send(mqtt5.PingRespPacket())


class _EmbeddedBroker:
    def __init__(self, links: Mapping[str, Link]) -> None:
        self._outbox = Outbox(self._deliver, partial(linger, links.values()))
        self.logins = {key: _Login(link, self._outbox) for key, link in links.items()}
        self._by_topic = {to_agent(login.name): login for login in self.logins.values()}
        self._connections: dict[_Connection, asyncio.Task[None]] = {}

    def accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        connection = _Connection(reader, writer)
        task = self._connections[connection] = asyncio.create_task(self._serve(connection))
        task.add_done_callback(lambda _: self._connections.pop(connection))

    async def close(self) -> None:
        self._outbox.flush()
        for connection, task in self._connections.items():
            connection.close()
            task.cancel()
        await asyncio.gather(*self._connections.values(), return_exceptions=True)

    async def _serve(self, connection: _Connection) -> None:
        with closing(connection), suppress(OSError, ValueError):
            first = await connection.first()
            if not isinstance(first, mqtt5.ConnectPacket):
                return
            if not (login := self._admit(first, connection)):
                return
            with suppress(OSError, ValueError):
                while not isinstance(packet := await connection.receive(), mqtt5.DisconnectPacket):
                    login.obey(packet, connection)
                if packet.reason_code == mqtt5.DisconnectReasonCode.NORMAL_DISCONNECTION:
                    return
            if first.will and login.connection is connection:  # No newer one has replaced it.
                login.hear(first.will.topic, first.will.payload or b"")

    def _admit(self, asked: mqtt5.ConnectPacket, connection: _Connection) -> _Login | None:
        login = self._by_topic.get(to_agent(asked.username or ""))
        if not (login and secrets.compare_digest(asked.password or b"", login.password.encode())):
            connection.send(mqtt5.ConnAckPacket(reason_code=mqtt5.ConnAckReasonCode.NOT_AUTHORIZED))
            return None
        connection.send(mqtt5.ConnAckPacket())
        if login.connection:
            login.connection.close()
        login.connection = connection
        return login

    def _deliver(self, topic: str, frame: bytes) -> None:
        connection = self._by_topic[topic].connection
        if connection and connection.subscribed:
            connection.send(mqtt5.PublishPacket(topic, frame))


@asynccontextmanager
async def embedded_broker(links: Mapping[str, Link]) -> AsyncIterator[dict[str, Address]]:
    """Yields a login for each link, under the same key. It opens that link's topics alone."""
    broker = _EmbeddedBroker(links)
    with closing(await asyncio.start_server(broker.accept, HOST, 0)) as server:
        port = server.sockets[0].getsockname()[1]
        try:
            yield {
                key: Address("mqtt", HOST, port, login.name, login.password)
                for key, login in broker.logins.items()
            }
        finally:
            await broker.close()
