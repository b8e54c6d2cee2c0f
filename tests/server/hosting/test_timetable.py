"""Rounds and the ladder, with real agents on real Mosquitto."""

import asyncio
import dataclasses
import logging
import threading
import time
from collections import Counter
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adarena import Agent, Bids
from adarena_protocol.errors import UserError
from adarena_server.hosting import ladder
from adarena_server.hosting.accounts import revoke_entrant
from adarena_server.hosting.certificate import load_certificate
from adarena_server.hosting.rounds import field_size
from adarena_server.hosting.server import serving
from adarena_server.referee.records import unpack_history
from adarena_server.results.store import Store

BLOCK = [300, 450, 450, 600]


class Idle(Agent):
    def bid(self, report):
        return Bids()


@given(st.integers(0, 300), st.integers(1, 100))
def test_the_field_holds_every_entrant_in_whole_games(entrants, games):
    size = field_size(entrants, games, 8)
    assert max(entrants, 8) <= size < max(entrants, 8) + 8
    assert size * games % 8 == 0


async def test_the_best_of_qualifying_play_the_final(host):
    names = [f"team-{number}" for number in range(9)]
    rounds = [{"name": "qualifying", "games": 4}, {"name": "final", "games": 8, "best": 3}]
    host.create(*names, ladder={"open": False}, rounds=rounds)
    async with host.playing() as (_, games):
        agents = [host.connect(name, "value" if name in names[-3:] else Idle) for name in names]
        await asyncio.gather(games, *agents)
        assert [(row.state, row.played) for row in host.live().schedule] == [
            ("finished", 5),
            ("finished", 8),
        ]
        assert host.metric("adarena_games_total") == 13
    for name in names:
        assert sorted(seat.capacity for seat in host.seats(name, "qualifying")) == BLOCK
        final = sorted(seat.capacity for seat in host.seats(name, "final"))
        assert final == (sorted(BLOCK * 2) if name in names[-3:] else [])
        assert not any(seat.missed for seat in host.seats(name))
    assert not any(round.open for round in host.rounds().values())


async def test_an_absent_entrant_scores_nothing_and_is_told_so_when_it_comes(host, gate, caplog):
    caplog.set_level(logging.INFO, "adarena")
    host.create("ada", "late", wait=3, simultaneous=1)

    class Second(gate.agent):
        def bid(self, report):
            return super().bid(report) if host.records() else Bids()

    async with host.playing(games=4) as (_server, games):
        host.connect("ada", Second)
        await host.until(gate.reached.is_set)
        assert "You are early" in caplog.text
        host.connect("late")
        await host.until(lambda: "You are late: 1 of them" in caplog.text)
        gate.opened.set()
        await games
    first, _, *rest = host.seats("late")
    assert (first.score, first.missed) == (0, 6)
    assert [seat.missed for seat in rest + host.seats("ada")] == [0] * 6


async def test_leaving_a_bad_ladder_block_does_not_unplay_it(host):
    host.create("ada", days=12, deadline=1.0, wait=3)
    seen = threading.Event()

    class Reckless(Agent):
        interleave = True

        def bid(self, report):
            if report.day == 3:
                seen.set()
                time.sleep(1)
            return Bids(bid=[40.0] * 16)

    async with host.playing():
        agent = host.connect("ada", Reckless)
        await host.until(seen.is_set)
        await host.stop(agent)
        await host.until(lambda: len(host.events("game_stored")) == 4)
    assert sorted(seat.capacity for seat in host.seats("ada")) == BLOCK
    for record in host.records():
        seat = record.fixture.agents.index("ada")
        assert record.seats[seat].missed > 0
        assert (unpack_history(record.history).bid[-1, seat] == 40).all()
    assert host.rounds()["ladder-1"].open


async def test_the_ladder_fills_the_time_before_a_round_and_then_ends(host, caplog):
    caplog.set_level(logging.INFO, "adarena")
    starts = datetime.now(UTC) + timedelta(days=1)
    host.create(
        "ada", "bob", ladder={"every": 0.1}, rounds=[{"name": "cup", "games": 4, "starts": starts}]
    )
    async with host.playing():
        host.connect("ada"), host.connect("bob")
        await host.until(lambda: any({"ada", "bob"} < {*r.fixture.agents} for r in host.records()))
    assert "cup starts at" in caplog.text
    assert list(host.rounds()) == ["ladder-1"]

    host.create(ladder={"hours": 1e-6}, rounds=[{"name": "cup", "games": 4}])
    async with host.playing():
        await host.until(
            lambda: {"ladder-1", "cup"} <= {e["round"] for e in host.events("round_ended")}
        )
    assert len(host.seats("ada", "cup")) == 4


