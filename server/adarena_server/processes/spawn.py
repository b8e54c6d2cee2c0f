"""Child processes that outlive neither their block nor this process."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any, Final

from adarena.platforms import KILL, OWN_GROUP
from adarena.threads import ONE_THREAD_ENV
from adarena_protocol.errors import UserError
from adarena_server.processes import reaper

# Unless the user says otherwise. With one hash seed, a set has the same order in every run.
AGENT_ENV: Final = {
    **ONE_THREAD_ENV,
    "PYTHONHASHSEED": "0",
    "PYTHONUNBUFFERED": "1",
    "PYTHONIOENCODING": "utf-8",  # As its log is read. On Windows, most scripts would not print.
}


class Child(asyncio.SubprocessProtocol):
    """A running process. `exited` gives its status, even if its own children hold its pipe open."""

    def __init__(self, output: Callable[[bytes], None]) -> None:
        self.output = output
        self.pid = 0
        self.exited: asyncio.Future[int | None] = asyncio.get_running_loop().create_future()
        self._drained = asyncio.Event()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.SubprocessTransport)
        self.transport, self.pid = transport, transport.get_pid()
        reaper.adopt(self.pid)

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self.output(data)

    def process_exited(self) -> None:
        if not self.exited.done():
            self.exited.set_result(self.transport.get_returncode())

    def connection_lost(self, exc: Exception | None) -> None:
        self._drained.set()

    def signal(self, number: int) -> None:
        if self.pid and not self.exited.done():
            with contextlib.suppress(OSError):
                os.kill(self.pid, number)

    def kill(self) -> None:
        self.signal(KILL)

    async def drain(self) -> None:
        """Wait, though not for long, for the last of its output."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(2):
                await self._drained.wait()


Start = Callable[[Callable[[bytes], None]], contextlib.AbstractAsyncContextManager[Child]]


@contextlib.asynccontextmanager
async def spawn(
    command: Sequence[str],
    output: Callable[[bytes], None],
    stderr: int = asyncio.subprocess.STDOUT,
    **options: Any,
) -> AsyncIterator[Child]:
    """Run a command in a process group of its own, and end the whole group afterwards."""
    options["env"] = {**(options.get("env") or os.environ), **reaper.mark()}
    options |= OWN_GROUP
    try:
        transport, child = await asyncio.get_running_loop().subprocess_exec(
            lambda: Child(output),
            *command,
            stdin=asyncio.subprocess.DEVNULL,
            stderr=stderr,
            **options,
        )
    except OSError as error:
        raise UserError(f"cannot run {command[0]}: {error.strerror}") from error
    try:
        yield child
    finally:
        reaper.kill(child.pid)
        with contextlib.closing(transport):
            await child.drain()
