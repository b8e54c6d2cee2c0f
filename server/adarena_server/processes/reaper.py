"""Ends child processes, and removes their scratch files, when their parent dies in any way.

The parent runs this file as a small process, and writes the ids of its children's process groups
to it. When the parent ends, even by SIGKILL, the pipe closes and the reaper kills those groups.
It also kills whatever has the parent's mark in its environment: a child that started too late to
be reported, or one that left its group.
"""

import contextlib
import functools
import importlib
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from types import ModuleType
from typing import IO, Final, NamedTuple

MARK: Final = "ADARENA_STARTED_BY"

_TURN: Final = threading.Lock()


class _Reaper(NamedTuple):
    pipe: IO[bytes]
    token: str
    scratch: Path


def mark() -> dict[str, str]:
    """Add this to a child's environment, and it ends with this process from its first moment."""
    return {MARK: _reaper().token}


def scratch_folder() -> Path:
    """A private folder that lasts as long as this process."""
    folder = _reaper().scratch
    folder.mkdir(mode=0o700, exist_ok=True)
    return folder


def adopt(group: int) -> None:
    """Have this process group killed when the calling process ends."""
    _platform().hold_group(group)
    _reaper().pipe.write(b"%d\n" % group)


def kill(group: int) -> None:
    """Kill an adopted group now, and forget it, since its id may come to mean another."""
    _platform().kill_group(group)
    _reaper().pipe.write(b"%d\n" % -group)


def _platform() -> ModuleType:
    """Imported late, since it brings in NumPy, which the reaper's own process seldom needs."""
    return importlib.import_module("adarena.platforms")


def _reaper() -> _Reaper:
    with _TURN:  # Or two threads start a reaper each, and the one that is dropped goes to work.
        return _start(os.getpid())


@functools.cache
def _start(parent: int) -> _Reaper:
    token, scratch = secrets.token_hex(16), Path(tempfile.mkdtemp(prefix="adarena-")).resolve()
    reaper = subprocess.Popen(
        [sys.executable, "-P", __file__, token, scratch],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        bufsize=0,
        env={name: value for name, value in os.environ.items() if name != MARK},
        **_platform().OWN_GROUP,
    )
    threading.Thread(target=reaper.wait, daemon=True).start()  # It leaves a fork to do the work.
    assert reaper.stdin is not None
    return _Reaper(reaper.stdin, token, scratch)


def _reap(token: str, scratch: str) -> None:
    groups: set[int] = set()
    for group in map(int, sys.stdin.buffer):
        if group > 0:
            groups.add(group)
        else:
            groups.discard(-group)
    for group in groups:
        _platform().kill_group(group)

    import psutil

    time.sleep(0.1)  # A child that was just forked shows its environment only once it has begun.
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            if process.environ().get(MARK) == token:
                process.kill()
    shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    if sys.platform != "win32" and os.fork():
        os._exit(0)  # As nobody's child, it survives a kill of its parent's whole tree.
    _reap(*sys.argv[1:])
