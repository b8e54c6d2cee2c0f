"""The referee's side of the sandbox: it keeps a launcher, and asks it for processes."""

import asyncio
import contextlib
import io
import json
import os
import socket
import subprocess
import sys
import threading
from collections.abc import AsyncIterator, Callable
from dataclasses import asdict
from pathlib import Path
from signal import SIGKILL
from typing import Final

from adarena.threads import ONE_THREAD_ENV
from adarena_protocol.errors import UserError
from adarena_server.processes.reaper import scratch_folder
from adarena_server.processes.sandbox.policy import Sandbox
from adarena_server.processes.spawn import Child
from adarena_server.referee.link import Link
from adarena_server.transport.stream import carry

FLOOD: Final = 32 * 1024  # Bytes of output in one read, after which the next read waits.
FLOOD_PAUSE: Final = 0.01  # Seconds.

# All that an agent finds in its environment, with PATH, HOME and TMPDIR.
_ENVIRONMENT: Final = {
    "LANG": "C.UTF-8",
    **ONE_THREAD_ENV,
    "POLARS_MAX_THREADS": "1",
    "PYTHONHASHSEED": "0",  # So that the order of a set is the same when games are played again.
    "PYTHONUNBUFFERED": "1",
}
_INHERITED: Final = ("LD_LIBRARY_PATH", "PYTHONPATH")  # What the launcher needs to run.

_launchers: dict[Sandbox, tuple[subprocess.Popen[bytes], socket.socket]] = {}
_starting: Final = threading.Lock()


def launcher_for(sandbox: Sandbox) -> socket.socket:
    """The socket of a launcher that has passed its self-test. It lasts as long as this process."""
    with _starting:
        if sandbox not in _launchers or _launchers[sandbox][0].poll() is not None:
            _launchers[sandbox] = _start_launcher(sandbox)
        return _launchers[sandbox][1]


def _start_launcher(sandbox: Sandbox) -> tuple[subprocess.Popen[bytes], socket.socket]:
    programs = [folder / "bin" for folder in (*sandbox.environment, Path(sys.prefix))]
    path = os.pathsep.join(map(str, [*programs, "/usr/local/bin", "/usr/bin", "/bin"]))
    inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", __package__, json.dumps(asdict(sandbox), default=str)],
            stdin=theirs.fileno(),
            stdout=subprocess.DEVNULL,
            env={**_ENVIRONMENT, **inherited, "PATH": path, "TMPDIR": str(scratch_folder())},
            start_new_session=True,  # It must outlive Ctrl-C to remove the scratch folders.
        )
    answer = control.recv(4096).decode(errors="replace")
    if answer != "ready":
        control.close()
        process.wait()
        raise UserError(f"the sandbox cannot start: {answer or 'its launcher crashed'}")
    return process, control


class _Confined(Child, asyncio.Protocol):
    """The launcher tells its id and its exit status, and its output comes through a pipe."""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.ReadTransport)
        self.pipe = transport

    def data_received(self, data: bytes) -> None:
        self.output(data)
        if len(data) >= FLOOD:  # A flood then slows the agent, and not the referee.
            self.pipe.pause_reading()
            asyncio.get_running_loop().call_later(FLOOD_PAUSE, self.pipe.resume_reading)

    def expel(self, reason: str) -> None:
        self.output(f"The sandbox ended the agent: {reason}.\n".encode())
        self.kill()

    def hear(self, status: socket.socket) -> None:
        if news := status.recv(4096):
            event, value = json.loads(news)
        else:  # The launcher itself was killed.
            self.kill()
            event, value = "ended", -SIGKILL
        if event == "began":
            self.pid = value
        elif event == "exceeded":
            self.expel(value)
        else:
            asyncio.get_running_loop().remove_reader(status)
            self.exited.set_result(value)


@contextlib.asynccontextmanager
async def start(
    sandbox: Sandbox, link: Link, agent: str, folder: Path, output: Callable[[bytes], None]
) -> AsyncIterator[Child]:
    """Run an agent in the sandbox for as long as the block lasts."""
    loop = asyncio.get_running_loop()
    control = await asyncio.to_thread(launcher_for, sandbox)
    child = _Confined(output)
    async with contextlib.AsyncExitStack() as stack:
        with contextlib.ExitStack() as given_away:
            status, their_status = socket.socketpair(type=socket.SOCK_SEQPACKET)
            stream, their_stream = socket.socketpair()
            printed, their_output = map(io.FileIO, os.pipe(), "rw")
            order = io.FileIO(os.memfd_create("order"), "w")
            theirs = (their_status, order, their_stream, their_output)
            for ours in (status, stream, printed):
                stack.callback(ours.close)
            for end in theirs:
                given_away.callback(end.close)
            order.write(json.dumps([agent, str(folder.resolve())]).encode())
            socket.send_fds(control, [b"start"], [end.fileno() for end in theirs])
        loop.add_reader(status, child.hear, status)
        stack.callback(loop.remove_reader, status)
        await loop.connect_read_pipe(lambda: child, printed)
        stack.callback(child.pipe.close)
        try:
            async with carry(link, stream, child.expel):
                yield child
        finally:
            status.shutdown(socket.SHUT_WR)
            await child.drain()
