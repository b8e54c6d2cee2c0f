"""A hosted competition in real processes, for the load and fault runs.

Run as a module, it connects an agent for each URL on standard input, all in one process.
"""

import asyncio
import contextlib
import json
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import psutil
import tomli_w

from adarena.client import connect
from adarena_protocol.errors import UserError

ROUND = "trial"


def create(folder: Path, entrants: int, games: int, **settings: object) -> dict[str, str]:
    """A competition of one round, with `games` each. Returns the entrants' URLs."""
    from adarena_server.hosting.accounts import add_entrants
    from adarena_server.hosting.competition import FILE, quiet_port

    folder.mkdir(exist_ok=True)
    competition = {
        "house": ["dummy"],
        "ladder": {"open": False},
        "rounds": [{"name": ROUND, "games": games}],
        "broker": {"port": quiet_port()},
        "site": {"port": 0},
        **settings,
    }
    (folder / FILE).write_text(tomli_w.dumps(competition))
    return add_entrants(folder, [f"team-{number:03}" for number in range(entrants)])


class Crew(contextlib.AbstractContextManager["Crew"]):
    """Starts processes, keeps track of all their descendants, and leaves none behind."""

    def __init__(self, logs: Path) -> None:
        self._logs = logs
        self._started: list[psutil.Popen] = []
        self._seen: set[psutil.Process] = set()

    def start(self, log: str, *arguments: object, lines: str = "") -> psutil.Popen:
        """Run a Python module, appending what it prints to the log of this name."""
        with self.log(log).open("ab") as output:
            process = psutil.Popen(
                [sys.executable, "-m", *map(str, arguments)],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                cwd=Path(__file__).parent.parent,
            )
        with process.stdin:
            process.stdin.write(lines.encode())
        self._started.append(process)
        return process

    def log(self, name: str) -> Path:
        return self._logs / f"{name}.log"

    def look(self) -> None:
        for process in self._started:
            if process.poll() is None:
                with contextlib.suppress(psutil.NoSuchProcess):
                    self._seen.update([process, *process.children(recursive=True)])

    def survivors(self) -> list[psutil.Process]:
        alive = []
        for process in self._seen:
            with contextlib.suppress(psutil.NoSuchProcess):
                if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                    alive.append(process)
        return alive

    def __exit__(self, *_: object) -> None:
        self.look()
        for process in self.survivors():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        for process in self._started:
            process.wait()


def broker_of(server: psutil.Process) -> psutil.Process | None:
    with contextlib.suppress(psutil.NoSuchProcess):
        return next((child for child in server.children() if child.name() == "mosquitto"), None)
    return None


def stored(folder: Path) -> int:
    """How many games of the round are finished."""
    from adarena_server.results.store import Store

    with contextlib.suppress(UserError), Store(folder) as store:
        return int(store.query("SELECT count(*) FROM games WHERE round = ?", ROUND)[0][0])
    return 0


def events(folder: Path, name: str) -> list[dict[str, object]]:
    """The server's log entries of this kind."""
    from adarena_server.hosting.telemetry import LOG

    lines = (folder / LOG).read_text().split("\n")[:-1] if (folder / LOG).exists() else []
    return [json.loads(line) for line in lines if f'"event":"{name}"' in line]


def until(condition: Callable[[], object], what: str, seconds: float = 120) -> None:
    end = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > end:
            raise TimeoutError(f"waited {seconds:g} s for {what}")
        time.sleep(0.05)


def until_stored(
    folder: Path, games: int, server: psutil.Popen, log: Path, seconds: float = 120
) -> None:
    """Wait for this many games, for as long as the next one comes within `seconds`."""

    def has_more_than(count: int) -> bool:
        if server.poll() is not None:
            raise RuntimeError(f"the server ended:\n{log.read_text()[-3000:]}")
        return stored(folder) > count

    while (count := stored(folder)) < games:
        until(partial(has_more_than, count), f"game {count + 1}", seconds)


async def _connect_all(agent: str) -> None:
    await asyncio.gather(*(connect(agent, url) for url in sys.stdin.read().split()))


if __name__ == "__main__":
    asyncio.run(_connect_all(sys.argv[1]))
