import contextlib
import gzip
import sqlite3
from pathlib import Path

import polars as pl
import pytest

from adarena.loading import load_agent
from adarena_protocol.errors import UserError
from adarena_server.export import export
from adarena_server.game.rules import load_rules
from adarena_server.referee import play_here
from adarena_server.replay import replay
from adarena_server.schedule import schedule
from adarena_server.store import FILE, Round, Store

RULES = load_rules().replace(days=10)


@pytest.fixture(scope="module")
def records():
    bidders = [load_agent(name) for name in ("dummy", "value", "margin", "pacer") * 2]
    return [play_here(RULES, f, bidders) for f in schedule("abcdefgh", RULES, 20, seed=1)]


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path / "odd ?#% [name]", write=True) as store:
        store.save_round(Round("tournament", RULES, 1, 20))
        yield store


def test_a_game_is_stored_whole_and_once(store, records):
    assert [store.add(records[0]), store.add(records[0])] == [True, False]
    with Store(store.folder) as reader:
        assert list(reader.records()) == records[:1]
        assert reader.rounds()["tournament"].rules == RULES


def test_a_full_disk_is_a_clear_error_that_leaves_no_part_of_a_game(store, records):
    [(pages,)] = store.query("PRAGMA page_count")
    store.query(f"PRAGMA max_page_count = {pages + 6}")
    with pytest.raises(UserError, match="disk is full"):
        for record in records:
            store.add(record)
    kept = len(store.numbers())
    assert list(store.records()) == records[:kept] != []
    assert store.query("SELECT count(*) FROM seats") == [(8 * kept,)]


def test_a_second_writer_is_refused(store):
    with pytest.raises(UserError, match="another adarena command"):
        Store(store.folder, write=True)


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("CREATE TABLE mine (x)", "not an AdArena store"),
        (
            "CREATE TABLE t (x); PRAGMA application_id = 0x41644172; PRAGMA user_version = 99",
            "newer",
        ),
    ],
)
def test_another_database_is_refused_and_left_alone(tmp_path, script, message):
    with contextlib.closing(sqlite3.connect(tmp_path / FILE)) as database:
        database.executescript(script)
    before = (tmp_path / FILE).read_bytes()
    with pytest.raises(UserError, match=message):
        Store(tmp_path, write=True)
    assert (tmp_path / FILE).read_bytes() == before


def test_a_replay_confirms_a_true_score_and_no_other(store, records):
    store.add(records[0])
    assert replay(RULES, store.record(1)) == (records[0].scores, True)
    store.query("UPDATE seats SET score = score + 0.01 WHERE seat = 3")
    assert not replay(RULES, store.record(1)).confirmed


def test_exported_tables_add_up_and_agree_across_formats(store, records):
    for record in records:
        store.add(record)
    out = store.folder / "export"
    assert sorted(export(store, out, ["csv", "parquet"])) == sorted(out.iterdir())
    queries = pl.read_parquet(out / "queries.parquet", glob=False)
    assert queries.equals(pl.read_csv(out / "queries.csv", schema=queries.schema, glob=False))
    assert queries.height == 20 * 10 * 8 * 16
    profit = (pl.col("revenue") - pl.col("cost")).sum()
    totals = queries.group_by("game", "seat", maintain_order=True).agg(profit)["revenue"]
    scores = pl.read_csv(out / "scores.csv", glob=False)["score"]
    assert totals.to_list() == pytest.approx(scores.to_list())
    assert scores.to_list() == [score for record in records for score in record.scores]


def test_a_store_of_format_1_opens_whole_and_replays(tmp_path):
    stored = Path(__file__).parent / "data/games-1.sqlite.gz"
    (tmp_path / FILE).write_bytes(gzip.decompress(stored.read_bytes()))
    with Store(tmp_path) as store:
        rules, records = store.rounds()["tournament"].rules, list(store.records())
        assert len(export(store, tmp_path / "export", ["csv"])) == 4
    assert [replay(rules, record).confirmed for record in records] == [True, True]
    assert (records[1].seats[0].agent, round(records[1].seats[0].score, 2)) == ("dummy-4", 188.81)
