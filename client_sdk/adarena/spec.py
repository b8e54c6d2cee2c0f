"""The parts of an AGENT, as a command line gives it."""

import contextlib
import json
import os
import re
from functools import cache
from importlib.metadata import EntryPoints, distribution, entry_points
from pathlib import Path
from typing import Any, Final, NamedTuple

from adarena.platforms import split_command
from adarena_protocol.errors import UserError

ENTRY_POINTS: Final = "adarena.agents"
COMMAND_PREFIXES: Final = ("pipe:", "exec:", "classic:")


class Spec(NamedTuple):
    """`source[:Class][@key=value,...]`. A command is all source, with its prefix."""

    source: str
    class_name: str
    settings: dict[str, Any]

    @classmethod
    def parse(cls, spec: str) -> "Spec":
        if spec.startswith(COMMAND_PREFIXES):
            return cls(spec, "", {})
        parts = re.fullmatch(r"(.*?)(?::(\w+))?(?:@(\w+=.*))?", spec, re.DOTALL)
        assert parts is not None  # Every part is optional.
        return cls(parts[1], parts[2] or "", _settings(parts[3] or ""))

    def __str__(self) -> str:
        text = f"{self.source}:{self.class_name}" if self.class_name else self.source
        settings = ",".join(f"{key}={json.dumps(value)}" for key, value in self.settings.items())
        return f"{text}@{settings}" if settings else text

    @property
    def command(self) -> list[str]:
        """The words after `pipe:`, `exec:` or `classic:`, if any. No shell is involved."""
        if not self.source.startswith(COMMAND_PREFIXES):
            return []
        try:
            words = split_command(self.source.partition(":")[2])
        except ValueError as error:
            raise UserError(f"cannot split the command of {self.source!r}: {error}") from None
        if not words:
            raise UserError(f"{self.source!r} has no command after the colon")
        return words

    @property
    def path(self) -> Path | None:
        """The Python file or genome that holds the agent, if it is given as one."""
        path = Path(self.source)
        if self.command or path.suffix.lower() not in (".py", ".json"):
            return None
        return _expanded(path)

    @property
    def package(self) -> Path | None:
        """The folder or zip that holds the agent, if it is given as one."""
        path = _expanded(Path(self.source))
        if self.command or self.path or not self.source:
            return None
        if path.suffix.lower() == ".zip":
            return path
        is_module = bool(self.class_name) and not (path / "agent.py").is_file()
        is_module |= bool(self.class_name) and (path / "__init__.py").is_file()
        if self.source.isidentifier() and (is_module or self.source in built_ins()):
            return None
        return path if path.is_dir() else None


@cache
def installed_agents() -> EntryPoints:
    """The agents that installed packages offer. Finding them reads every package's metadata."""
    return entry_points(group=ENTRY_POINTS)


def built_ins() -> list[str]:
    """Their names."""
    return sorted(installed_agents().names)


@cache
def shipped_agents() -> EntryPoints:
    """The entry points of AdArena's own bidders."""
    return distribution("adarena").entry_points.select(group=ENTRY_POINTS)


def _expanded(path: Path) -> Path:
    """Unlike `Path.expanduser`, this takes `~agent.py` for a file if there is no such user."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def _settings(text: str) -> dict[str, Any]:
    """A value is JSON, which may hold commas, or else the text up to the next comma."""
    settings = {}
    while text:
        key, _, text = text.partition("=")
        try:
            value, end = json.JSONDecoder().raw_decode(text)
        except (ValueError, RecursionError):
            value, end = None, -1
        if end < 0 or text[end : end + 1] not in ("", ","):
            end = len(text.partition(",")[0])
            value = _loose_value(text[:end])
        settings[key], text = value, text[end + 1 :]
    return settings


def _loose_value(text: str) -> Any:
    """What people type that is not quite JSON: `True`, `.5` or a bare word."""
    with contextlib.suppress(ValueError):
        return float(text)
    return {"True": True, "False": False}.get(text, text)
