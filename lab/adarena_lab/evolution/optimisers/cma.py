"""CMA-ES, from the `cmaes` library."""

import cmaes
import numpy as np

from adarena.report import Floats
from adarena_lab.evolution.optimisers.base import Optimiser, Search

UNIFORM_SPREAD = 3**-0.5
SAMPLE = 4000


class CmaEs(Optimiser):
    """It has its own selection and step size, so `Search.breeding` does not apply."""

    def __init__(self, search: Search) -> None:
        super().__init__(search)
        self._cma = cmaes.CMA(
            mean=np.zeros(search.genes) if search.start is None else search.start,
            sigma=UNIFORM_SPREAD if search.start is None else search.spread,
            population_size=search.population,
        )

    def dependencies(self) -> Floats:
        """The size of the correlations in its distribution, which the library lets us sample."""
        self._cma.reseed_rng(0)
        sample = np.array([self._cma.ask() for _ in range(SAMPLE)])
        return np.asarray(np.triu(np.abs(np.atleast_2d(np.corrcoef(sample.T))), 1))

    def _propose(self, rng: np.random.Generator) -> Floats:
        self._cma.reseed_rng(int(rng.integers(2**32)))
        return np.array([self._cma.ask() for _ in range(self.search.population)])

    def _learn(self, ranked: Floats, rng: np.random.Generator) -> None:
        self._cma.tell([(genome, rank) for rank, genome in enumerate(ranked)])  # It minimises.

    def _centre(self) -> Floats:
        return np.asarray(self._cma.mean)
