"""A worker process: its arena lasts from one batch of games to the next. Both sides are here."""

import asyncio
import gc
import os
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future, wait
from contextlib import contextmanager
from typing import Any, Final, NamedTuple

import loky

from adarena.file_notes import FileNotes
from adarena.platforms import lead_group_until_orphaned
from adarena.threads import ONE_THREAD_ENV
from adarena_server.processes import reaper
from adarena_server.referee.records import Fixture, GameRecord
from adarena_server.running.arena import Arena
from adarena_server.running.roster import Setup

START_ENV: Final = {
    **ONE_THREAD_ENV,
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e15",  # Or a worker is replaced once it compiles the engine.
    "PYTHONHASHSEED": "0",  # As for a spawned agent.
    "PYTHONSAFEPATH": "1",  # Or a user's random.py stands in for the standard one.
    "PYTHONWARNINGS": "ignore:resource_tracker",  # It tidies up after Ctrl-C, and need not say so.
}
# Arenas of their own run on every core, so more games at once gain nothing, and their processes
# push each other out of the processor's cache. A game that lasts longer than this may be waiting.
HEAD_START: Final = 1.0  # Seconds.


class Batch(NamedTuple):
    """Games for one worker.

    Attributes:
        arena: Batches with the same value here share an arena. None asks for one of its own.
    """

    arena: str | None
    setup: Setup
    fixtures: Sequence[Fixture]


class Played(NamedTuple):
    """A batch's records, the seconds that they took, and new text for logs on another machine."""

    records: list[GameRecord]
    seconds: float
    logs: tuple[tuple[str, bytes], ...] = ()


class WorkerProcess:
    """It starts when it is first needed, and again after it has died."""

    def __init__(self) -> None:
        self._executor: Any = None

    def submit(self, batch: Batch) -> Future[Played]:
        """If the process dies, the future fails with BrokenExecutor. Then call `stop`."""
        return self.call(_play, batch)

    def stop(self, *, in_order: bool = False) -> None:
        """End it at once, or `in_order`: after its agents have seen the ends of their games."""
        if executor := self._executor:
            if in_order:
                wait([self.call(_close)])
            self._executor = None
            executor.shutdown(kill_workers=True)
            if self._group.done() and not self._group.exception():
                reaper.kill(self._group.result())

    def call(self, *call: Any) -> Future[Any]:
        """Run any function there, with the arguments that follow it."""
        if not self._executor:
            with _starting_python() as environment:
                self._executor = loky.ProcessPoolExecutor(
                    1, initializer=_detach, initargs=(os.getpid(), environment)
                )
                self._group: Future[int] = self._executor.submit(os.getpid)
            self._group.add_done_callback(_adopt)
        try:
            future: Future[Any] = self._executor.submit(*call)
        except BrokenExecutor as error:  # It died while it was idle.
            future = Future()
            future.set_exception(error)
        return future


def _adopt(group: Future[int]) -> None:
    """For a worker so stuck in an agent's code that it cannot end itself."""
    if not group.exception():
        reaper.adopt(group.result())


_STARTING: Final = threading.Lock()


@contextmanager
def _starting_python() -> Iterator[dict[str, str]]:
    """What loky's processes inherit as they start. Yields the environment to go back to.

    They ignore Ctrl-C, which would otherwise print their tracebacks while they load.
    """
    with _STARTING:
        environment = dict(os.environ)
        os.environ.update(START_ENV)
        main = threading.current_thread() is threading.main_thread()
        previous = signal.signal(signal.SIGINT, signal.SIG_IGN) if main else None
        try:
            yield environment
        finally:
            if main:
                signal.signal(signal.SIGINT, previous)
            _set_environment(environment)


def _set_environment(environment: dict[str, str]) -> None:
    for name in os.environ.keys() - environment.keys():
        del os.environ[name]
    os.environ.update(environment)


# The rest runs in the worker's process.

_open: dict[str | None, tuple[asyncio.AbstractEventLoop, Arena]] = {}  # At most one.
_noting: set[FileNotes] = set()


def _detach(parent: int, environment: dict[str, str]) -> None:
    """Lead a process group away from the command's terminal and output, and end when it does."""
    lead_group_until_orphaned(parent)
    _set_environment(ONE_THREAD_ENV | environment)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    gc.set_threshold(50_000)  # Games in flight hold many objects, and make no cycles.


def _play(batch: Batch) -> Played:
    """The arena has an event loop of its own, which runs only while a batch does."""
    if batch.arena not in _open:
        _close()
        _follow_originals(batch.setup)
        loop = asyncio.new_event_loop()
        _open[batch.arena] = loop, loop.run_until_complete(Arena(batch.setup).__aenter__())
        if batch.arena:
            gc.freeze()
    loop, arena = _open[batch.arena]
    start = time.perf_counter()
    try:
        if arena.is_local:
            records = arena.play_here(batch.fixtures)
        else:
            head_start = 0 if batch.arena else HEAD_START
            records = loop.run_until_complete(arena.play(batch.fixtures, head_start))
        return Played(records, time.perf_counter() - start)
    finally:
        if not batch.arena:
            _close()


def _follow_originals(setup: Setup) -> None:
    """Prepare for the agents that run where their author keeps them."""
    for entry in setup.roster:
        if originals := entry.originals:
            os.chdir(originals.cwd)
            if setup.in_process and not entry.shipped and originals.notes not in _noting:
                _noting.add(originals.notes)
                originals.notes.take()


def _close() -> None:
    while _open:
        _, (loop, arena) = _open.popitem()
        loop.run_until_complete(arena.__aexit__())
        loop.close()
