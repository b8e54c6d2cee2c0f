"""The SDK and links over the embedded broker."""

import asyncio
import contextlib
import socket
import threading
from dataclasses import replace

import aiomqtt
import pytest

from adarena import Agent, Bids, client
from adarena.client import connect
from adarena.loading import load_agent
from adarena.mqtt import Connection
from adarena_protocol.errors import UserError
from adarena_protocol.frames import pack
from adarena_protocol.messages import Bye, Goodbye, Hello, Welcome
from adarena_protocol.topics import to_agent, to_server
from adarena_server.game.rules import load_rules
from adarena_server.referee.link import Link
from adarena_server.referee.records import Fixture
from adarena_server.referee.runner import play, play_here
from adarena_server.referee.seats import LocalSeat
from adarena_server.transport.embedded_broker import embedded_broker

VERSIONS = [aiomqtt.ProtocolVersion.V311, aiomqtt.ProtocolVersion.V5]


def log_in(login, version, **options):
    options |= {"username": login.name, "password": login.password, "protocol": version}
    return aiomqtt.Client(login.host, login.port, **options)


def frame(message):
    return next(pack([message]))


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
        far_reader, far_writer = await asyncio.open_connection(ada.host, ada.port)
        await asyncio.gather(pipe(reader, far_writer, 10**9), pipe(far_reader, writer, 30_000))

    async with (
        embedded_broker({"ada": link}) as logins,
        await asyncio.start_server(fragile, "127.0.0.1", 0) as proxy,
    ):
        ada = logins["ada"]
        url = replace(ada, port=proxy.sockets[0].getsockname()[1]).url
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


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
async def test_an_agent_whose_thread_dies_leaves_instead_of_missing_every_day():
    class Interrupts(Agent):
        def bid(self, report):
            raise KeyboardInterrupt

    link = Link("ada", deadline=0.5)
    async with embedded_broker({"ada": link}) as logins:
        agent = asyncio.create_task(connect(Interrupts, logins["ada"].url))
        while not link.online:
            await asyncio.sleep(0.01)
        rules = load_rules().replace(advertisers=1)
        game = asyncio.create_task(play(rules, Fixture(1, 1, ("ada",)), [link.seat()]))
        with pytest.raises(UserError, match="stopped on KeyboardInterrupt"):
            await agent
        await game


async def test_play_runs_the_agent_on_the_callers_thread():
    class Noted(Agent):
        def bid(self, report):
            threads.add(threading.get_ident())
            return Bids(bid=1.0)

    def run(url):
        client.play(Noted, url)
        assert threads == {threading.get_ident()}

    link, threads = Link("ada", deadline=30), set()
    async with embedded_broker({"ada": link}) as logins:
        agent = asyncio.create_task(asyncio.to_thread(run, logins["ada"].url))
        while not link.online:
            await asyncio.sleep(0.01)
        rules = load_rules().replace(advertisers=1, days=10)
        record = await play(rules, Fixture(1, 1, ("ada",)), [link.seat()])
        link.goodbye("Done.")
        await agent
    assert (record.seats[0].missed, link.max_games) == (0, 1)


async def test_a_wrong_password_is_an_error_and_not_a_retry():
    async with embedded_broker({"ada": Link("ada", 1), "bob": Link("bob", 1)}) as logins:
        with pytest.raises(UserError, match="refused the login"):
            await connect("dummy", replace(logins["ada"], password=logins["bob"].password).url)


@pytest.mark.parametrize("qos", [0, 1, 2])
@pytest.mark.parametrize("version", VERSIONS)
async def test_an_agent_reaches_only_its_own_topics(qos, version):
    links = {"ada": Link("ada", deadline=1), "bob": Link("bob", deadline=2)}
    async with (
        embedded_broker(links) as logins,
        log_in(logins["ada"], version) as ada,
        log_in(logins["bob"], version) as bob,
    ):
        adas, bobs = logins["ada"].name, logins["bob"].name
        await ada.subscribe(to_agent(adas), qos)
        for topic in ("#", to_agent(adas), to_server(adas), to_agent(bobs)):
            await bob.subscribe(topic, qos)
        await bob.publish(to_server(adas), frame(Hello()), qos)
        await bob.publish(to_agent(adas), frame(Welcome(deadline=9)), qos)
        await bob.publish(to_server(bobs), frame(Hello()), qos)
        assert (await anext(bob.messages)).payload == frame(Welcome(deadline=2))
        assert not links["ada"].online
        await ada.publish(to_server(adas), frame(Hello()), qos)
        assert (await anext(ada.messages)).payload == frame(Welcome(deadline=1))
        links["bob"].goodbye("Done.")
        assert (await anext(bob.messages)).payload == frame(Goodbye(text="Done."))


@pytest.mark.parametrize("version", VERSIONS)
async def test_either_version_has_logins_wills_and_unsubscribing(version):
    link = Link("ada", deadline=1)
    async with embedded_broker({"ada": link}) as logins:
        login = logins["ada"]
        with pytest.raises(aiomqtt.MqttError, match="Not authorized"):
            await log_in(replace(login, password="wrong"), version).__aenter__()
        will = aiomqtt.Will(to_server(login.name), frame(Bye()))
        async with log_in(login, version, will=will) as ada:
            await ada.subscribe(to_agent(login.name))
            await ada.unsubscribe(to_agent(login.name))
            await ada.publish(to_server(login.name), frame(Hello()), qos=1)
            await ada.subscribe(to_agent(login.name))
            link.goodbye("Done.")
            assert (await anext(ada.messages)).payload == frame(Goodbye(text="Done."))
            assert link.online
            ada._client.socket().shutdown(socket.SHUT_RDWR)
            while link.online:
                await asyncio.sleep(0.01)
            with pytest.raises(aiomqtt.MqttError):
                await anext(ada.messages)


async def test_a_client_of_mqtt_3_1_is_told_that_its_version_is_wrong():
    async with embedded_broker({"ada": Link("ada", 1)}) as logins:
        with pytest.raises(aiomqtt.MqttError, match="protocol version"):
            await log_in(logins["ada"], aiomqtt.ProtocolVersion.V31).__aenter__()


async def test_a_frame_whose_handling_fails_is_logged_once_and_the_next_is_heard(caplog):
    link, frames, up = Link("ada", deadline=1), asyncio.Queue(), asyncio.Event()

    def on_frame(_, frame):
        frames.put_nowait(frame)
        raise KeyError("a bug")

    async with embedded_broker({"ada": link}) as logins:
        name = logins["ada"].name
        connection = Connection(logins["ada"], [to_agent(name)], on_frame, lambda _: up.set())
        running = asyncio.create_task(connection.run())
        await up.wait()
        connection.send(to_server(name), Hello())
        assert await frames.get() == frame(Welcome(deadline=1))
        link.goodbye("Done.")
        assert await frames.get() == frame(Goodbye(text="Done."))
        running.cancel()
        await asyncio.wait([running])
    assert caplog.text.count("KeyError: 'a bug'") == 2
