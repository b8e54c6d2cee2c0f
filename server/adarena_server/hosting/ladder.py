"""The practice ladder: blocks of games for whoever is connected, and for the others' uploads."""

import asyncio
import math
import random
import shutil
import time
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from typing import Final

from adarena_server.game.rules import Rules
from adarena_server.game.seeds import new_seed
from adarena_server.hosting.competition import LADDER
from adarena_server.hosting.connection import EntrantConnection
from adarena_server.hosting.dispatcher import Dispatcher, SeatedUpload
from adarena_server.hosting.edits import CompetitionFile
from adarena_server.hosting.house import House
from adarena_server.hosting.presence import TICK, Presence
from adarena_server.hosting.round_book import RoundBook
from adarena_server.hosting.telemetry import tell, warn
from adarena_server.hosting.uploads.validator import Validator
from adarena_server.hosting.uploads.versions import Version, ladder_logs
from adarena_server.processes.sandbox import Sandbox
from adarena_server.referee.agent_log import AgentLog
from adarena_server.referee.records import Fixture, GameRecord
from adarena_server.results.store import Round
from adarena_server.running.arena import Arena
from adarena_server.running.roster import Entry, Setup
from adarena_server.running.schedule import schedule

# The fewest seconds between two blocks that an entrant gets by connecting anew.
NEWCOMER_PAUSE: Final = 20.0
# The most blocks that an entrant can get by connecting anew. Each beat allows one more.
MAX_NEWCOMER_BLOCKS: Final = 20
SPARE_BYTES: Final = 10**9  # With less free disk than this the ladder pauses, for the rounds' sake.
# The blocks that an entrant may have unfinished, so that one slow rival does not hold it up.
OPEN_BLOCKS: Final = 3
# The most blocks with uploads that run at once. Each may have a sandboxed process in every seat.
TABLES_WITH_UPLOADS: Final = 2


