"""An assignment from hand-out to gradebook, with real commands, TLS, the sandbox and a browser."""

import csv
import dataclasses
import json
import subprocess
from datetime import UTC, datetime, timedelta

import pytest
import tomli_w
from playwright.sync_api import expect, sync_playwright

from adarena.submit import submit
from adarena_protocol.address import Address
from adarena_protocol.errors import UserError
from adarena_server.files import write_atomically
from adarena_server.hosting.accounts import host_secret
from adarena_server.hosting.competition import FILE, quiet_port
from adarena_server.results.store import Store
from benchmarks._hosted import events, until
from tests.conftest import Command
from tests.server.web.conftest import QUIET

AGENT = """\
from adarena import Agent, Bids

class Mine(Agent):
    def bid(self, report):
        print("<b>thinking</b>")
        if report.day == {fails}:
            raise KeyError("<i>my own bug</i>")
        return Bids(bid=[{bid}] * 16)
"""
CLASS = "Team,Student ID,Email\nada,007,a@example.edu\nada,008,b@example.edu\nbob,009,\ncy,010,\n"


class Course:
    def __init__(self, home):
        self.home, self.folder, self.adarena = home, home / "course", Command(home)
        self.folder.mkdir()
        (self.folder / "rules.toml").write_text('base = "tac2010"\ndays = 5\n')
        self.settings = {
            "rules": "rules.toml",
            "wait": 3,
            "house": ["dummy"],
            "submissions": {"open": True},
            "broker": {"port": quiet_port(), "tls": True},
            "site": {"port": 0, "tls": True},
        }
        self.plan()
        (home / "class.csv").write_text(CLASS)
        added = self.adarena.json("entrant", "add", "course", "class.csv")["entrants"]
        self.urls = {row["name"]: row["url"] for row in added}

    def plan(self, *rounds):
        write_atomically(self.folder / FILE, tomli_w.dumps(self.settings | {"rounds": rounds}))

    def agent(self, name, bid=1.0, fails=None):
        (self.home / name).write_text(AGENT.format(bid=bid, fails=fails))
        return self.home / name

    def seats(self, round):
        with Store(self.folder) as store:
            sql = "SELECT agent, score, snapshot FROM games JOIN seats USING (game) WHERE round = ?"
            return store.query(sql + " ORDER BY game, seat", round)

    def await_end(self, round):
        until(lambda: round in [e["round"] for e in events(self.folder, "round_ended")], round, 250)


@pytest.fixture(scope="module")
def course(tmp_path_factory, mosquitto_path):
    """A server at which ada has had version 1 accepted."""
    course = Course(tmp_path_factory.mktemp("assignment"))
    line = course.adarena.line("serve", "course")
    with subprocess.Popen(line, cwd=course.home) as course.server:
        try:
            until(lambda: events(course.folder, "broker_up"), "the server", 250)
            course.site = events(course.folder, "serving")[0]["site"]
            course.agent("first.py", fails=3)
            course.first = course.adarena.json("submit", "first.py", "--url", course.urls["ada"])
            yield course
        finally:
            course.server.terminate()


def test_an_assignment(course, chromium_path):
    first, adarena = course.first, course.adarena
    assert (first["accepted"], first["version"], first["playing"]) == (True, 1, 1)
    assert [finding["level"] for finding in first["findings"]] == ["warning"]
    assert "my own bug" in first["findings"][0]["text"] and "thinking" in first["log"]

    ada = Address.parse(course.urls["ada"])
    by_site = dataclasses.replace(ada, scheme="wss", port=int(course.site[:-1].split(":")[-1]))
    (course.home / "broken.py").write_text("import not_installed\n")
    done = adarena("submit", "broken.py", "--url", by_site.url, "--json", check=False)
    broken = json.loads(done.stdout)
    assert (done.returncode, broken["accepted"], broken["playing"]) == (1, False, 1)
    assert "not_installed" in broken["findings"][0]["text"]
    for address in ada, by_site:
        with pytest.raises(UserError, match="pin"):
            submit(course.home / "first.py", dataclasses.replace(address, pin="0" * 64).url)
        with pytest.raises(UserError, match="password"):
            submit(course.home / "first.py", dataclasses.replace(address, password="x").url)

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium_path, args=QUIET)
        page = browser.new_page(ignore_https_errors=True, viewport={"width": 390, "height": 800})
        page.set_default_timeout(120_000)
        expect.set_options(timeout=120_000)
        faults = []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: faults.append(line.text))
        as_entrant(course, page)
        play_rounds(course)
        as_host(course, page)
        assert faults == []

    course.server.terminate()
    assert course.server.wait(60) == 130
    result = adarena.json("serve", "course", "--games", 8, "--submitted")
    table = {row["agent"]: row for row in result["standings"] if row["rank"]}
    assert {name: row["games"] for name, row in table.items()} == {"ada": 8, "bob": 8}


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def sign_in(page, secret):
    page.get_by_label("Your URL or password").fill(secret)
    page.keyboard.press("Enter")


