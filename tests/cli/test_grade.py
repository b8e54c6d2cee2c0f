"""`adarena grade`, with real sandboxed processes and short games."""

import csv
import json
import shutil
import sqlite3
import sys
import zipfile
from contextlib import closing

import pytest
from distributed import LocalCluster

from adarena_server.results.standings import round_standings
from adarena_server.results.store import Store
from tests.conftest import Command

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the sandbox needs Linux")

AGENT = """
import random
from adarena import Agent, Bids, value_per_click

seen = set()

class Ours(Agent):
    def __init__(self):
        assert self.game.squashing not in seen, "I know this market"
        seen.add(self.game.squashing)

    def bid(self, report):
        {first}
        # Its bids depend on chance and on its earlier games, and must still be repeatable.
        share = {share} * (1 + 0.01 * len(seen)) * random.uniform(0.99, 1.01)
        return Bids(bid=share * value_per_click(self.game))
"""
OPTIONS = ("--games", 16, "--seed", 5, "--rules", "short.toml", "--class-list", "class.csv")


def hand_in(folder, name, share=0.2, first="pass"):
    (folder / name).mkdir(parents=True, exist_ok=True)
    (folder / name / "agent.py").write_text(AGENT.format(share=share, first=first))


def gradebook(folder):
    return list(csv.DictReader((folder / "gradebook.csv").read_text("utf-8-sig").splitlines()))


@pytest.fixture(scope="module")
def graded(tmp_path_factory):
    """A folder with a class in `in`, graded into `out`, and what the command printed."""
    folder = tmp_path_factory.mktemp("class")
    (folder / "short.toml").write_text("days = 8\nadvertisers = 4\nslots = 3\n")
    (folder / "class.csv").write_text("ID,Team\n1,good\n2,Good\n3,broken\n4,absent\n")
    hand_in(folder / "in", "good")
    hand_in(folder / "in", "idle", 0)
    hand_in(folder / "in", "flaky", 0.15, "assert report.day != 3, 'three'")
    hand_in(folder / "in", "raises", first="1 / 0")
    hand_in(folder / "in", "broken", first="def")
    with zipfile.ZipFile(folder / "in/copy.zip", "w") as archive:
        archive.writestr("work/agent.py", AGENT.format(share=0.2, first="mine = True"))
    (folder / "in/heir.py").write_text("from adarena_agents.champion import Champion\n")
    return folder, Command(folder).json("grade", "in", *OPTIONS, "--out", "out", "--workers", 2)


@pytest.fixture
def again(graded, tmp_path):
    """A command in a copy of that folder."""
    return Command(shutil.copytree(graded[0], tmp_path / "copy"))


def test_only_errors_reject_and_the_rest_are_ranked_without_meeting_a_market_twice(graded):
    _, result = graded
    reasons = {row["agent"]: row["reason"] for row in result["rejected"]}
    assert reasons.keys() == {"raises", "broken", "heir"}
    assert "SyntaxError" in reasons["broken"] and "ZeroDivisionError" in reasons["raises"]
    rows = {row["agent"]: row for row in result["standings"]}
    assert [row["rank"] for row in rows.values()] == [1, 2, 3, 4]
    assert rows["idle"]["rank"] == 4 and rows["idle"]["mean"] == 0
    assert rows["good"]["tier"] == rows["copy"]["tier"]
    missed = {name: (row["games"], row["missed"]) for name, row in rows.items()}
    assert missed == {"good": (16, 0), "copy": (16, 0), "idle": (16, 0), "flaky": (16, 16)}
    assert [(p["agent"], p["other"], p["kind"]) for p in result["similar"]].count(
        ("copy", "good", "bids")
    ) == 1


def test_each_student_has_a_row_and_each_team_a_report_that_names_no_rival(graded):
    folder, result = graded
    [good] = (row for row in result["standings"] if row["agent"] == "good")
    rows = [(row["ID"], row["status"], row["rank"]) for row in gradebook(folder / "out")[:4]]
    rank = str(good["rank"])
    assert rows == [
        ("1", "graded", rank),
        ("2", "graded", rank),
        ("3", "rejected", ""),
        ("4", "no submission", ""),
    ]
    report = (folder / "out/reports/flaky.txt").read_text()
    assert "16  AssertionError: three" in report
    assert not any(secret in report for secret in ("good", "idle", str(folder)))
    assert "SyntaxError" in (folder / "out/reports/broken.txt").read_text()


