"""Hosted games while agents, the broker and the server are killed, on a line that garbles traffic.

The seed fixes which process is killed after how many games, and the line's dice. It cannot fix the
system's timing, so no two runs are the same in every detail. A second run does likewise to uploads.

`python -m benchmarks.faults GAMES` makes both at another size, which must be a multiple of 40.
"""

import asyncio
import contextlib
import dataclasses
import random
import re
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from adarena_protocol.address import Address
from adarena_server.results.replay import replay
from adarena_server.results.store import Store
from benchmarks._hosted import ROUND, Crew, broker_of, create, events, stored, until, until_stored
from benchmarks._upload_faults import upload_ordeal
from benchmarks.measure import Row, measure

PUBLISH = 3  # MQTT's packet type.
MISHAPS = ("dropped", "repeated", "delayed")
LONGEST_DELAY = 0.3


class BadLine:
    """A loopback proxy for the broker, which drops, repeats and delays published frames."""

    def __init__(self, port: int, chance: float, seed: int) -> None:
        self.mishaps = Counter[str]()
        self._port, self._chance, self._rng = port, chance, random.Random(seed)

    @contextlib.contextmanager
    def running(self) -> Iterator[int]:
        """Yields the port that agents connect to."""
        with asyncio.Runner() as runner:
            server = runner.run(asyncio.start_server(self._carry, "127.0.0.1", 0))
            loop = runner.get_loop()
            thread = threading.Thread(target=loop.run_forever)
            thread.start()
            try:
                yield server.sockets[0].getsockname()[1]
            finally:
                loop.call_soon_threadsafe(loop.stop)
                thread.join()
                server.close()

    async def _carry(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError, asyncio.CancelledError):
            from_broker, to_broker = await asyncio.open_connection("127.0.0.1", self._port)
            await asyncio.gather(self._relay(reader, to_broker), self._relay(from_broker, writer))

    async def _relay(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        def write(packet: bytes) -> None:
            if not writer.is_closing():
                writer.write(packet)

        with contextlib.closing(writer), contextlib.suppress(OSError, asyncio.IncompleteReadError):
            while packet := await _read_packet(reader):
                mishap = None
                if packet[0] >> 4 == PUBLISH and self._rng.random() < self._chance:
                    mishap = self._rng.choice(MISHAPS)
                    self.mishaps[mishap] += 1
                if mishap in (None, "repeated"):
                    write(packet)
                if mishap in ("repeated", "delayed"):
                    delay = self._rng.uniform(0, LONGEST_DELAY)
                    asyncio.get_running_loop().call_later(delay, write, packet)


async def _read_packet(reader: asyncio.StreamReader) -> bytes:
    header = await reader.readexactly(2)
    while header[-1] & 0x80:  # The length comes seven bits to a byte, lowest first.
        header += await reader.readexactly(1)
    length = sum((byte & 0x7F) << 7 * place for place, byte in enumerate(header[1:]))
    return header + await reader.readexactly(length)


@dataclass
class Outcome:
    """`faults` is empty if the competition came through."""

    kills: Counter[str]
    mishaps: Counter[str]
    faults: list[str]
    missed_by_victims: int


def ordeal(
    folder: Path, games: int, entrants: int, kills: int, chance: float, seed: int
) -> Outcome:
    """Up to eight entrants play `games`, and each of the three kinds of kill comes `kills` times.

    Only the second half of the entrants are ever killed, so the first half must miss no day.
    """
    rng = random.Random(seed)
    urls = create(folder, entrants, games, deadline=3.0, wait=60, simultaneous=min(16, games // 8))
    steady, victims = list(urls)[: entrants // 2], list(urls)[entrants // 2 :]
    plan = rng.sample(["agent", "broker", "server"], counts=[kills] * 3, k=3 * kills)
    moments = sorted(rng.sample(range(1, games * 3 // 4), len(plan)))
    line = BadLine(Address.parse(urls[steady[0]]).port, chance, seed)
    done = Counter[str]()
    seeds: set[tuple[int, int]] = set()

    with line.running() as port, Crew(folder) as crew:

        def start_agent(name: str):
            url = dataclasses.replace(Address.parse(urls[name]), port=port).url
            return crew.start(name, "adarena_cli", "connect", "value", "--url", url)

        def reach(count: int) -> None:
            until_stored(folder, count, server, crew.log("server"))

        server = crew.start("server", "adarena_cli", "serve", folder)
        agents = {name: start_agent(name) for name in urls}
        for kind, moment in zip(plan, moments, strict=True):
            reach(min(max(moment, stored(folder) + 1), games))
            until(lambda: broker_of(server), "the broker")  # noqa: B023 (it is called at once)
            time.sleep(rng.uniform(0, 0.1))
            name = rng.choice(victims)
            if stored(folder) == games:
                break
            crew.look()
            seeds |= _seeds(folder)
            target = {"agent": agents[name], "broker": broker_of(server), "server": server}[kind]
            target.kill()
            done[kind] += 1
            if kind == "agent":
                agents[name] = start_agent(name)
            elif kind == "server":
                server.wait()
                server = crew.start("server", "adarena_cli", "serve", folder)

        reach(games)
        until(lambda: events(folder, "round_ended"), "the round's end")
        crew.look()
        faults = [f"{name} failed" for name, agent in agents.items() if agent.wait(60)]
        server.terminate()
        server.wait(60)
        with contextlib.suppress(TimeoutError):
            until(lambda: not crew.survivors(), "the last processes", 10)
        faults += [f"{process} was left running" for process in crew.survivors()]
        if "Traceback" in crew.log("server").read_text():
            faults.append("the server printed a traceback")
        told = {name: _scores_told(crew.log(name)) for name in urls}

    if not seeds <= _seeds(folder):
        faults.append("a stored game was lost or replaced")
    missed = _inspect(folder, games, told, faults)
    faults += [f"{name} missed {missed[name]} days" for name in steady if missed[name]]
    return Outcome(done, line.mishaps, faults, sum(missed[name] for name in victims))


def _seeds(folder: Path) -> set[tuple[int, int]]:
    with Store(folder) as store:
        return set(store.query("SELECT game, seed FROM games"))


def _scores_told(log: Path) -> Counter[str]:
    return Counter(re.findall(r"with a score of (\S+)", log.read_text()))


def _inspect(
    folder: Path, games: int, told: dict[str, Counter[str]], faults: list[str]
) -> Counter[str]:
    """Add to `faults` whatever is wrong with the stored games, and count each agent's misses."""
    missed = Counter[str]()
    capacities = {name: Counter[int]() for name in told}
    with Store(folder) as store:
        rules = store.rounds()[ROUND].rules
        if store.numbers() != list(range(1, games + 1)):
            faults.append("the stored games are not the scheduled ones")
        for record in store.records():
            if not replay(rules, record).confirmed:
                faults.append(f"game {record.fixture.number} does not replay")
            for seat in record.seats:
                if seat.agent in told:
                    missed[seat.agent] += seat.missed
                    capacities[seat.agent][seat.capacity] += 1
                    told[seat.agent][f"{seat.score:.2f}"] -= 1
    fair = Counter(rules.capacities * (games // len(rules.capacities)))
    faults += [f"{name} had {dict(had)}" for name, had in capacities.items() if had != fair]
    faults += [f"{name} was told a score that is not stored" for name in told if +told[name]]
    return missed


def _listed(counts: Counter[str]) -> str:
    return ", ".join(f"{kind} {count}" for kind, count in sorted(counts.items()))


def run(quick: bool, games: int = 10_000) -> list[Row]:
    games = 120 if quick else games
    kills = max(2, min(games // 100, 20))
    with (
        tempfile.TemporaryDirectory() as folder,
        measure("Fault run", "MQTT, Mosquitto", games, "game") as connected,
    ):
        outcome = ordeal(Path(folder), games, entrants=8, kills=kills, chance=0.005, seed=1)
    if outcome.faults:
        raise RuntimeError("; ".join(outcome.faults))
    connected.note = (
        f"kills: {_listed(outcome.kills)}; frames {_listed(outcome.mishaps)}; none lost or "
        f"doubled, all replay; killed agents missed {outcome.missed_by_victims} days, and the "
        "others none"
    )
    with (
        tempfile.TemporaryDirectory() as folder,
        measure("Fault run", "uploads, sandbox", 2 * games, "game") as submitted,
    ):
        result = upload_ordeal(Path(folder), games, 8 if games < 2000 else 40, kills, seed=1)
    if result.faults:
        raise RuntimeError("; ".join(result.faults))
    submitted.note = (
        f"kills: {_listed(result.kills)}; all {result.uploads} acknowledged uploads kept; "
        f"{result.games} games equal their undisturbed repeat"
    )
    return [connected, submitted]


if __name__ == "__main__":
    for row in run(quick=False, games=int(sys.argv[1])):
        print(f"{row.interface}: {row.wall:.0f} s, {row.cpu:.0f} s of CPU; {row.note}")
