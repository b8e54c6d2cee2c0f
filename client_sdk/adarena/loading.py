"""From an AGENT on the command line to the class that plays."""

import functools
import hashlib
import importlib
import inspect
import json
import re
import sys
import tempfile
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any, Final

from pydantic import ValidationError

from adarena.agent import Agent
from adarena.archives import list_folder
from adarena.bidder import Bidder, Imports
from adarena.isolation.generators import DRAWING_NAMES, OwnGenerators
from adarena.isolation.modules import OwnModules
from adarena.neighbours import used_files
from adarena.snapshot import OWN_LIMITS, find_agent, stamp, unpack
from adarena.spec import Spec, built_ins, installed_agents
from adarena_protocol.errors import UserError, explain

__all__ = ["Bidder", "load_agent"]

MAX_GENOME: Final = 1_000_000  # Bytes.

_DRAWS: Final = re.compile(rf"\b({'|'.join(DRAWING_NAMES)})\b".encode())


def load_agent(
    agent: str | type[Agent] | Bidder, owner: str = "", *, alone: bool = False
) -> Bidder:
    """Load any AGENT that Python can run. Raises UserError.

    Args:
        owner: Its name among other agents. Files are imported again for another owner, for other
            settings, and after an edit.
        alone: This process is the agent's own, so its modules and folder stay in place for good.
    """
    if isinstance(agent, Bidder):
        return agent
    if not isinstance(agent, str):
        return Bidder(agent)
    try:
        spec, folder = Spec.parse(agent), None
        if spec.package:
            spec, folder = _open_package(spec, spec.package)
        bidder = _load(spec, folder, owner, alone)
    except UserError:
        raise
    except (Exception, SystemExit) as error:
        raise UserError(f"{agent} failed to load: {_import_fault(error)}") from error
    try:
        with bidder.scope:
            bidder.cls.prepare(bidder.params)
    except ValueError as error:
        reason = explain(error) if isinstance(error, ValidationError) else error
        raise UserError(f"{agent}: {reason}") from error
    return bidder


def _open_package(spec: Spec, package: Path) -> tuple[Spec, Path]:
    """What to run in a folder or a zip, and the folder to run it in."""
    if not package.is_dir():
        package = unpack(package, Path(_unpacked_zips().name), OWN_LIMITS).folder
    found = find_agent(list_folder(package, OWN_LIMITS), spec.source, spec)
    name, path = next(iter(found.files.items()))
    return Spec.parse(found.agent), path.absolute().parents[name.count("/")]


@functools.cache
def _unpacked_zips() -> "tempfile.TemporaryDirectory[str]":
    return tempfile.TemporaryDirectory(prefix="adarena-", ignore_cleanup_errors=True)


def _load(spec: Spec, folder: Path | None, owner: str, alone: bool) -> Bidder:
    """`folder` is the agent's own working folder, if it has one."""
    if spec.source.startswith("pipe:"):
        from adarena.pipe import pipe_bidder

        return pipe_bidder(spec.command, folder or Path.cwd())
    if spec.command:
        raise UserError(f"{spec.source} is a program, and only Python agents can play here")
    path = spec.path and (folder or Path()) / spec.path
    if path and not path.is_file():
        raise UserError(f"there is no file {path}")
    if path and path.suffix.lower() == ".json":
        return Bidder(_built_in("evolved"), {"genome": _read_genome(path), **spec.settings})
    if path or folder:
        path = path and path.resolve()
        lone = used_files(path.parent, [path.name]) if path and not folder else {}
        files = list_folder(folder, OWN_LIMITS) if folder else lone
        stamps = tuple((file, stamp(file)) for file in files.values())
        imports = _import(str(spec), path, folder, stamps, owner, alone)
        return Bidder(imports.copies[0][0], spec.settings, imports=imports)
    if spec.class_name:
        if "" not in sys.path:
            sys.path.append("")  # The user's own modules, in the current folder.
        return Bidder(_find_class(importlib.import_module(spec.source), spec), spec.settings)
    if Path(f"{spec.source}.py").is_file() and spec.source not in built_ins():
        raise UserError(f"there is no agent {spec.source!r}; did you mean {spec.source}.py?")
    return Bidder(_built_in(spec.source), spec.settings)


@functools.lru_cache(maxsize=64)
def _import(
    agent: str,
    path: Path | None,
    folder: Path | None,
    stamps: tuple[tuple[Path, object], ...],
    owner: str,
    alone: bool,
) -> Imports:
    """Import the file at `path`, or else the module that `agent` names in `folder`."""
    spec = Spec.parse(agent)
    code = path and compile(path.read_bytes(), path, "exec", dont_inherit=True)
    source = b"\n".join(file.read_bytes() for file, _ in stamps if file.suffix == ".py")
    # An agent that changes folder does so for itself alone.
    work = folder or (Path.cwd() if b"chdir" in source else None)

    def load() -> tuple[type[Agent], OwnModules]:
        nonlocal alone
        scope = OwnModules(path.parent if path else folder or Path(), work)
        # Named after its place, so that a file called random.py replaces no standard module.
        module = ModuleType(f"adarena_file_{hashlib.sha256(bytes(path or Path())).hexdigest()[:8]}")
        module.__file__ = str(path)
        scope.modules[module.__name__] = module
        if alone:
            scope.keep()
            alone = False
        with scope, OwnGenerators(0):
            if code:
                exec(code, vars(module))
            else:
                module = importlib.import_module(spec.source)
        return _find_class(module, spec), scope

    return Imports(
        str(Spec(str(folder or path), spec.class_name, {})), load, draws=bool(_DRAWS.search(source))
    )


def _built_in(name: str) -> type[Agent]:
    for entry in installed_agents().select(name=name):
        cls: type[Agent] = entry.load()
        return cls
    raise UserError(
        f"there is no agent {name!r}; give one of {', '.join(built_ins())}, "
        "or a folder, a zip, file.py[:Class], module:Class or genome.json"
    )


def _read_genome(path: Path) -> Any:
    if path.stat().st_size > MAX_GENOME:
        raise UserError(f"{path} is too large for a genome: the limit is {MAX_GENOME} bytes")
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not a JSON genome: {error}") from error


def _find_class(module: ModuleType, spec: Spec) -> type[Agent]:
    agents = {
        name: value
        for name, value in vars(module).items()
        if inspect.isclass(value) and issubclass(value, Agent) and not inspect.isabstract(value)
    }
    own = [name for name, cls in agents.items() if cls.__module__ == module.__name__] or [*agents]
    name = spec.class_name or (own[0] if len(own) == 1 else "")
    if name in agents:
        return agents[name]
    if not agents:
        raise UserError(f"{spec.source} has no subclass of adarena.Agent with a bid method")
    choices = " or ".join(f"{spec.source}:{name}" for name in own)
    problem = f"has no agent {name}" if name else "holds several agents"
    raise UserError(f"{spec.source} {problem}; give {choices}")


def _import_fault(error: BaseException) -> str:
    """The error with its file and line, and without the frames of the import machinery."""
    text = f"{type(error).__name__}: {error}"
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.name == "<module>"]
    return f"{text} ({frames[-1].filename}, line {frames[-1].lineno})" if frames else text
