"""What one entrant can do to another, tried on real Mosquitto with a bare MQTT client."""

import asyncio
import contextlib
import os
import subprocess
import threading

import aiomqtt
import pytest
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from adarena import Agent, Bids
from adarena.client import connect
from adarena_protocol.errors import UserError
from adarena_protocol.frames import MAX_FRAME, pack, unpack_from_server
from adarena_protocol.messages import Bundle, Bye, Goodbye, Hello, Notice, Welcome
from adarena_protocol.topics import to_agent, to_server
from adarena_server.files import write_atomically
from adarena_server.hosting import connection, mosquitto
from adarena_server.hosting.accounts import await_server, revoke_entrant
from adarena_server.hosting.audit import refusal
from adarena_server.hosting.certificate import generate
from adarena_server.referee.records import unpack_history


def log_in(address, identifier=None, **options):
    login = {"username": address.name, "password": address.password, "identifier": identifier}
    return aiomqtt.Client(address.host, address.port, **login, **options)


def frame(*messages):
    return next(pack(messages))


def gated(gate, reached):
    """An agent that stops on day 2 until the gate opens."""

    class Gated(Agent):
        def bid(self, report):
            if report.day == 2:
                reached.set()
                gate.wait(90)
            return Bids(bid=[1.0] * 16)

    return Gated


@contextlib.asynccontextmanager
async def mid_game(host):
    """Ada is thinking about day 2 during the block. Afterwards her game must end untouched."""
    host.create("ada")
    gate, reached = threading.Event(), threading.Event()
    async with host.playing(games=1) as (server, _games):
        host.connect("ada", gated(gate, reached))
        await host.until(reached.is_set)
        host.add("eve")
        assert await asyncio.to_thread(await_server, host.folder)
        await host.until(lambda: server.presence.connections["eve"].mqtt.up)
        try:
            yield server, gate
        finally:
            gate.set()
        await host.until(host.records)
        assert len([e for e in host.events("online") if e["entrant"] == "ada"]) == 1
    [record] = host.records()
    seat = record.fixture.agents.index("ada")
    assert record.seats[seat].missed == 0
    assert (unpack_history(record.history).bid[1:, seat] == 1.0).all()


async def test_an_entrant_hears_nothing_of_another(host):
    async with mid_game(host) as (_, gate), log_in(host.address("eve")) as eve:
        for topic in ("#", "$SYS/#", "adarena/+/+", to_agent("ada"), to_server("ada")):
            await eve.subscribe(topic)
        gate.set()
        await host.until(host.records)
        await eve.publish(to_server("eve"), frame(Hello()))
        # Her own answer comes after all of Ada's game, and is the first that she hears.
        assert (await anext(eve.messages)).topic.value == to_agent("eve")


async def test_an_entrant_cannot_bid_or_speak_as_another(host):
    async with mid_game(host) as (server, _), log_in(host.address("eve")) as eve:
        [game] = server.presence.connections[
            "ada"
        ].link.seats  # Even knowing what she could not know.
        forged = frame(Bundle(game=game, day=2, bid=[9.0] * 16), Bye())
        await eve.publish(to_server("ada"), forged, qos=1)
        await eve.publish(to_agent("ada"), frame(Goodbye(text="go", error=True)), qos=1)
        await eve.publish(to_server("eve"), forged, qos=1)
        await eve.publish(to_server("eve"), frame(Hello()), qos=1)
        await host.until(lambda: server.presence.connections["eve"].link.online)


async def test_neither_a_client_id_nor_a_will_evicts_another(host):
    async with mid_game(host):
        eve = host.address("eve")
        for identifier in ("ada", mosquitto.host_login("ada"), mosquitto.PULSE):
            will = aiomqtt.Will(to_server("ada"), frame(Bye()))
            with contextlib.suppress(aiomqtt.MqttError):
                async with log_in(eve, identifier, will=will) as first:
                    assert await refusal(eve) is None  # Her second login sets off the will.
                    await anext(first.messages)
        assert await refusal(host.address("ada", password="wrong"))
        assert await refusal(host.address("ada", name="", password=""))
        assert await refusal(host.address("eve", name=mosquitto.host_login("eve")))
    assert not host.events("broker_down")


async def test_a_flood_cuts_off_its_sender_and_loses_no_one_elses_bid(host, monkeypatch):
    monkeypatch.setattr(connection, "CUT_OFF", 0.5)
    async with mid_game(host) as (server, gate), log_in(host.address("eve")) as eve:
        await eve.subscribe(to_agent("eve"))
        for count in range(600):
            await eve.publish(to_server("eve"), frame(*[Bye()] * 20))
            if count == 100:
                gate.set()
        notice = unpack_from_server((await anext(eve.messages)).payload)[0]
        assert isinstance(notice, Notice)
        assert "Too many messages" in notice.text
        assert {event["entrant"] for event in host.events("cut_off")} == {"eve"}

        async with asyncio.timeout(60):  # Once she behaves, she is heard again.
            while not server.presence.connections["eve"].link.online:
                await eve.publish(to_server("eve"), frame(Hello()))
                await asyncio.sleep(0.1)


