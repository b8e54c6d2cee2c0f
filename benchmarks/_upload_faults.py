"""Uploads, and then a round of them, while the server, its site and its referees are killed."""

import contextlib
import random
import time
import tomllib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import psutil
import tomli_w

from adarena.snapshot import freeze
from adarena.submit import submit
from adarena_protocol.errors import UserError
from adarena_server.files import write_atomically
from adarena_server.hosting.competition import FILE, quiet_port
from adarena_server.hosting.uploads.versions import Versions
from adarena_server.results.store import Store
from benchmarks._hosted import ROUND, Crew, create, events, stored, until, until_stored

AGENT = """\
from adarena import Agent, Bids

class Mine(Agent):
    def bid(self, report):
        return Bids(bid=[{}] * 16)
"""
SEATS = 8
PATIENCE = 600  # Seconds for any one step.


class UploadOutcome(NamedTuple):
    kills: Counter[str]
    uploads: int
    games: int
    faults: list[str]


def upload_ordeal(
    folder: Path, games: int, entrants: int, kills: int, seed: int, days: int = 60
) -> UploadOutcome:
    """Entrants upload during each of `kills` kills, and as many kills come during the round.

    The round is then played again undisturbed, on the same markets, and must give the same scores.
    """
    rng, done, faults = random.Random(seed), Counter[str](), []
    settings = {
        "rules": "rules.toml",
        "rounds": [],
        "submissions": {"open": True, "per_hour": 1000},
        "site": {"port": quiet_port()},
    }
    urls = create(folder, entrants, games, **settings)
    (folder / "rules.toml").write_text(f'base = "tac2010"\ndays = {days}\n')
    written = tomllib.loads((folder / FILE).read_text())
    acknowledged = {}

    def upload(name: str, bid: float) -> None:
        (path := folder / f"{name}.py").write_text(AGENT.format(bid))

        def attempt() -> bool:
            with contextlib.suppress(UserError):  # The kill came before the acknowledgement.
                receipt = submit(path, urls[name])
                acknowledged[name, receipt.version] = receipt
                return True
            return False

        until(attempt, f"an upload of {name}", PATIENCE)

    with Crew(folder) as crew, ThreadPoolExecutor(entrants) as entrants_at_work:
        server = crew.start("server", "adarena_cli", "serve", folder)

        def kill(kind: str) -> None:
            nonlocal server
            crew.look()
            victims = [server] if kind == "server" else _children(server, kind)
            for victim in victims[:1]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    victim.kill()
                    done[kind] += 1
            if kind == "server":
                server.wait()
                server = crew.start("server", "adarena_cli", "serve", folder)

        def reach(count: int) -> None:
            until_stored(folder, count, server, crew.log("server"), PATIENCE)

        until(lambda: events(folder, "serving"), "the server", PATIENCE)
        versions = Versions(folder)
        for turn in range(kills):
            names = rng.sample(list(urls), min(entrants, SEATS) if turn else entrants)
            uploads = [entrants_at_work.submit(upload, n, rng.uniform(0.5, 1.5)) for n in names]
            until(lambda: versions.pending(), "an upload", PATIENCE)
            time.sleep(rng.uniform(0, 0.1))
            kill(("server", "site")[turn % 2])
            for each in uploads:
                each.result()

        plan = {"name": ROUND, "submitted": True, "games": games * SEATS // max(entrants, SEATS)}
        again = {"name": "again", "submitted": True, "same_markets_as": ROUND}
        write_atomically(folder / FILE, tomli_w.dumps(written | {"rounds": [plan, again]}))
        for turn, moment in enumerate(sorted(rng.sample(range(1, games // 2), kills))):
            reach(moment)
            kill(("server", "referee")[turn % 2])
            reach(min(stored(folder) + 1, games))
        reach(games)
        until(lambda: _has_ended(folder, "again"), "the round's repeat", PATIENCE + games)
        crew.look()
        server.terminate()
        server.wait(60)
        with contextlib.suppress(TimeoutError):
            until(lambda: not crew.survivors(), "the last processes", 10)
        faults += [f"{process} was left running" for process in crew.survivors()]
        if "Traceback" in crew.log("server").read_text():
            faults.append("the server printed a traceback")

    for (name, number), receipt in acknowledged.items():
        kept = versions.get(name, number)
        if not (
            kept and receipt.accepted and (kept.hash, kept.state) == (receipt.hash, "accepted")
        ):
            faults.append(f"version {number} of {name} is lost or rejected: {receipt.findings}")
        elif freeze(versions.snapshot(name, kept.hash).folder, folder / "check").hash != kept.hash:
            faults.append(f"the files of version {number} of {name} are damaged")
    with Store(folder) as store:
        sql = "SELECT agent, score, missed FROM games JOIN seats USING (game) WHERE round = ? "
        first, second = (store.query(sql + "ORDER BY game, seat", r) for r in (ROUND, "again"))
    if first != second:
        faults.append("the round that was disturbed differs from its repeat")
    if any(missed for *_, missed in first):
        faults.append("an upload missed a day")
    return UploadOutcome(done, len(acknowledged), stored(folder), faults)


def _has_ended(folder: Path, round: str) -> bool:
    return any(event["round"] == round for event in events(folder, "round_ended"))


def _children(server: psutil.Process, kind: str) -> list[psutil.Process]:
    sign, found = {"site": "multiprocessing.spawn", "referee": "popen_loky_posix"}[kind], []
    for child in server.children():
        with contextlib.suppress(psutil.NoSuchProcess):
            found += [child] * (sign in " ".join(child.cmdline()))
    return found
