"""What the genes stand for: a genome, or the numeric settings of any agent."""

import contextlib
import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from pydantic_core import to_json

from adarena.agent import settings_of
from adarena.loading import load_agent
from adarena.report import Floats
from adarena.spec import Spec
from adarena_agents.evolved import ENCODINGS, Encoding, Evolved, Genome, shipped
from adarena_agents.evolved.genome import packed, tidy
from adarena_agents.evolved.strategy import Block
from adarena_lab.evolution.journal import BEST
from adarena_lab.evolution.recipe import Recipe
from adarena_protocol.errors import UserError


class Subject(Protocol):
    agent: str  # The AGENT that plays the candidates.
    blocks: tuple[Block, ...]
    start: Floats

    def params(self, genes: Floats) -> dict[str, Any]:
        """The agent's settings for these genes."""

    def dump(self, genes: Floats, origin: str) -> bytes:
        """The file that holds them."""


def subject_of(recipe: Recipe) -> Subject:
    if recipe.agent:
        return TunedSettings(recipe.agent, recipe.ranges)
    if recipe.encoding in ENCODINGS:
        return Genomes(recipe.encoding, recipe.start)
    return OwnGenes(recipe.encoding)


def load_genome(agent: str) -> Genome:
    """The genome in a file, the winner in a run's folder, or that of the built-in `evolved`."""
    bidder = load_agent(str(winner) if (winner := Path(agent, BEST)).is_file() else agent)
    if not issubclass(bidder.cls, Evolved):
        raise UserError(f"{agent} has no genome; give evolved, or a run's best.json")
    return Genome.parse(bidder.params["genome"]) if bidder.params else shipped()


class Genomes:
    agent = "evolved"

    def __init__(self, encoding: Encoding, start: Genome | None = None) -> None:
        self._encoding = encoding
        self.blocks = ENCODINGS[encoding].blocks
        self.start = tidy(np.array(start.genes)) if start else np.zeros(ENCODINGS[encoding].size())

    def params(self, genes: Floats) -> dict[str, Any]:
        return {"genome": packed(self._encoding, genes)}

    def dump(self, genes: Floats, origin: str) -> bytes:
        genome = Genome(version=1, encoding=self._encoding, origin=origin, genes=genes.tolist())
        return to_json(genome, indent=1) + b"\n"


class AgentSettings(ABC):
    """Genes that become settings of somebody's own agent."""

    def __init__(self, agent: str) -> None:
        if agent.startswith(("exec:", "classic:", "pipe:")):
            raise UserError(f"{agent} has no settings to tune; only Python agents do")
        with contextlib.redirect_stdout(sys.stderr):  # What it prints on import is no result.
            self._bidder = load_agent(agent)
        self.agent = agent
        self._defaults = settings_of(self._bidder.cls)
        self._given = self._defaults | dict(self._bidder.params)

    @abstractmethod
    def params(self, genes: Floats) -> dict[str, Any]: ...

    def spec(self, genes: Floats) -> str:
        """The AGENT with these settings."""
        given = Spec.parse(self.agent)
        source = ":".join(filter(None, (given.source, given.class_name)))
        settings = given.settings | self.params(genes)
        return f"{source}@{','.join(f'{k}={to_json(v).decode()}' for k, v in settings.items())}"

    def dump(self, genes: Floats, origin: str) -> bytes:
        content = {"agent": self.spec(genes), "settings": self.params(genes), "origin": origin}
        return to_json({"version": 1, **content}, indent=1) + b"\n"


class OwnGenes(AgentSettings):
    """A user's own encoding: an agent whose setting `genes` is a list of numbers from -1 to 1."""

    def __init__(self, agent: str) -> None:
        super().__init__(agent)
        self.start = np.array(self._given.get("genes"))
        is_list = self.start.ndim == 1 and self.start.size and self.start.dtype.kind in "if"
        if not (is_list and np.all(np.abs(self.start) <= 1)):
            raise UserError(
                f"{agent} cannot be an encoding: give its class a list of numbers from -1 to 1 to "
                "start from, such as genes = [0.0] * 10"
            )
        self.start = self.start.astype(float)
        self.blocks: tuple[Block, ...] = (Block("gene", tuple(map(str, range(len(self.start))))),)

    def params(self, genes: Floats) -> dict[str, Any]:
        return {"genes": genes.tolist()}


class TunedSettings(AgentSettings):
    """Genes of -1 and 1 are the ends of each range. The search starts at the present values.

    A setting stays whole if its class gives it as an `int`, and both ends of its range are whole.
    """

    def __init__(self, agent: str, ranges: Mapping[str, tuple[float, float]]) -> None:
        super().__init__(agent)
        self._names, bidder = list(ranges), self._bidder
        self.blocks: tuple[Block, ...] = (Block("setting", tuple(ranges)),)
        self._low, self._high = np.array(list(ranges.values()), dtype=float).T
        defaults, given = self._defaults, self._given
        self._kinds: list[type] = []
        for name, ends in ranges.items():
            value = given.get(name, 0.0)  # `prepare` refuses an unknown name.
            if isinstance(value, bool) or not isinstance(value, int | float):
                raise UserError(f"{agent}: {name} is not a number, so it cannot be tuned")
            whole = isinstance(defaults.get(name), int) and all(end % 1 == 0 for end in ends)
            self._kinds.append(int if whole else float)
        try:
            for end in (-1.0, 1.0):
                bidder.cls.prepare({**bidder.params, **self.params(np.full(len(ranges), end))})
        except ValueError as error:
            raise UserError(f"{agent}: {error}") from None
        present = np.array([given.get(name, low) for name, (low, _) in ranges.items()])
        self.start = (2 * (present - self._low) / (self._high - self._low) - 1).clip(-1, 1)

    def params(self, genes: Floats) -> dict[str, Any]:
        values = (self._low + (genes + 1) / 2 * (self._high - self._low)).tolist()
        return {
            name: round(value) if kind is int else float(f"{value:.10g}")
            for name, kind, value in zip(self._names, self._kinds, values, strict=True)
        }