async def test_bulky_properties_are_refused_and_do_not_break_the_servers_line(host):
    host.create("eve")
    properties = Properties(PacketTypes.PUBLISH)
    properties.UserProperty = ("a", "b" * 60_000)
    async with (
        host.serve(),
        log_in(host.address("eve"), protocol=aiomqtt.ProtocolVersion.V5) as eve,
    ):
        await eve.subscribe(to_agent("eve"))
        for each, answer in (None, Welcome), (properties, Notice), (None, Welcome):
            await eve.publish(to_server("eve"), frame(Hello()), properties=each)
            assert type(unpack_from_server((await anext(eve.messages)).payload)[0]) is answer
    assert not host.events("offline")


@pytest.mark.parametrize("abuse", [{"payload": bytes(MAX_FRAME + 2000)}, {"retain": True}])
async def test_the_broker_drops_a_client_that_sends_too_much_or_retains(host, abuse):
    host.create("eve")
    async with host.serve():
        with pytest.raises(aiomqtt.MqttError, match="Disconnected"):
            async with log_in(host.address("eve")) as eve:
                await eve.publish(to_server("eve"), **{"payload": b"x", **abuse})
                await asyncio.wait_for(anext(eve.messages), 60)


async def test_each_wrong_arrival_gets_its_own_answer(host):
    host.create("ada")
    async with host.serve() as server:
        with pytest.raises(UserError, match="wrong name or password"):
            await connect("dummy", host.address("ada", password="wrong").url)

        async with log_in(host.address("ada")) as ada:
            await ada.subscribe(to_agent("ada"))
            await ada.publish(to_server("ada"), frame(Hello(protocol=99)))
            [answer] = unpack_from_server((await anext(ada.messages)).payload)
            assert answer.error
            assert "protocol 1 and the agent speaks 99" in answer.text

        first = host.connect("ada")
        await host.until(lambda: server.presence.online)
        second = host.connect("ada")
        with pytest.raises(UserError, match="newer login"):
            await first
        assert not second.done()


async def test_a_revoked_or_renewed_url_stops_working_at_once(host):
    host.create("ada", "bob")
    async with host.serve() as server:
        ada, bob, old = host.connect("ada"), host.connect("bob"), host.address("bob")
        await host.until(lambda: len(server.presence.online) == 2)
        revoke_entrant(host.folder, "ada")
        host.add("bob", known="renew")
        assert await asyncio.to_thread(await_server, host.folder)
        assert await refusal(host.address("ada"))
        assert await refusal(old)
        for agent in (ada, bob):
            with pytest.raises(UserError, match="revoked"):
                await agent
        assert await refusal(host.address("bob")) is None
        assert host.live().entrants == ("bob",)


async def test_tls_admits_only_the_pinned_certificate(host):
    host.create("ada", broker={"tls": True, "listen": "127.0.0.2", "address": "127.0.0.2"})
    async with host.playing(games=1) as (_, games):
        with pytest.raises(UserError, match="not the server that the URL names"):
            await connect("dummy", host.address("ada", pin="0" * 64).url)
        assert host.broker().uids().real != 0
        await host.connect("ada")
        await games
    assert [seat.missed for seat in host.seats("ada")] == [0]


async def test_a_renewed_certificate_is_served_without_a_restart(host):
    own = host.folder / "own.pem"
    host.folder.mkdir()
    own.write_bytes(generate("127.0.0.1"))
    host.create("ada", broker={"tls": True}, certificate={"chain": own.name, "key": own.name})
    async with host.serve():
        old = host.address("ada")
        assert await refusal(old) is None
        write_atomically(own, generate("127.0.0.1"))
        host.add("bob")
        assert await asyncio.to_thread(await_server, host.folder)
        assert await refusal(host.address("bob")) is None
        assert "does not match the pin" in await refusal(old)


@pytest.mark.parametrize(
    ("weakening", "complaint"),
    [
        (("", ""), None),
        (("false\npassword_file passwords", "true"), "without a password"),
        (("use_username_as_clientid true", ""), "evict"),
        (("acl_file acl", ""), "their own topics"),
    ],
)
async def test_an_existing_broker_is_used_only_if_it_isolates(
    host, mosquitto_path, weakening, complaint
):
    host.create("ada", broker={"existing": True})
    files = host.folder / mosquitto.FOLDER

    async def administer():
        await host.until((files / mosquitto.CONFIGURATION).exists)
        text = (files / mosquitto.CONFIGURATION).read_text().replace(*weakening)
        (files / "own.conf").write_text(text)
        command = [mosquitto_path, "-c", "own.conf"]
        return subprocess.Popen(command, cwd=files, stderr=subprocess.DEVNULL)

    starting = asyncio.create_task(administer())
    try:
        with pytest.raises(UserError, match=complaint) if complaint else contextlib.nullcontext():
            async with host.playing(games=1):
                await host.connect("ada")
    finally:
        with await starting as broker:
            broker.kill()
    assert len(host.records()) == (0 if complaint else 1)


async def test_a_failing_reload_command_is_reported(host):
    host.create(broker={"existing": True, "reload": "echo not allowed; exit 1"})
    with pytest.raises(UserError, match="reload command failed: not allowed"):
        async with host.serve():
            pass


async def test_no_password_is_kept_on_disk(host):
    host.create("ada")
    async with host.playing(games=1) as (server, games):
        await host.connect("ada")
        await games
        own = server.presence.connections["ada"].mqtt._address.password
    for path in filter(os.path.isfile, host.folder.rglob("*")):
        assert host.address("ada").password.encode() not in path.read_bytes()
        assert own.encode() not in path.read_bytes()
