"""The agents of a command line, each under a name of its own."""

import re
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Final, Literal, Self

from adarena.file_notes import FileNotes
from adarena.loading import load_agent
from adarena.snapshot import OWN_LIMITS, Snapshot, freeze, stamp
from adarena.spec import Spec, built_ins, shipped_agents
from adarena_protocol.errors import UserError
from adarena_protocol.topics import MAX_NAME, check_name
from adarena_server.game.rules import Rules
from adarena_server.processes.reaper import scratch_folder
from adarena_server.processes.sandbox import Sandbox

HEURISTICS: Final = ("value", "margin", "pacer", "position")  # The default opponents everywhere.


@dataclass(frozen=True)
class Originals:
    """The author's own files, from which a lone file's snapshot was made.

    Attributes:
        cwd: The folder against which its AGENT was given.
        stamps: Each file, with its `stamp` from before it was copied.
        notes: Of the files that agents have read and written.
    """

    cwd: Path
    stamps: tuple[tuple[Path, object], ...]
    notes: FileNotes

    def edited(self) -> bool:
        changed = {path.resolve() for path, before in self.stamps if stamp(path) != before}
        return bool(changed and changed - self.notes.written())


@dataclass(frozen=True)
class Entry:
    """An agent under its name.

    Attributes:
        spec: Its AGENT as it was given, without `NAME=`.
        snapshot: Its files, once they are frozen. An installed agent has none.
        originals: While these are unedited, a lone file runs where it lies, as its author expects.
    """

    name: str
    spec: str
    snapshot: Snapshot | None = None
    originals: Originals | None = None

    @classmethod
    def of(cls, name: str, snapshot: Snapshot) -> Self:
        return cls(name, str(snapshot.folder), snapshot)

    @property
    def hash(self) -> str | None:
        return self.snapshot.hash if self.snapshot else None

    @property
    def runs(self) -> str:
        """The AGENT to run: inside a copy of the snapshot, unless the originals play."""
        return self.snapshot.agent if self.snapshot and not self.originals else self.spec

    @property
    def kind(self) -> Literal["python", "exec", "classic"]:
        """A `pipe:` program counts as Python, since the SDK runs it."""
        if self.runs.startswith("exec:"):
            return "exec"
        return "classic" if self.runs.startswith("classic:") else "python"

    @cached_property
    def shipped(self) -> bool:
        """All its code is AdArena's own: a built-in, or a genome given as a file."""
        spec = Spec.parse(self.spec)
        if spec.class_name or (spec.path and spec.path.suffix.lower() != ".json"):
            return False
        ours = shipped_agents().names
        return bool(spec.path) or spec.source in ours

    @property
    def command(self) -> list[str]:
        return Spec.parse(self.runs).command

    def check(self) -> None:
        """Refuse what is plainly missing. Users' own code runs only in the process that plays."""
        spec = Spec.parse(self.runs)
        if spec.command:
            program = spec.command[0]
            own = self.snapshot and (self.snapshot.folder / program).is_file()
            if not (own or shutil.which(program)):
                raise UserError(f"cannot run {program}: there is no such program")
        elif not self.snapshot:
            named = spec.class_name or spec.source in built_ins()
            if not (spec.path.is_file() if spec.path else named):
                load_agent(self.spec)  # Fails, and says why.


@dataclass(frozen=True)
class Setup:
    """Everything that a referee needs before its first game.

    Attributes:
        in_process: Python agents share the referee's process. Commands are always spawned.
        logs: The folder for the agents' logs.
        history: Whether records carry the game's full history.
        forgiving: An agent that cannot be loaded misses its games, instead of stopping them all.
        sandbox: Confines every agent but AdArena's own, whatever `in_process` says.
    """

    rules: Rules
    roster: Sequence[Entry]
    deadline: float = 10.0
    in_process: bool = False
    logs: Path | None = None
    history: bool = True
    forgiving: bool = False
    sandbox: Sandbox | None = None

    def confines(self, entry: Entry) -> bool:
        return bool(self.sandbox) and not entry.shipped

    @property
    def spawned(self) -> list[Entry]:
        if not self.in_process:
            return list(self.roster)
        return [entry for entry in self.roster if entry.kind != "python" or self.confines(entry)]


def default_field(seats: int) -> tuple[str, ...]:
    """Who plays when no agent is named."""
    return (HEURISTICS * seats)[:seats]


def parse_roster(
    agents: Iterable[str], seats: int = 0, *, taken: Sequence[str] = ()
) -> list[Entry]:
    """Name each `[NAME=]AGENT`, avoiding `taken`, and fill any empty seats with dummies."""
    given = [_split(agent) for agent in agents]
    given += [(None, "dummy")] * (seats - len(given))
    used = {name.casefold() for name in taken}
    for name, _ in given:
        if name and name.casefold() in used:
            raise UserError(f"two agents are named {name}")
        if name:
            used.add(check_name(name).casefold())
    roster, snapshots = [], dict[str, Snapshot]()
    for name, spec in given:
        if not name:
            name = stem = _default_name(Spec.parse(spec))
            copy = 1
            while name.casefold() in used:
                copy += 1
                name = f"{stem}-{copy}"
            used.add(name.casefold())
        if spec not in snapshots and Spec.parse(spec).package:
            snapshots[spec] = freeze(spec, scratch_folder(), OWN_LIMITS)
        roster.append(Entry(name, spec, snapshots.get(spec)))
    for entry in {entry.spec: entry for entry in roster}.values():
        entry.check()
    return roster


def _split(agent: str) -> tuple[str | None, str]:
    named = re.fullmatch(r"([^=:@]+)=(.+)", agent, re.DOTALL)
    return (named[1], named[2]) if named and not Path(agent[:255]).exists() else (None, agent)


def _default_name(spec: Spec) -> str:
    if words := spec.command:
        files = [word for word in words[1:] if re.fullmatch(r"[^:]*\.[a-z]{1,4}", word)]
        name = Path((files or words)[0]).stem
    else:
        name = spec.class_name or (spec.path.stem if spec.path else spec.source)
        if name == "agent" and spec.path:  # As `adarena new` lays it out: NAME/agent.py.
            name = spec.path.resolve().parent.name
        elif spec.package and not spec.class_name:
            name = re.sub(r"(?i)\.zip$", "", spec.package.resolve().name)
        name = "-".join([name, *map(str, spec.settings.values())])
    return re.sub(r"[^\w.-]+", "-", name).strip("_.-")[: MAX_NAME - 4] or "agent"
