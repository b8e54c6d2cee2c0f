"""The SDK and the gateway over the embedded broker."""

import asyncio
import contextlib
from dataclasses import replace

import aiomqtt
import pytest

from adarena.client import connect
from adarena.loading import load_agent
from adarena_protocol.errors import UserError
from adarena_protocol.topics import to_agent, to_server
from adarena_server.broker import embedded_broker
from adarena_server.fixtures import Fixture
from adarena_server.game.rules import load_rules
from adarena_server.link import Link
from adarena_server.mqtt import MqttGateway
from adarena_server.referee import play, play_here
from adarena_server.seats import LocalSeat

LOGINS = {"ada": "one", "bob": "two"}


def login(server, name):
    return aiomqtt.Client(server.host, server.port, username=name, password=LOGINS[name])


async def test_the_sdk_carries_on_mid_game_when_its_line_keeps_dropping():
    rules, dummy = load_rules(), load_agent("dummy")
    fixture, link, lines = Fixture(1, 1, tuple("abcdefgh")), Link("ada", deadline=30), []

    async def pipe(reader, writer, budget):
        with contextlib.closing(writer), contextlib.suppress(OSError):
            while budget > 0 and (data := await reader.read(budget)):
                writer.write(data)
                budget -= len(data)

    async def fragile(reader, writer):
        lines.append(asyncio.current_task())
        far_reader, far_writer = await asyncio.open_connection(server.host, server.port)
        await asyncio.gather(pipe(reader, far_writer, 10**9), pipe(far_reader, writer, 30_000))

    async with (
        embedded_broker(LOGINS) as server,
        MqttGateway(server, {"ada": link}),
        await asyncio.start_server(fragile, "127.0.0.1", 0) as proxy,
    ):
        port = proxy.sockets[0].getsockname()[1]
        url = replace(server, name="ada", password="one", port=port).url
        agent = asyncio.create_task(connect("dummy", url))
        while not link.online:
            await asyncio.sleep(0.01)
        record = await play(rules, fixture, [link.seat(), *(LocalSeat(dummy) for _ in range(7))])
        while not agent.done():
            link.goodbye("Done.")
            await asyncio.sleep(0.05)
        await agent
    assert len(lines) >= 4
    assert record.seats[0].missed == 0
    assert record.scores == play_here(rules, fixture, [dummy] * 8).scores


async def test_a_wrong_password_is_an_error_and_not_a_retry():
    async with embedded_broker(LOGINS) as server:
        with pytest.raises(UserError, match="refused the login of ada"):
            await connect("dummy", replace(server, name="ada", password="two").url)


async def test_an_agent_reaches_only_its_own_topics():
    async with (
        embedded_broker(LOGINS) as server,
        login(server, "ada") as ada,
        login(server, "bob") as bob,
        aiomqtt.Client(
            server.host, server.port, username=server.name, password=server.password
        ) as host,
    ):
        await host.subscribe([(to_server("ada"), 0), (to_server("bob"), 0)])
        for topic in ("#", to_agent("ada"), to_server("ada"), to_agent("bob")):
            await bob.subscribe(topic)
        await bob.publish(to_server("ada"), b"forged")
        await bob.publish(to_server("bob"), b"bob's bid")
        assert (await anext(host.messages)).payload == b"bob's bid"
        await ada.publish(to_server("ada"), b"ada's bid")
        assert (await anext(host.messages)).payload == b"ada's bid"
        await host.publish(to_agent("ada"), b"ada's report")
        await host.publish(to_agent("bob"), b"bob's report")
        assert (await anext(bob.messages)).payload == b"bob's report"
