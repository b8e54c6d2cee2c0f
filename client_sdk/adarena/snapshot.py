"""An agent's files, frozen and named by their hash, so that one name means one version.

The hash covers the files' names and contents and nothing else, so a folder and any zip of it
agree. Nothing here runs the agent's code.
"""

import contextlib
import hashlib
import io
import json
import re
import shlex
import shutil
import tempfile
import tomllib
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Final

from adarena.archives import MAIN, MANIFEST, UPLOAD_LIMITS, Limits, extract, list_folder
from adarena.neighbours import SCRIPTS, used_files
from adarena.spec import Spec
from adarena_protocol.errors import UserError

OWN_LIMITS: Final = Limits(size=8_000_000_000, files=50_000, depth=64)  # For one's own agents.


@dataclass(frozen=True)
class Snapshot:
    """A folder whose name is its hash. Never write to it: run the agent from a `copy_to`."""

    folder: Path

    @property
    def hash(self) -> str:
        return self.folder.name

    @cached_property
    def files(self) -> dict[str, Path]:
        """By their names inside the folder, in order."""
        paths = (path for path in self.folder.rglob("*") if path.is_file())
        return dict(sorted((path.relative_to(self.folder).as_posix(), path) for path in paths))

    @cached_property
    def agent(self) -> str:
        """The AGENT that plays, with this folder as the working one."""
        manifest = self.folder / MANIFEST
        return _read_manifest(manifest) if manifest.is_file() else MAIN

    def pack(self) -> bytes:
        """A zip, from which `unpack` makes the same snapshot."""
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as zipped:
            for name, path in self.files.items():
                zipped.writestr(zipfile.ZipInfo(name), path.read_bytes(), zipfile.ZIP_DEFLATED)
        return buffer.getvalue()

    def copy_to(self, folder: Path) -> Path:
        return Path(shutil.copytree(self.folder, folder))


@dataclass(frozen=True)
class AgentFiles:
    """An agent's files where its author keeps them.

    Attributes:
        agent: The AGENT that plays, once the files lie in one folder under their names.
        files: Where each is now, by its name.
    """

    agent: str
    files: Mapping[str, Path]

    def freeze(self, store: Path) -> Snapshot:
        """Copy them to `store/HASH`, which appears whole or not at all."""
        with _scratch(store) as scratch:
            draft = scratch / "files"
            for name, path in self.files.items():
                (draft / name).parent.mkdir(parents=True, exist_ok=True)
                # Any may be the program to run, and a zip made on Windows does not say which.
                Path(shutil.copyfile(path, draft / name)).chmod(0o755)
            if Snapshot(draft).agent != self.agent:
                line = f"agent = {json.dumps(self.agent, ensure_ascii=False)}\n"
                (draft / MANIFEST).write_bytes(line.encode())
            digests = [(name, digest(path)) for name, path in Snapshot(draft).files.items()]
            folder = store / hashlib.sha256(json.dumps(digests).encode()).hexdigest()[:32]
            try:
                draft.rename(folder)
            except OSError:
                if not folder.is_dir():  # Otherwise the same files are there already.
                    raise
        return Snapshot(folder.resolve())


def freeze(agent: str | Path, store: Path, limits: Limits = UPLOAD_LIMITS) -> Snapshot:
    """A snapshot in `store` of any AGENT that has files of its own. Raises UserError."""
    spec = Spec(str(agent), "", {}) if isinstance(agent, Path) else Spec.parse(agent)
    package = agent if isinstance(agent, Path) and agent.is_dir() else spec.package
    try:
        if package:
            with _opened(package, store, limits) as files:
                return find_agent(files, package.resolve().name, spec).freeze(store)
        if not (found := loose_files(spec, limits)):
            if _is_file(str(agent)):
                raise UserError(f"{agent} is no Python file; give the folder with its {MANIFEST}")
            raise UserError(f"there is no folder, zip or Python file at {agent}")
        return found.freeze(store)
    except OSError as error:
        raise UserError(f"cannot copy {error.filename or agent}: {error.strerror}") from error


def unpack(archive: bytes | Path, store: Path, limits: Limits = UPLOAD_LIMITS) -> Snapshot:
    """A snapshot in `store` of the agent in a zip. Raises UserError."""
    with _opened(archive, store, limits) as files:
        return find_agent(files, "the zip", Spec("", "", {})).freeze(store)


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def stamp(path: Path) -> tuple[int, int, int] | None:
    """Changes whenever the file is written to, and costs far less than its `digest`."""
    with contextlib.suppress(OSError):
        status = path.stat()
        return status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return None


