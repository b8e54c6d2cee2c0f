"""The life of one fork of the launcher: it confines itself, loads its agent, and plays."""

import contextlib
import faulthandler
import importlib
import json
import logging
import os
import socket
import sys
import traceback
from pathlib import Path
from typing import Final, NoReturn

import numpy as np

from adarena.loading import load_agent
from adarena.pipe import pipe_bidder
from adarena.platforms import NOT_LOADED
from adarena.printing import label_output
from adarena.spec import Spec
from adarena.stream import play_on_socket
from adarena_protocol.errors import UserError
from adarena_protocol.messages import GameInfo
from adarena_server.processes.sandbox.confinement import Confinement
from adarena_server.processes.sandbox.files import PRIVATE_PACKAGES

_STREAM: Final = 3  # The descriptor of the socket to the referee.
_ANNOUNCE: Final = 4


class _PrivatePackages:
    """Explains an import that would fail anyway, since Landlock hides the files."""

    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        if name in PRIVATE_PACKAGES:
            raise ModuleNotFoundError(
                f"{name} is not available in the sandbox: an agent may use adarena, but not the "
                "built-in bidders, the engine or the lab",
                name=name,
            )


def warm_up() -> None:
    """Do once, in the launcher, what every agent's process would otherwise do for itself."""
    importlib.import_module("numpy.random")
    GameInfo.model_rebuild()


def run(
    confinement: Confinement, announce: socket.socket, order: int, stream: int, output: int
) -> NoReturn:
    """Play the agent that `order` names on `stream`, with what it prints going to `output`."""
    status = 1
    try:
        os.setsid()
        os.dup2(output, 1)
        os.dup2(output, 2)
        agent, folder = json.loads(os.pread(order, os.fstat(order).st_size, 0))
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        _keep_only(stream, announce.fileno())
        status = _play(confinement, agent, Path(folder))
    except BaseException:
        traceback.print_exc()
    finally:
        with contextlib.suppress(BaseException):
            sys.stdout.flush()
        os._exit(status)


def _keep_only(stream: int, announce: int) -> None:
    """Close the launcher's other descriptors, which lead to other agents and to the referee."""
    spare = os.dup(announce)
    os.dup2(stream, _STREAM, inheritable=False)
    os.dup2(spare, _ANNOUNCE, inheritable=False)
    os.closerange(_ANNOUNCE + 1, max(map(int, os.listdir("/proc/self/fd"))) + 1)  # noqa: PTH208


def _play(confinement: Confinement, agent: str, folder: Path) -> int:
    leader = os.getpid()

    def confine() -> None:
        os.write(_ANNOUNCE, b"%d %d" % (leader, os.getpid()))
        os.close(_ANNOUNCE)
        confinement.apply(folder)

    label_output()
    faulthandler.enable()  # A crash, or the SIGABRT that ends a hang, prints where it was.
    logging.getLogger("adarena").setLevel(logging.ERROR)  # The server logs missed days itself.
    try:
        if agent.startswith("pipe:"):  # This process only translates. Its child is confined.
            bidder = pipe_bidder(Spec.parse(agent).command, folder, before_start=confine)
        else:
            confine()
            _forget_the_launcher()
            bidder = load_agent(agent, alone=True)
    except UserError as error:
        print(error, file=sys.stderr)
        return NOT_LOADED
    play_on_socket(bidder, socket.socket(fileno=_STREAM))
    return os.EX_OK


def _forget_the_launcher() -> None:
    for name in [name for name in sys.modules if name.partition(".")[0] in PRIVATE_PACKAGES]:
        del sys.modules[name]
    sys.meta_path.insert(0, _PrivatePackages)
    np.random.seed()  # Or every fork would draw the same numbers.
