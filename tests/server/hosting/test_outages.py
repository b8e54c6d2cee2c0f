"""Nobody is charged when the broker, the server or its network fails."""

import asyncio
import signal
import time

import pytest

from adarena.client import connect
from adarena_protocol.errors import UserError
from adarena_server.hosting.competition import quiet_port


@pytest.mark.parametrize("outage", ["killed", "frozen", "server stalled"])
async def test_nobody_is_charged_for_the_hosts_outage(host, gate, outage):
    host.create("ada", deadline=2.0)
    async with host.playing(games=1) as (_, games):
        host.connect("ada", gate.agent)
        await host.until(gate.reached.is_set)
        broker = host.broker()
        if outage == "server stalled":
            gate.opened.set()
            time.sleep(2.5)
        else:
            broker.send_signal(signal.SIGSTOP)
            gate.opened.set()
            await asyncio.sleep(2.5)
            broker.send_signal(signal.SIGKILL if outage == "killed" else signal.SIGCONT)
        await games
    assert [seat.missed for seat in host.seats("ada")] == [0]
    assert len(host.events("broker_ended")) == (outage == "killed")


async def test_an_entrant_has_the_whole_wait_to_return_after_an_outage(host, gate, monkeypatch):
    monkeypatch.setattr("adarena_server.transport.mqtt_gateway.GRACE", 0)
    host.create("ada", deadline=2.0)
    async with host.playing(games=1) as (_, games):
        first = host.connect("ada", gate.agent)
        await host.until(gate.reached.is_set)
        host.broker().kill()
        await host.stop(first)
        await host.until(lambda: len(host.events("broker_up")) == 2)
        await asyncio.sleep(2.5)
        await asyncio.gather(games, host.connect("ada"))
    assert [seat.missed for seat in host.seats("ada")] == [0]


async def test_nobody_is_charged_while_the_host_is_unreachable(host, gate, monkeypatch):
    names = ["ada", "bob", "cy"]
    host.create(*names, deadline=2.0)
    async with host.playing(games=1) as (server, games):
        for name in names:
            host.connect(name, gate.agent)
        await host.until(lambda: len(gate.seen) == 3)
        with monkeypatch.context() as patch:
            for connection in server.presence.connections.values():
                patch.setattr(connection.link, "receive", lambda *_: None)
            gate.opened.set()
            await asyncio.sleep(3)
        await games
    assert [seat.missed for seat in host.records()[0].seats] == [0] * 8


async def test_a_round_stands_still_when_every_line_closes(host, gate):
    names = ["ada", "bob", "cy"]
    host.create(*names, deadline=2.0, wait=3)
    async with host.playing(games=1) as (_server, games):
        agents = [host.connect(name, gate.agent) for name in names]
        await host.until(lambda: len(gate.seen) == 3)
        await asyncio.gather(*map(host.stop, agents))
        await asyncio.sleep(4)
        await asyncio.gather(games, *map(host.connect, names))
    assert [seat.missed for seat in host.records()[0].seats] == [0] * 8


async def test_a_classic_entrant_plays_through_a_broker_restart(host, gate):
    port = quiet_port()
    host.create("ada", classic={"port": port})
    classic = host.address("ada", scheme="tact", port=port)
    async with host.playing(games=2) as (_server, games):
        with pytest.raises(UserError, match="password is wrong"):
            await connect("dummy", host.address("ada", scheme="tact", port=port, password="x").url)
        host.urls["ada"] = classic.url
        host.connect("ada", gate.agent)
        await host.until(gate.reached.is_set)
        host.broker().kill()
        await host.until(lambda: len(host.events("broker_up")) == 2)
        gate.opened.set()
        await games
    assert [seat.missed for seat in host.seats("ada")] == [0, 0]


async def test_an_answer_that_waits_in_the_servers_own_queue_is_not_late(host, gate, monkeypatch):
    host.create("ada", deadline=2.0)
    async with host.playing(games=1) as (server, games):
        host.connect("ada", gate.agent)
        await host.until(gate.reached.is_set)
        connection, backlog = server.presence.connections["ada"].mqtt, []
        with monkeypatch.context() as patch:
            patch.setattr(connection, "_on_frame", lambda *frame: backlog.append(frame))
            gate.opened.set()
            await asyncio.sleep(2.5)
        for frame in backlog:
            connection._on_frame(*frame)
        await games
    assert [seat.missed for seat in host.seats("ada")] == [0]
