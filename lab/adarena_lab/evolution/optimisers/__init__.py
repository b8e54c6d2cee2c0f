"""Optimisers behind `ask` and `tell`. They know nothing of ads."""

import contextlib
import hashlib
import inspect
import pkgutil
import sys
from typing import Final

from adarena_lab.evolution.optimisers.base import Breeding, Optimiser, Search
from adarena_lab.evolution.optimisers.cma import CmaEs
from adarena_lab.evolution.optimisers.genetic import Genetic
from adarena_lab.evolution.optimisers.marleda import Independent, Marleda
from adarena_protocol.errors import UserError

__all__ = ["Breeding", "CmaEs", "Genetic", "Independent", "Marleda", "Optimiser", "Search"]

OPTIMISERS: Final[dict[str, type[Optimiser]]] = {
    "marleda": Marleda,
    "independent": Independent,
    "ga": Genetic,
    "cmaes": CmaEs,
}


def find_optimiser(name: str) -> type[Optimiser]:
    """A built-in optimiser, or the user's own `module:Class`."""
    if name in OPTIMISERS:
        return OPTIMISERS[name]
    if "" not in sys.path:
        sys.path.append("")  # The user's own modules, in the current folder.
    try:
        found = pkgutil.resolve_name(name.replace(".py:", ":"))
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(f"cannot load the optimiser {name}: {error}") from None
    if not (isinstance(found, type) and issubclass(found, Optimiser)):
        raise UserError(f"{name} is not a subclass of {__name__}.Optimiser")
    if missing := sorted(found.__abstractmethods__):
        raise UserError(f"the optimiser {name} must define {' and '.join(missing)}")
    if not inspect.signature(found).parameters:
        raise UserError(f"{name}.__init__ must take a Search, and pass it to super().__init__")
    return found


def source_digest(name: str) -> list[str]:
    """What changes when a user's own optimiser is edited. Nothing, if there is no source."""
    if ":" in name:
        with contextlib.suppress(OSError, TypeError):
            return [hashlib.sha256(inspect.getsource(find_optimiser(name)).encode()).hexdigest()]
    return []
