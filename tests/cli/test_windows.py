"""The author's commands on Windows Python, under Wine. `.ci/wine` installs it, and runs these."""

import json
import os
import re
import subprocess
import urllib.request
from urllib.parse import urljoin

import psutil
import pytest

from adarena.scaffold import create
from benchmarks._hosted import until
from tests.conftest import Command, living

pytestmark = [pytest.mark.wine, pytest.mark.timeout(1200)]

SHORT = ("--rules", "short.toml", "--seed", 1)
RIVALS = ("value", "pacer")
PIPED = """
import json, sys
for line in sys.stdin:
    if json.loads(line)["type"] == "report":
        print('{"bid": 0.4}', flush=True)
"""
FAULTY = """
import os
from adarena import Agent, Bids

class Faulty(Agent):
    def bid(self, report):
        print("день", report.day)
        if report.day == 3:
            %s
        return Bids(bid=0.3)
"""


class WindowsCommand(Command):
    def line(self, *arguments):
        return ["wine", os.environ["WINDOWS_ADARENA"], *map(str, arguments)]

    def start(self, *arguments):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(self.line(*arguments), cwd=self.folder, text=True, **pipes)

    def __call__(self, *arguments, check=True):
        with self.start(*arguments) as process:
            printed = process.communicate()
        assert not check or process.returncode == 0, printed
        return subprocess.CompletedProcess(arguments, process.returncode, *printed)


@pytest.fixture
def windows(tmp_path):
    (tmp_path / "short.toml").write_text("days = 8\nadvertisers = 3\n")
    create(tmp_path / "mine")
    return WindowsCommand(tmp_path)


def scores(result):
    return {row["agent"]: (round(row["mean"], 4), row["missed"]) for row in result["standings"]}


def test_new_check_and_compare(windows):
    windows("new", "fresh")
    assert windows.json("check", r"fresh\agent.py", *SHORT)["ok"]
    assert "mine" in windows("compare", "mine", "dummy", "--games", 4, *SHORT).stdout


def test_a_tournament_gives_linuxs_scores_and_can_be_viewed(windows, adarena):
    played = windows.json("tournament", "mine", *RIVALS, "--games", 4, *SHORT, "--out", "a")
    assert scores(played) == scores(
        adarena.json("tournament", "mine", *RIVALS, "--games", 4, *SHORT)
    )
    windows("view", "a", "--html", "a.html")
    with windows.start("view", "a", "--port", 0, "--json") as site:
        try:
            url = json.loads(site.stdout.readline())["url"]
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            assert b"Standings" in direct.open(url).read()
            page = direct.open(f"{url}games/1").read().decode()
            download = re.search(r'href="([^"]*\.sqlite[^"]*)"', page)[1]
            assert direct.open(urljoin(url, download)).read().startswith(b"SQLite")
        finally:
            site.kill()


def test_a_hang_or_a_crash_costs_only_its_own_days(windows, tmp_path):
    (tmp_path / "hangs.py").write_text(FAULTY % "while True: pass")
    (tmp_path / "dies.py").write_text(FAULTY % "os._exit(3)")
    (tmp_path / "piped.py").write_text(PIPED)
    python = os.environ["WINDOWS_ADARENA"].replace("Scripts/adarena", "python").replace("/", "\\")
    agents = ("hangs=hangs.py", "dies=dies.py", f"piped=pipe:Z:{python} piped.py")
    played = windows.json(
        "tournament", *agents, "--games", 1, "--deadline", 1, *SHORT, "--out", "a"
    )
    missed = {name: days > 0 for name, (_, days) in scores(played).items()}
    assert missed == {"hangs": True, "dies": True, "piped": False}
    assert "день 2" in (tmp_path / "a" / "logs" / "dies.log").read_text()


def test_a_killed_tournament_leaves_no_process(windows, tmp_path):
    def inside():
        found = psutil.process_iter(["cwd", "name"])
        return [
            p for p in found if p.info["name"] == "python.exe" and p.info["cwd"] == str(tmp_path)
        ]

    with windows.start("tournament", "mine", *RIVALS, "--games", 100_000, *SHORT) as command:
        assert any(line.startswith("Games 1/") for line in command.stderr)  # Wine may speak first.
        family = inside()
        command.kill()
    assert len(family) > 3
    assert not living(family)


def test_connect_and_submit_reach_a_host_on_linux(windows, adarena, tmp_path, mosquitto_path):
    adarena("init", "course", "--rules", tmp_path / "short.toml")
    settings = tmp_path / "course" / "competition.toml"
    settings.write_text(settings.read_text().replace("wait = 20", "wait = 600"))  # Wine is slow.
    url = adarena("entrant", "add", "course", "ada").stdout.strip()
    serve = adarena.line("serve", "course", "--games", 4, "--stay", "--port", 0)
    with (
        (tmp_path / "log").open("w") as log,
        subprocess.Popen(serve, cwd=tmp_path, stdout=log, stderr=log) as server,
    ):
        try:
            until(lambda: "broker is up" in (tmp_path / "log").read_text(), "the server")
            assert "Game" in windows("connect", "mine", "--url", url).stderr
            assert windows.json("submit", "mine", "--url", url)["accepted"]
        finally:
            server.terminate()


def test_hosting_and_the_sandbox_say_that_they_need_linux(windows):
    assert "needs Linux" in windows.error("serve", "course")
    assert "needs Linux" in windows.error("tournament", "--sandbox", "mine")