def find_agent(files: Mapping[str, Path], what: str, spec: Spec) -> AgentFiles:
    """The agent among a folder's files, out of any wrapper folders, with `spec`'s own choices."""
    paths = [PurePosixPath(name) for name in files]
    mains = [path for path in paths if path.name in (MANIFEST, MAIN)]
    mains = mains or [path for path in paths if defines_agent(files[str(path)])]
    if not mains:
        held = ", ".join(sorted(files)[:5]) + ", ..." * (len(files) > 5)
        raise UserError(
            f"{what} holds no {MAIN}, and no {MANIFEST} that names a command; "
            + (f"it has {held[:300]}" if held else "it is empty")
        )
    top = min(len(path.parts) for path in mains)
    mains = sorted(path for path in mains if len(path.parts) == top)
    main = next((path for path in mains if path.name == MANIFEST), mains[0])
    if others := [p for p in mains if p != main and p != main.with_name(MAIN)]:
        raise UserError(
            f"{what} holds several agents, such as {main} and {others[0]}; "
            f"keep one, or put the one that plays at the top as {MAIN}"
        )
    inside = {
        str(path.relative_to(main.parent)): files[str(path)]
        for path in paths
        if path.is_relative_to(main.parent)
    }
    agent = _read_manifest(inside[MANIFEST]) if main.name == MANIFEST else main.name
    inner = Spec.parse(agent)
    if inner.path and PurePosixPath(inner.source).as_posix() not in inside:
        raise UserError(f"the {MANIFEST} in {what} names {inner.source}, which is not there")
    if not (inner.path or inner.command or inner.class_name):
        raise UserError(
            f"the {MANIFEST} in {what} must name a file or a command, "
            'such as agent = "pipe:node agent.js"'
        )
    if spec.class_name or spec.settings:
        if inner.command:
            raise UserError(f"{what} runs a command, which takes no class and no settings")
        settings = inner.settings | spec.settings
        agent = str(Spec(inner.source, spec.class_name or inner.class_name, settings))
    return AgentFiles(agent, inside)


def loose_files(spec: Spec, limits: Limits = OWN_LIMITS) -> AgentFiles | None:
    """The files of an agent that is no folder or zip. None if it has only installed code."""
    if spec.path and not spec.path.is_file():
        raise UserError(f"there is no file {spec.path}")
    words = spec.command
    scripts = [Path(word) for word in words if Path(word).suffix in SCRIPTS and _is_file(word)]
    main = spec.path or next(iter(scripts), None)
    root = main.resolve().parent if main else Path.cwd()
    files: dict[str, Path] = {}

    def take(text: str) -> str:
        """Add the file that `text` names, and all that it uses. Returns its new name."""
        path = Path(text).expanduser().resolve()
        inside = path.is_relative_to(root)
        name = path.relative_to(root).as_posix() if inside else path.name
        files.update(used_files(root if inside else path.parent, [name]))
        return name if name in files or path.is_dir() else text

    if words:
        program, *arguments = words
        if Path(program) in scripts or (_is_file(program) and not Path(program).is_absolute()):
            program = f"./{take(program)}" if Path(program).name != program else program
        for index, word in enumerate(arguments):
            is_own = not Path(word).is_absolute() and _is_file(word)
            if is_own or Path(word) in scripts or words[index] in ("-cp", "-classpath"):
                arguments[index] = take(word)
        agent = f"{spec.source.partition(':')[0]}:{shlex.join([program, *arguments])}"
    else:
        if spec.path:
            spec = spec._replace(source=take(str(spec.path)))
        elif spec.class_name:
            parts = spec.source.split(".")
            packages = ["/".join([*parts[:n], "__init__.py"]) for n in range(1, len(parts) + 1)]
            files.update(used_files(root, ["/".join(parts) + ".py", *packages]))
        named = {key: take(value) for key, value in spec.settings.items() if _is_file(value)}
        agent = str(spec._replace(settings=spec.settings | named))
    limits.check(spec.source, ((name, path.stat().st_size) for name, path in files.items()))
    return AgentFiles(agent, files) if files else None


@contextlib.contextmanager
def _opened(source: bytes | Path, store: Path, limits: Limits) -> Iterator[dict[str, Path]]:
    """The files of a folder or a zip. A zip that is all that either holds is opened too."""
    with _scratch(store) as scratch:
        for level in range(3):
            folder = (
                source if isinstance(source, Path) and source.is_dir() else scratch / str(level)
            )
            if folder is not source:
                extract(source, folder, limits)
            files = list_folder(folder, limits)
            if len(files) != 1 or (source := next(iter(files.values()))).suffix.lower() != ".zip":
                break
        yield files


@contextlib.contextmanager
def _scratch(store: Path) -> Iterator[Path]:
    store.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".new-", dir=store) as folder:
        yield Path(folder)


def _is_file(text: object) -> bool:
    with contextlib.suppress(OSError, ValueError, RuntimeError):
        return isinstance(text, str) and Path(text).expanduser().is_file()
    return False


def defines_agent(path: Path) -> bool:
    """For an author who did not call the file agent.py."""
    if path.suffix != ".py" or path.name.startswith("test"):
        return False
    return bool(re.search(rb"^class \w+\([\w., ]{0,200}Agent\b", path.read_bytes(), re.M))


def _read_manifest(path: Path) -> str:
    if path.stat().st_size > 10_000:
        raise UserError(f"{MANIFEST} is too large: it needs only one line")
    try:
        agent = tomllib.loads(path.read_text("utf-8-sig")).get("agent")
    except (ValueError, RecursionError) as error:
        raise UserError(f"{MANIFEST} is not valid TOML: {error}") from None
    if not isinstance(agent, str):
        raise UserError(f'{MANIFEST} needs a line such as agent = "pipe:node agent.js"')
    return agent
