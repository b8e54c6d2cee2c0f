"""One MQTT connection, against peers that are not well-behaved brokers."""

import asyncio
import contextlib
import itertools
import random
import socket

import mqtt5
import pytest
import websockets

from adarena import mqtt_line, reconnect
from adarena.client import connect
from adarena.mqtt import Connection
from adarena.mqtt_line import MqttLine
from adarena.mqtt_packets import PacketSplitter
from adarena_protocol.address import Address
from adarena_protocol.errors import UserError
from adarena_server.hosting.competition import quiet_port


@contextlib.asynccontextmanager
async def peer(answer, scheme="mqtt"):
    """It sends this after the login and then only listens, or with None, hangs up."""

    async def serve(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError):
            await reader.read(1000)
            if answer is not None:
                writer.write(answer)
                await reader.read()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        yield Address(scheme, "127.0.0.1", server.sockets[0].getsockname()[1], "ada", "secret")


@pytest.mark.parametrize(
    ("scheme", "answer", "cause"),
    [
        ("mqtt", None, "the line closed"),
        ("mqtt", b"HTTP/1.1 400 Bad Request\r\n" * 9, "does not speak MQTT"),
        ("mqtt", b"\xff" * 9, "does not speak MQTT"),
        ("mqtt", b"\x20\x02\x00\x01", "does not speak MQTT 5"),  # An older broker's refusal.
        ("mqtt", b"\x20\x03\x00\x89\x00", "server busy"),
        ("ws", b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n", "HTTP 404"),
    ],
)
async def test_a_failed_login_names_its_cause_at_once(scheme, answer, cause):
    async with peer(answer, scheme) as address:
        with pytest.raises(ConnectionError, match=cause):
            await MqttLine(address).__aenter__()


async def test_a_broker_that_falls_silent_is_found_out(monkeypatch):
    async with peer(mqtt5.ConnAckPacket().write()) as address:
        line = MqttLine(address)
        monkeypatch.setattr(mqtt_line, "KEEPALIVE", 0.05)
        with pytest.raises(ConnectionError, match="stopped answering"):
            async with line:
                await line.wait()


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("properties", [b"\x01\xff", b"\x04\x03\x00\x01\xff"])
async def test_a_message_with_unreadable_properties_does_not_end_the_line(properties):
    odd, frames = bytes([0x30, 3 + len(properties)]) + b"\x00\x01t" + properties, asyncio.Queue()
    sent = mqtt5.ConnAckPacket().write() + odd + mqtt5.PublishPacket("t", b"next").write()
    async with peer(sent) as address, MqttLine(address, lambda _, frame: frames.put_nowait(frame)):
        assert [await frames.get(), await frames.get()] == [odd, b"next"]


async def test_a_line_sends_its_backlog_as_it_closes(monkeypatch):
    monkeypatch.setattr(mqtt_line, "CLOSING_TIME", 60)
    async with peer(mqtt5.ConnAckPacket().write()) as address, MqttLine(address) as line:
        line.publish("t", bytes(20 * 2**20))
        assert line._transport.get_write_buffer_size()
    assert not line._transport.get_write_buffer_size()


async def test_a_websocket_answers_pings_and_ends_with_its_close_frame():
    async def serve(websocket):
        await websocket.recv()
        await websocket.send(mqtt5.ConnAckPacket().write())
        await (await websocket.ping())
        websocket.transport.write(b"\x88\x00")  # A close frame, with the socket left open.
        websocket.transport.pause_reading()
        await over.wait()
        websocket.transport.abort()

    over = asyncio.Event()
    async with websockets.serve(serve, "127.0.0.1", 0, subprotocols=["mqtt"]) as server:
        address = Address("ws", "127.0.0.1", server.sockets[0].getsockname()[1], "ada", "secret")
        with pytest.raises(ConnectionError, match="WebSocket closed"):
            async with MqttLine(address) as line:
                await line.wait()
        over.set()


async def test_agents_that_start_before_their_broker_all_reach_it(monkeypatch):
    """A server first opens its port for a moment, to see that it is free."""
    monkeypatch.setattr(reconnect, "LONGEST_PAUSE", 0.01)
    address, rng = Address("mqtt", "127.0.0.1", quiet_port(), "ada", "secret"), random.Random(0)
    agents = [Connection(address, ["t"], print, lambda _: None) for _ in range(20)]

    async def broker(reader, writer):
        granted = mqtt5.SubAckPacket(1, [mqtt5.SubAckReasonCode.GRANTED_QOS_AT_MOST_ONCE])
        with contextlib.closing(writer), contextlib.suppress(OSError):
            for answer in (mqtt5.ConnAckPacket(), granted):
                await reader.read(1000)
                writer.write(answer.write())
            await reader.read()

    async with asyncio.TaskGroup() as tasks:
        running = [tasks.create_task(agent.run()) for agent in agents]
        for _ in range(100):
            with socket.create_server((address.host, address.port)):
                await asyncio.sleep(rng.choice([0, 0.003]))
            await asyncio.sleep(0.002)
        async with await asyncio.start_server(broker, address.host, address.port):
            while not all(agent.up for agent in agents):
                await asyncio.sleep(0.01)
            for task in running:
                task.cancel()


async def test_a_name_that_no_topic_can_hold_is_refused():
    async with peer(None) as address:
        with pytest.raises(UserError, match="cannot be a name"):
            await connect("dummy", address.url.replace("ada", "a+b"))


def test_packets_are_found_however_the_stream_is_cut():
    rng, splitter, found = random.Random(0), PacketSplitter(), []
    sizes = [*range(118, 130), *range(16_374, 16_386), 2**21]  # Where a length takes another byte.
    packets = [mqtt5.PublishPacket("t", rng.randbytes(size)).write() for size in sizes]
    packets += [mqtt5.PingRespPacket().write()] * 3
    for packet in [b"".join(packets), *packets]:
        cuts = [0, *sorted(rng.choices(range(min(len(packet), 7)), k=3)), len(packet)]
        for start, end in itertools.pairwise(cuts):
            found += splitter.feed(packet[start:end])
    assert (found, splitter.waiting) == (packets * 2, 0)