async def test_a_ladder_is_published_when_its_time_is_up(host):
    host.create("ada", ladder={"every": 0.1, "hours": 1e-5}, site={"show_bids": True})
    async with host.playing():
        host.connect("ada")
        await host.until(lambda: host.events("round_ended") and "ladder-2" in host.rounds())
    first = host.rounds()["ladder-1"]
    assert (first.open, first.show_bids) == (False, True)
    assert len(host.records("ladder-1")) % 4 == 0


async def test_a_stuck_entrant_holds_up_only_its_own_games(host, gate):
    names = [f"team-{number}" for number in range(15)]
    host.create("stuck", *names, deadline=300, simultaneous=2)

    async with host.playing(games=4) as (_, games):
        host.connect("stuck", gate.agent)
        for name in names:
            host.connect(name, "value")  # A rival that cannot interleave waits in its one game.
        await host.until(lambda: len(host.events("game_stored")) == 4)
        assert not host.seats("stuck")
        gate.opened.set()
        await games
    assert set(Counter(s.agent for r in host.records() for s in r.seats).values()) == {4}


async def test_an_interrupted_game_is_played_again_in_another_market(host, gate):
    host.create("ada", simultaneous=1)

    class Third(gate.agent):
        def bid(self, report):
            return super().bid(report) if len(host.records()) == 2 else Bids()

    agent = host.connect("ada", Third)
    async with host.playing(games=4):
        await host.until(gate.reached.is_set)
    before = host.records()
    gate.opened.set()
    assert host.rounds()["round-1"].open

    async with host.playing(games=4) as (_, games):
        await asyncio.gather(games, agent)
    assert host.records()[:2] == before
    assert sorted(seat.capacity for seat in host.seats("ada")) == BLOCK
    assert not any(seat.missed for seat in host.seats("ada"))
    first, again = gate.seen
    assert (first.seat, first.capacity) == (again.seat, again.capacity)
    assert first.squashing != again.squashing


async def test_an_absent_entrant_does_not_qualify_however_much_the_others_lose(host):
    class Reckless(Agent):
        def bid(self, report):
            return Bids(bid=[900.0] * 16)

    rounds = [{"name": "heat", "games": 4}, {"name": "final", "games": 4, "best": 2}]
    host.create("absent", "ada", "bob", wait=3, rounds=rounds, ladder={"open": False})
    async with host.playing() as (_, games):
        await asyncio.gather(games, host.connect("ada", Reckless), host.connect("bob", Reckless))
    assert sum(seat.score for seat in host.seats("ada", "heat")) < 0
    assert host.rounds()["final"].settings["entrants"] == ["ada", "bob"]


@pytest.mark.parametrize("games", [None, 4], ids=["planned", "--games"])
async def test_a_resumed_round_waits_for_an_entrant_that_can_still_come(host, gate, games):
    rounds = [] if games else [{"name": "cup", "games": 4}]
    host.create("ada", simultaneous=1, rounds=rounds, ladder={"open": False})

    class Second(gate.agent):
        def bid(self, report):
            return super().bid(report) if host.records() else Bids()

    async with host.playing(games):
        agent = host.connect("ada", Second)
        await host.until(gate.reached.is_set)
    await host.stop(agent)

    before = len(host.events("round_awaits"))
    async with host.playing(games) as (server, playing):
        server.presence.connections["ada"].patience = 0
        await host.until(lambda: len(host.events("round_awaits")) > before or playing.done())
        await asyncio.sleep(0.6)
        assert len(host.records()) == 1
        assert "is under way, with 4 games for ada" in server.timetable.greeting("ada")
        revoke_entrant(host.folder, "ada")
        await playing
    assert len(host.records()) == 4


async def test_an_instant_round_says_who_did_not_come(host):
    host.create("ada")
    async with host.serve(games=1) as server:
        server.presence.connections["ada"].patience = 0
        await server.timetable.run()
    [warning] = host.events("entrants_absent")
    assert "1 of 1 entrants absent, such as ada" in warning["text"]