class Ladder:
    """An entrant is drawn for a whole block, with each capacity in it, and all of the block counts.

    Drawn game by game, it could leave when only its smallest capacity was still to come.

    Attributes:
        paused: The disk is nearly full.
    """

    def __init__(
        self,
        file: CompetitionFile,
        book: RoundBook,
        presence: Presence,
        dispatcher: Dispatcher,
        house: House,
        validator: Validator,
        tasks: asyncio.TaskGroup,
    ) -> None:
        self._file, self._book, self._presence = file, book, presence
        self._dispatcher, self._house, self._tasks = dispatcher, house, tasks
        self.paused = False
        self._validator = validator
        self._upload_tables: list[list[Version]] = []
        self._round: Round | None = None
        self._blocks: set[asyncio.Task[None]] = set()
        self._open_blocks = Counter[str]()
        self._extra_blocks = Counter[str]()
        self._drawn: dict[str, float] = {}
        for round in book.unfinished():
            if round.is_ladder:
                self.end()
                self._round = round
        self._beat = -math.inf  # When everyone was last drawn.
        self._pruning = asyncio.Lock()
        self.review()

    def review(self) -> None:
        """End the present ladder if its time is up, or if the host has changed its terms."""
        if (round := self._round) and (
            time.time() > round.settings["ends"]
            or round.rules != self._book.rules
            or not self._file.competition.ladder.open
        ):
            self.end()
        self._tasks.create_task(self._prune())

    async def _prune(self) -> None:
        async with self._pruning:
            if keep := self._file.competition.ladder.keep:
                rounds = self._book.rounds.values()
                for round in [each for each in rounds if each.is_ladder and not each.open][:-keep]:
                    await self._delete(round)

    async def _delete(self, round: Round) -> None:
        """Delete a ladder, and the uploads' logs that have not grown since its last game."""
        store = self._book.store
        [(end,)] = store.query("SELECT max(finished) FROM games WHERE round = ?", round.name)
        for log in ladder_logs(store.folder).glob("*.log"):
            if log.stat().st_mtime <= (end or 0):
                log.unlink()
        await self._book.delete(round.name)

    async def run(self, until: Callable[[], bool]) -> None:
        """Draw everyone at each beat, so that they meet, and a newcomer at once."""
        while not until():
            self.review()
            now, settings = time.monotonic(), self._file.competition.ladder
            if settings.open and self._presence.open and self._has_room():
                due = [
                    connection
                    for connection in self._presence.online
                    if self._open_blocks[connection.name] < (1 if connection.slow else OPEN_BLOCKS)
                ]
                if now >= self._beat + settings.every:
                    self._beat = now
                    self._extra_blocks -= Counter(self._extra_blocks.keys())
                else:
                    due = [connection for connection in due if self._is_new(connection, now)]
                    self._extra_blocks.update(connection.name for connection in due)
                names = random.sample([connection.name for connection in due], len(due))
                self._drawn.update(dict.fromkeys(names, now))
                tables = math.ceil(len(names) / self._book.rules.advertisers)
                for table in range(tables):
                    self._draw(names[table::tables], now)
                self._draw([], now)
            await asyncio.sleep(TICK)

    def _due_uploads(self, count: int) -> list[Version]:
        """Of entrants who are not connected, longest waiting first. A new one is due at once."""
        if len(self._upload_tables) >= TABLES_WITH_UPLOADS or not self._validator.sandbox:
            return []
        connections = self._presence.connections
        busy = {version.entrant for table in self._upload_tables for version in table}
        due = [
            version
            for name, version in self._validator.playing.items()
            if name in connections and not connections[name].link.online and name not in busy
            if self._drawn.get(version.agent, -math.inf) < self._beat
        ]
        random.shuffle(due)
        return sorted(due, key=lambda version: self._drawn.get(version.agent, -math.inf))[:count]

    def _has_room(self) -> bool:
        free = shutil.disk_usage(self._book.store.folder).free
        if free < SPARE_BYTES and not self.paused:
            text = f"The ladder pauses, to leave the disk's last {free / 1e6:,.0f} MB to the rounds"
            warn("ladder_paused", text, free=free)
        self.paused = free < SPARE_BYTES
        return not self.paused

    def _is_new(self, connection: EntrantConnection, now: float) -> bool:
        """With no limit, one agent that keeps restarting would fill the disk."""
        drawn = self._drawn.get(connection.name, -math.inf)
        spent = self._extra_blocks[connection.name] >= MAX_NEWCOMER_BLOCKS
        return connection.arrived > drawn and now > drawn + NEWCOMER_PAUSE and not spent

    def end(self) -> None:
        """End the present ladder, once the blocks that it has drawn are played."""
        round, blocks = self._round, self._blocks
        self._round, self._blocks, self._beat = None, set(), -math.inf

        async def after_blocks(round: Round) -> None:
            await asyncio.gather(*blocks)
            self._book.end(round)

        if round:
            self._tasks.create_task(after_blocks(round))

    def _draw(self, entrants: list[str], now: float) -> None:
        """A block for these entrants, with uploads and then house bidders in the other seats."""
        book, rules = self._book, self._book.rules
        versions = self._due_uploads(rules.advertisers - len(entrants))
        if not (entrants or versions):
            return
        if not self._round:
            ends = time.time() + 3600 * self._file.competition.ladder.hours
            self._round = book.begin(book.new_name(LADDER), None, ends=ends)
            tell("round_began", f"{self._round.name} begins", round=self._round.name)
        name, games = self._round.name, len(rules.capacities)
        names = [*entrants, *(version.agent for version in versions)]
        names += self._house.take(rules.advertisers - len(names))
        fixtures = schedule(names, rules, games, new_seed(), first=book.reserve(games), round=name)
        sandbox = self._validator.sandbox

        async def play() -> None:
            if versions and sandbox:
                await self._play_with_uploads(rules, fixtures, versions, sandbox)
                self._upload_tables.remove(versions)
            else:
                await self._dispatcher.play(rules, fixtures, self._count)
            self._open_blocks.subtract(entrants)

        self._open_blocks.update(entrants)
        self._drawn.update({version.agent: now for version in versions})
        self._upload_tables += [versions] * bool(versions)
        block = self._tasks.create_task(play())
        self._blocks.add(block)
        block.add_done_callback(self._blocks.discard)

    def _count(self, record: GameRecord) -> None:
        self._book.played[record.fixture.round] += 1

    async def _play_with_uploads(
        self, rules: Rules, fixtures: Iterable[Fixture], versions: list[Version], sandbox: Sandbox
    ) -> None:
        kept = self._validator.versions
        snapshots = {each.agent: kept.snapshot(each.entrant, each.hash) for each in versions}
        (logs := ladder_logs(self._book.store.folder).resolve()).mkdir(parents=True, exist_ok=True)
        roster = [Entry.of(name, snapshot) for name, snapshot in snapshots.items()]
        deadline = self._file.competition.deadline

        def on_stored(record: GameRecord) -> None:
            self._count(record)
            for name in snapshots:
                AgentLog(logs, name).faults(record)

        setup = Setup(rules, roster, deadline, logs=logs, forgiving=True, sandbox=sandbox)
        async with Arena(setup) as arena:
            uploads = {
                name: SeatedUpload(partial(arena.seat, name), snapshot.hash)
                for name, snapshot in snapshots.items()
            }
            for fixture in fixtures:  # One at a time, as an ordinary agent plays them.
                await self._dispatcher.play(rules, [fixture], on_stored, uploads)
