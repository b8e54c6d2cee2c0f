"""The interface of an optimiser, and the steps that the EDAs and the GA share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Final, Literal

import numpy as np

from adarena.report import Floats, Ints
from adarena_agents.evolved.genome import tidy
from adarena_protocol.errors import UserError

Selection = Literal["truncation", "tournament"]
LEARNT: Final = 0.5  # A weaker dependency between two genes is taken for chance.


@dataclass(frozen=True)
class Breeding:
    """How a population renews itself. The defaults are those of Rajan 2011, 5.2."""

    selection: Selection = "truncation"
    selected: float = 1 / 2
    elite: float = 3 / 8
    mutation: float = 0.1  # The largest step, which falls to 0 over the run.


@dataclass(frozen=True)
class Search:
    """A search for the vector of highest fitness, with every gene between -1 and 1."""

    genes: int
    population: int
    generations: int
    seed: int = 0
    start: Floats | None = None  # None starts from a uniform population.
    spread: float = 0.3  # The standard deviation around `start`.
    breeding: Breeding = field(default_factory=Breeding)


class Optimiser(ABC):
    """Proposes a population, hears its fitness, and proposes a better one.

    The state depends only on what `tell` was given, and each generation has random streams of
    its own. So a record of the calls to `tell` is a checkpoint, and `ask` may be repeated.

    >>> from adarena_lab.evolution.optimisers import Marleda
    >>> optimiser = Marleda(Search(genes=3, population=40, generations=30))
    >>> for _ in range(30):
    ...     genomes = optimiser.ask()
    ...     optimiser.tell(genomes, -np.square(genomes - 0.5).sum(axis=1))
    >>> optimiser.centre.round(1).tolist()
    [0.5, 0.5, 0.5]
    """

    def __init__(self, search: Search) -> None:
        self.search = search
        self.generation = 0

    def ask(self) -> Floats:
        """`[genome, gene]`: the population to evaluate."""
        search = self.search
        genomes = np.asarray(self.propose(np.random.default_rng([search.seed, self.generation, 0])))
        if genomes.shape != (shape := (search.population, search.genes)):
            raise UserError(
                f"{type(self).__name__}.propose gave the shape {genomes.shape}; it must give "
                f"{shape}, which is a row of genes for each candidate"
            )
        return tidy(genomes)

    def tell(self, genomes: Floats, fitness: Floats) -> None:
        """Learn from a whole population. Higher fitness is better."""
        shape = (self.search.population, self.search.genes)
        if genomes.shape != shape or fitness.shape != shape[:1] or not np.isfinite(fitness).all():
            raise ValueError(f"tell needs genomes of shape {shape} and a finite fitness for each")
        ranked = genomes[np.argsort(-fitness, kind="stable")]
        self.learn(ranked, np.random.default_rng([self.search.seed, self.generation, 1]))
        self.generation += 1

    @property
    def centre(self) -> Floats:
        """Where the optimum is thought to lie, once a generation has been told.

        It averages many genomes, so noisy fitness misleads it less than it does the fittest.
        """
        return tidy(self.best_guess())

    def dependencies(self) -> Floats:
        """`[gene, later gene]`: how firmly the two have been learnt to go together, 0 to 1."""
        return np.zeros((self.search.genes, self.search.genes))

    @abstractmethod
    def propose(self, rng: np.random.Generator) -> Floats:
        """`[genome, gene]`: the next population. It is clipped and rounded afterwards."""

    @abstractmethod
    def learn(self, ranked: Floats, rng: np.random.Generator) -> None:
        """Take in a population, fittest first."""

    @abstractmethod
    def best_guess(self) -> Floats:
        """Where the optimum is thought to lie."""


class Breeder(Optimiser):
    """Selects, breeds, mutates and keeps an elite, which is evaluated again with the children."""

    _ranked: Floats
    _selected: Floats

    @abstractmethod
    def _breed(self, count: int, rng: np.random.Generator) -> Floats:
        """Children of `_selected`, before mutation."""

    def propose(self, rng: np.random.Generator) -> Floats:
        search = self.search
        if self.generation == 0:
            shape = (search.population, search.genes)
            if search.start is None:
                return rng.uniform(-1, 1, shape)
            return rng.normal(search.start, search.spread, shape)
        elite = self._ranked[: int(search.breeding.elite * search.population)]
        children = self._breed(search.population - len(elite), rng)
        step = search.breeding.mutation * max(1 - self.generation / search.generations, 0)  # 5.2.4
        return np.vstack([elite, children + rng.uniform(-step, step, children.shape)])

    def learn(self, ranked: Floats, rng: np.random.Generator) -> None:
        self._ranked = ranked
        self._selected = ranked[select(len(ranked), self.search.breeding, rng)]

    def best_guess(self) -> Floats:
        return np.asarray(self._selected.mean(axis=0))


def select(population: int, breeding: Breeding, rng: np.random.Generator) -> Ints:
    """The ranks of the parents: the best ones, or the winners of duels (5.2.1)."""
    count = max(round(breeding.selected * population), 2)
    if breeding.selection == "truncation":
        return np.arange(count)
    return np.asarray(rng.integers(population, size=(2, count)).min(axis=0))
