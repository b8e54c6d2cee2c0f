import asyncio
import contextlib
import dataclasses
import json
import threading

import psutil
import pytest
import tomli_w

from adarena import Agent, Bids
from adarena.client import connect
from adarena_protocol.address import Address
from adarena_server.files import write_atomically
from adarena_server.hosting import server as server_module
from adarena_server.hosting.accounts import add_entrants
from adarena_server.hosting.competition import FILE, quiet_port
from adarena_server.hosting.telemetry import LOG
from adarena_server.results.store import Store


class Flat(Agent):
    def bid(self, report):
        return Bids(bid=[1.0] * 16)


class Host:
    """A competition with short games, served in the test's own event loop on real Mosquitto."""

    def __init__(self, folder):
        self.folder = folder
        self.urls = {}
        self.agents = []
        self.port = quiet_port()

    def create(self, *entrants, days=6, broker=None, **settings):
        self.folder.mkdir(exist_ok=True)
        (self.folder / "rules.toml").write_text(f'base = "tac2010"\ndays = {days}\n')
        defaults = {"rules": "rules.toml", "deadline": 30, "wait": 60, "house": ["dummy"]}
        broker = {"port": self.port, **(broker or {})}
        self.settings = {}
        self.edit(**defaults | settings, broker=broker)
        self.add(*entrants)

    def edit(self, **settings):
        self.settings |= settings
        write_atomically(self.folder / FILE, tomli_w.dumps(self.settings))

    def add(self, *names, **options):
        self.urls |= add_entrants(self.folder, names, **options)

    def address(self, name, /, **changes):
        return dataclasses.replace(Address.parse(self.urls[name]), **changes)

    @contextlib.asynccontextmanager
    async def serve(self, games=None):
        async with server_module.serving(self.folder, games=games, site_port=0) as server:
            connections = server.presence.connections.values()
            await self.until(lambda: server.presence.open and all(g.mqtt.up for g in connections))
            yield server

    @contextlib.asynccontextmanager
    async def playing(self, games=None):
        """Yields the server, and the task that plays its games."""
        async with self.serve(games) as server:
            task = asyncio.create_task(server.timetable.run())
            try:
                yield server, task
            finally:
                await self.stop(task)

    def connect(self, name, agent=Flat):
        self.agents.append(asyncio.create_task(connect(agent, self.urls[name])))
        return self.agents[-1]

    async def stop(self, task):
        task.cancel()
        await asyncio.wait([task])
        if not task.cancelled():
            task.result()

    async def until(self, condition):
        async with asyncio.timeout(90):
            while not condition():
                await asyncio.sleep(0.02)

    def broker(self):
        [broker] = [
            child
            for child in psutil.Process().children()
            if child.name() == "mosquitto" and child.status() != psutil.STATUS_ZOMBIE
        ]
        return broker

    def records(self, round=None):
        with Store(self.folder) as store:
            return list(store.records(round))

    def seats(self, name, round=None):
        return [seat for game in self.records(round) for seat in game.seats if seat.agent == name]

    def rounds(self):
        with Store(self.folder) as store:
            return store.rounds()

    def events(self, name):
        lines = map(json.loads, (self.folder / LOG).read_text().splitlines())
        return [line for line in lines if line["event"] == name]


@pytest.fixture
async def host(tmp_path, mosquitto_path, monkeypatch):
    """The site's process is left out. The commands' tests have it."""

    @contextlib.asynccontextmanager
    async def no_site(folder, listen, port, live, registry, **_):
        host.live, host.metric = live, registry.get_sample_value
        yield "nowhere"

    monkeypatch.setattr(server_module, "serve_site", no_site)
    host = Host(tmp_path / "a course")
    yield host
    for agent in host.agents:
        agent.cancel()
    await asyncio.gather(*host.agents, return_exceptions=True)


class Gate:
    """Its agent stops on day 2 of every game until the gate is opened."""

    def __init__(self):
        self.opened, self.reached, self.seen = threading.Event(), threading.Event(), []
        gate = self

        class Gated(Agent):
            def bid(self, report):
                if report.day == 2:
                    gate.seen.append(self.game)
                    gate.reached.set()
                    gate.opened.wait(90)
                return Bids(bid=[1.0] * 16)

        self.agent = Gated


@pytest.fixture
def gate():
    yield (gate := Gate())
    gate.opened.set()