def test_the_folder_is_an_ordinary_store_that_records_the_snapshots(graded, again):
    assert again.json("replay", "out")["confirmed"]
    with Store(graded[0] / "out") as store:
        table = [(row.agent, row.mean, row.ci95) for row in round_standings(store, "class")]
        hashes = {seat.agent: seat.snapshot for seat in store.record(1).seats}
    assert table == [(row["agent"], row["mean"], row["ci95"]) for row in graded[1]["standings"]]
    assert hashes == {row["agent"]: row["snapshot"] for row in graded[1]["standings"]}


def test_lost_sittings_are_played_again_on_a_cluster_to_the_same_grades(graded, again):
    with closing(sqlite3.connect(again.folder / "out/games.sqlite")) as database, database:
        for table in ("games", "seats", "histories"):
            database.execute(f"DELETE FROM {table} WHERE game BETWEEN 9 AND 20")
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=1, **options) as cluster:
        resumed = again.json("grade", "in", "--out", "out", "--cluster", cluster.scheduler_address)
    assert resumed == graded[1]


def test_an_edit_is_refused_and_a_late_team_gets_the_house_score_of_its_twin(graded, again):
    hand_in(again.folder / "in", "broken")
    assert "other files for broken" in again.error("grade", "in", "--out", "out")
    assert "--seed 5" in again.error("grade", "in", "--out", "out", "--seed", 6)
    result = again.json("grade", "in/broken", "--out", "out", "--late")
    rows = {row["agent"]: row for row in result["standings"]}
    assert (rows["broken"]["rank"], rows["broken"]["late"]) == (None, True)
    assert rows["broken"]["house_mean"] == rows["good"]["house_mean"]
    for before in graded[1]["standings"]:
        assert [rows[before["agent"]][key] for key in ("rank", "mean")] == [
            before["rank"],
            before["mean"],
        ]
    assert "broken" not in [row["agent"] for row in result["rejected"]]
    students = [(row["ID"], row["status"]) for row in gradebook(again.folder / "out")]
    assert students[2:4] == [("3", "house only"), ("4", "no submission")]


def test_check_foretells_the_time_of_a_slow_team_and_what_shorter_runs_lose(again):
    hand_in(again.folder / "slow", "sloth", first="__import__('time').sleep(0.1)")
    done = again("grade", "slow", "--rules", "short.toml", "--games", 2000, "--check", "--json",
                 "--workers", 1)  # fmt: skip
    result = json.loads(done.stdout)
    assert result["seconds"] > (2000 + 500) * 8 * 0.1
    assert "1.4 times as wide" in done.stderr and "sloth" in done.stderr
    assert not (again.folder / "runs").exists()


def test_a_later_run_offers_the_same_environment_and_memory(again):
    offered = again.folder / "offered"
    offered.mkdir()
    (offered / "library.txt").touch()
    first = f"open({str(offered / 'library.txt')!r}).close()"
    hand_in(again.folder / "two", "ada", first=first)
    options = "--games", 4, "--rules", "short.toml", "--environment", "offered", "--memory", 900
    again.json("grade", "two", "--out", "new", "--workers", 1, *options)
    hand_in(again.folder / "two", "bob", first=first)
    hand_in(again.folder / "two", "ada", first="print('\\x1b[2J'); open('diary.txt', 'w')")
    result = again.json("grade", "two", "--out", "new", "--workers", 1, "--late")
    [rejected] = result["rejected"]
    assert rejected["agent"] == "ada" and "write only in tempfile" in rejected["reason"]
    report = (again.folder / "new/reports/ada.txt").read_text()
    assert "later files were rejected" in report and "[2J" in report and "\x1b" not in report
    assert "--memory 900" in again.error("grade", "two", "--out", "new", "--memory", 800)