async def test_an_agent_that_keeps_restarting_gets_only_so_many_ladder_games(host, monkeypatch):
    monkeypatch.setattr(ladder, "NEWCOMER_PAUSE", 0)
    monkeypatch.setattr(ladder, "MAX_NEWCOMER_BLOCKS", 2)
    host.create("ada", days=2)
    async with host.playing() as (server, _):
        await asyncio.sleep(0)  # The first beat, with nobody there.
        for blocks in 1, 2, 2:
            agent = host.connect("ada")
            await host.until(lambda: server.presence.online)
            await asyncio.sleep(0.6)
            await host.until(lambda n=blocks: len(host.events("game_stored")) >= 4 * n)
            await host.stop(agent)
            await host.until(lambda: not server.presence.online)
    assert len(host.records()) == 8


async def test_practice_leaves_the_last_of_the_disk_to_the_rounds(host, monkeypatch):
    host.create("ada", days=2, rounds=[{"name": "cup", "games": 4}], ladder={"every": 0.1})
    monkeypatch.setattr(ladder, "SPARE_BYTES", 10**18)
    async with host.playing() as (server, _):
        host.connect("ada")
        await host.until(lambda: host.events("round_ended"))
        await asyncio.sleep(0.6)
        assert list(host.rounds()) == ["cup"]
        assert "ladder is paused" in server.timetable.greeting("ada")
        monkeypatch.setattr(ladder, "SPARE_BYTES", 0)
        await host.until(lambda: host.records("ladder-1"))
    assert len(host.events("ladder_paused")) == 1

    async with host.serve() as server:
        assert server.timetable.latest == "cup"


async def test_a_certificate_that_ends_before_a_round_is_warned_of(host, monkeypatch):
    def unpinned(*arguments):
        return dataclasses.replace(load_certificate(*arguments), pin=None)

    monkeypatch.setattr("adarena_server.hosting.broker.load_certificate", unpinned)
    for years, warnings in (9, 0), (11, 1):
        starts = datetime.now(UTC) + timedelta(days=365 * years)
        host.create(rounds=[{"name": "cup", "games": 4, "starts": starts}], broker={"tls": True})
        async with host.serve():
            assert len(host.events("certificate_expires")) == warnings


async def test_an_entrant_that_restarts_takes_up_its_game(host, gate):
    host.create("ada")
    async with host.playing(games=1) as (_, games):
        first = host.connect("ada", gate.agent)
        await host.until(gate.reached.is_set)
        await host.stop(first)
        await asyncio.gather(games, host.connect("ada"))
    assert [seat.missed for seat in host.seats("ada")] == [0]


async def test_a_revoked_entrants_games_go_on_without_it(host, gate):
    host.create("ada", simultaneous=1)
    async with host.playing(games=4) as (_, games):
        host.connect("ada", gate.agent)
        await host.until(gate.reached.is_set)
        revoke_entrant(host.folder, "ada")
        await games
    assert [seat.missed for seat in host.seats("ada")] == [4, 6, 6, 6]


async def test_a_full_disk_ends_the_server_and_tells_no_score(host, caplog):
    caplog.set_level(logging.INFO, "adarena")
    host.create("ada", days=60)
    with pytest.raises(UserError, match="disk is full"):
        async with host.playing(games=4) as (server, games):
            [(pages,)] = server.store.query("PRAGMA page_count")
            server.store.query(f"PRAGMA max_page_count = {pages}")
            host.connect("ada")
            await games
    assert "with a score" not in caplog.text
    with Store(host.folder) as store:
        assert store.query("PRAGMA integrity_check") == [("ok",)]

    async with host.playing(games=4) as (_, games):
        await games
    assert len(host.records("round-1")) == 4


async def test_a_round_too_large_to_hold_is_refused_before_it_begins(host):
    host.create(*(f"team-{number}" for number in range(9)))
    with pytest.raises(UserError, match="at most 100,000"):
        async with host.playing(games=100_000) as (server, games):
            for connection in server.presence.connections.values():
                connection.patience = 0
            await games
    assert not host.rounds()


async def test_a_second_server_or_a_taken_port_is_refused(host, tmp_path):
    host.create()
    async with host.serve():
        with pytest.raises(UserError, match="another adarena command"):
            async with host.serve():
                pass
        other = type(host)(tmp_path / "other")
        other.create(broker={"port": host.port})
        with pytest.raises(UserError, match=f"cannot listen on 127.0.0.1 port {host.port}"):
            async with other.serve():
                pass


async def test_the_server_keeps_to_its_folder_when_the_working_one_changes(host, monkeypatch):
    host.create("ada")
    monkeypatch.chdir(host.folder.parent)
    async with serving(Path(host.folder.name), games=4, site_port=0) as server:
        monkeypatch.chdir(host.folder)  # As a house bidder's folder is, while it bids.
        host.connect("ada")
        await server.timetable.run()
    assert len(host.seats("ada")) == 4