def as_entrant(course, page):
    page.goto(course.site)
    page.get_by_role("link", name="How to enter").click()
    expect(page.locator("main")).to_contain_text("pip install adarena-")
    assert fits(page)
    page.get_by_role("link", name="sign in").click()
    sign_in(page, course.urls["ada"])
    expect(page.locator("#version-2")).to_contain_text("not_installed")
    page.get_by_label("Your agent").set_input_files(course.agent("third.py", bid=0.77))
    page.get_by_role("button", name="Upload").click()
    expect(page.locator("#version-3 .badge")).to_have_text("plays")  # With no reload.

    until(lambda: [a for a, *_ in course.seats("ladder-1")].count("ada@v3") == 4, "the ladder")
    hashes = {agent: hash for agent, _, hash in course.seats("ladder-1") if "@" in agent}
    assert hashes["ada@v1"] == course.first["hash"] != hashes["ada@v3"]
    page.get_by_role("button", name="Play version 1").click()
    expect(page.locator("#version-1")).to_contain_text("in 4 games, 4 days missed")
    expect(page.locator("#version-1 .badge")).to_have_text("plays")
    expect(page.locator("pre")).to_contain_text('raise KeyError("<i>my own bug</i>")')
    assert fits(page)
    log = page.request.get(f"{course.site}me/versions/1/ladder.txt").text()
    assert "<b>thinking</b>" in log and "my own bug" in log and str(course.folder) not in log

    game = page.locator("a[href*='games/']", has_text="Game").last.get_attribute("href")
    own = page.request.get(f"{course.site}{game}").text()
    page.get_by_role("button", name="Sign out").click()
    expect(page.locator("h1")).to_have_text("Sign in")
    public = page.request.get(f"{course.site}{game}").text()
    assert "raise KeyError" in own and "raise KeyError" not in public


def play_rounds(course):
    """Bob is late. The round is then played again, and with each team alone against the house."""
    cup = {"name": "cup", "submitted": True, "games": 8, "closes": datetime.now(UTC)}
    course.plan(cup | {"extensions": {"cy": datetime.now(UTC) + timedelta(days=1)}})
    until(lambda: events(course.folder, "round_awaits"), "the extension")
    late = submit(course.agent("bob.py", bid=0.5), course.urls["bob"])
    assert (late.accepted, late.late_for) == (True, {"cup": late.version})
    again = {"name": "again", "submitted": True, "same_markets_as": "cup"}
    course.plan(cup, again, again | {"name": "alone", "against_house": True, "entrants": ["ada"]})
    course.await_end("alone")
    assert len(course.seats("cup")) == 64 and course.seats("cup") == course.seats("again")
    assert {hash for a, _, hash in course.seats("cup") if a == "ada"} == {course.first["hash"]}
    assert {a for a, *_ in course.seats("alone") if not a.startswith("house-")} == {"ada"}


def as_host(course, page):
    sign_in(page, host_secret(course.folder))
    rows = page.locator(".roll > li")
    expect(rows.locator(".badge")).to_have_text(["failing", "absent", "ready"])
    expect(rows.first).to_contain_text("KeyError: '<i>my own bug</i>'")
    assert fits(page)
    page.get_by_role("link", name="cup", exact=True).click()
    expect(page.locator("#gradebook h2")).to_have_text("Gradebook of cup")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download as CSV").click()
    sheet = download.value.path().read_text("utf-8-sig")
    grades = list(csv.DictReader(sheet.splitlines()))
    assert [(row["Student ID"], row["late"], bool(row["rank"])) for row in grades] == [
        ("007", "False", True),
        ("008", "False", True),
        ("009", "True", True),
        ("010", "", False),
    ]
    assert grades[3]["status"] == "no submission"
    assert page.request.get(f"{course.site}api/standings").json()["round"] == "again"
    assert grades[0]["house_mean"] and not grades[2]["house_mean"]
    written = course.adarena.json("gradebook", "course", "--round", "cup")
    assert (course.home / written["file"]).read_text("utf-8-sig") == sheet
    assert written["similar"] == []
    report = page.request.get(f"{course.site}me/rounds/cup/report.txt?entrant=ada").text()
    assert "AdArena report for ada" in report and "House score" in report
