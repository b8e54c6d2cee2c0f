"""An agent class with its settings, and the private copy of it that each seat plays."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from adarena.agent import Agent
from adarena.isolation.generators import DRAWING_NAMES, OwnGenerators
from adarena.isolation.modules import OwnModules
from adarena.isolation.variables import OwnVariables

Scope = AbstractContextManager[object]


class Imports:
    """An agent's files, imported once for each seat that it takes at the same time.

    A copy that a game has finished with serves the next, with whatever it keeps.

    Args:
        agent: The AGENT by which another process finds the same class.
        load: Imports the files afresh.
        draws: The code may use a global random generator.
    """

    def __init__(
        self, agent: str, load: Callable[[], tuple[type[Agent], OwnModules]], *, draws: bool
    ) -> None:
        self.agent = agent
        self.copies = [load()]
        self.draws = draws
        self._load = load
        self._busy: set[int] = set()

    @contextlib.contextmanager
    def borrow(self) -> Iterator[tuple[type[Agent], OwnModules]]:
        index = next(index for index in itertools.count() if index not in self._busy)
        if index == len(self.copies):
            self.copies.append(self._load())
        self._busy.add(index)
        try:
            yield self.copies[index]
        finally:
            self._busy.remove(index)


class PrivateClass(NamedTuple):
    """Enter all of `scopes` around each call to `cls` or to its instance."""

    cls: type[Agent]
    scopes: list[Scope]


@dataclass(frozen=True)
class Bidder:
    """An agent class with its settings: all that is needed to seat it in a game."""

    cls: type[Agent]
    params: Mapping[str, Any] = field(default_factory=dict)
    imports: Imports | None = field(default=None, compare=False, repr=False, kw_only=True)

    @property
    def interleaves(self) -> bool:
        """Whether the class itself, and not only a base, says that its games may overlap."""
        return bool(vars(self.cls).get("interleave"))

    @property
    def scope(self) -> Scope:
        """Enter this to run code of `cls` with its own modules and working folder."""
        return self.imports.copies[0][1] if self.imports else contextlib.nullcontext()

    @contextlib.contextmanager
    def borrow(self, seed: int) -> Iterator[PrivateClass]:
        """The class for one seat in one game, with state that no other seat can touch."""
        if self.interleaves:
            yield PrivateClass(self.cls, [self.scope] if self.imports else [])
        elif self.imports:
            with self.imports.borrow() as (cls, modules):
                scopes: list[Scope] = [] if modules.kept else [modules]
                scopes += [OwnGenerators(seed)] if self.imports.draws else []
                yield PrivateClass(cls, scopes)
        else:
            variables = OwnVariables(self.cls)
            scopes = [variables] if variables.copies else []
            scopes += [OwnGenerators(seed)] if variables.names & DRAWING_NAMES else []
            try:
                yield PrivateClass(self.cls, scopes)
            finally:
                variables.release()
