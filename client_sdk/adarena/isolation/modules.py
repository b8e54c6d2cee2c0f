"""Private modules, so that two agents can each have a `model.py`, and one can sit twice."""

import importlib
import os
import sys
import sysconfig
import threading
from pathlib import Path
from types import ModuleType
from typing import ClassVar, Final

_INSTALLED: Final = tuple(
    sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")
)


def is_users_file(file: str) -> bool:
    return not file.startswith(_INSTALLED) and "site-packages" not in file


def is_users(module: ModuleType | None) -> bool:
    """Whether it is someone's own code, and not part of Python, a library or AdArena."""
    if not isinstance(module, ModuleType):
        return False
    name, file = vars(module).get("__name__", ""), vars(module).get("__file__")
    if name.startswith("adarena") and not name.startswith("adarena_file_"):
        return False
    if file:
        return is_users_file(file)
    places = list(vars(module).get("__path__", ()))  # A package that has no __init__.py.
    return name == "__main__" or bool(places and not places[0].startswith(_INSTALLED))


class OwnModules:
    """While this is entered, imports look in `folder` first, and find this scope's own modules.

    Whatever is imported from there meanwhile, even late or by `pickle`, joins the scope. `work`,
    if given, is the working folder. Leaving puts that back, with `sys.path` and `sys.modules`.
    They belong to the whole process, so one thread at a time may be in a scope.
    """

    _turn: ClassVar = threading.RLock()
    _entered: ClassVar[list["OwnModules"]] = []

    def __init__(self, folder: Path, work: Path | None = None) -> None:
        self.modules: dict[str, ModuleType] = {}
        self._path = [str(folder)]  # With whatever the agent adds to `sys.path`.
        self._work = work and str(work)
        self._names = {entry.removesuffix(".py") for entry in os.listdir(folder)}  # noqa: PTH208
        self._in_the_way: list[str] = []  # Other modules of the user's that have our names.
        self._count = -1  # Of `sys.modules` when we last looked through it.
        self.kept = False
        importlib.invalidate_caches()

    def keep(self) -> None:
        """Enter for good, in a process that is this agent's alone. Its threads can then import."""
        with self._turn:
            self._push()
            self.kept = True

    def __enter__(self) -> None:
        if not self.kept:
            self._turn.acquire()
            self._push()

    def __exit__(self, *_: object) -> None:
        if self.kept:
            return
        try:
            self._entered.pop()._put_back()
            if self._entered:
                self._entered[-1]._put_in()
        finally:
            self._turn.release()

    def _push(self) -> None:
        if self._entered:
            self._entered[-1]._put_back()
        self._put_in()
        self._entered.append(self)

    def _put_in(self) -> None:
        loaded = sys.modules
        if len(loaded) != self._count:
            self._count = len(loaded)
            tops = {name for name in self._names - {"__main__"} if is_users(loaded.get(name))}
            self._in_the_way = [name for name in list(loaded) if name.partition(".")[0] in tops]
        hidden = (*self._in_the_way, *self.modules)
        self._hidden = {name: loaded.pop(name) for name in hidden if name in loaded}
        loaded.update(self.modules)
        self._size = len(loaded)
        self._outer_path = sys.path[:]
        sys.path[:0] = self._path
        if self._work:
            self._outer_work = os.getcwd()  # noqa: PTH109  (Paths cost more than the rest.)
            os.chdir(self._work)

    def _put_back(self) -> None:
        loaded = sys.modules
        if len(sys.path) != len(self._path) + len(self._outer_path):
            known = {*self._path, *self._outer_path}
            self._path = [*(entry for entry in sys.path if entry not in known), *self._path]
        if len(loaded) != self._size:
            self._adopt(list(loaded.items())[self._size :])
        for name in self.modules:
            loaded.pop(name, None)
        loaded.update(self._hidden)
        sys.path[:] = self._outer_path
        if self._work:
            self._work = os.getcwd()  # noqa: PTH109
            os.chdir(self._outer_work)

    def _adopt(self, new: list[tuple[str, ModuleType]]) -> None:
        """Take the new modules that were found by way of our own entries in `sys.path`."""
        tops = {name for name in self.modules if "." not in name}
        for name, module in new:
            if "." not in name and is_users(module):
                place = Path(next(iter(vars(module).get("__path__", ())), module.__file__ or ""))
                if any(place.parent == Path(entry).absolute() for entry in self._path):
                    tops.add(name)
        for name, module in new:
            # A compiled extension cannot be loaded twice, so it stays shared.
            is_compiled = str(getattr(module, "__file__", "")).endswith((".so", ".pyd"))
            if name.partition(".")[0] in tops and not is_compiled:
                self.modules[name] = module
