"""CMA-ES, from the `cmaes` library."""

from typing import Final

import cmaes
import numpy as np

from adarena.report import Floats
from adarena_lab.evolution.optimisers.base import DECIMALS, Optimiser, Search

UNIFORM_SPREAD: Final = 3**-0.5
# The standard deviations that an axis of the distribution may have.
NARROWEST: Final = 10.0**-DECIMALS
WIDEST: Final = 10.0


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
        """The size of the correlations in its distribution."""
        covariance = self._covariance()
        spread = np.sqrt(np.diag(covariance))
        return np.asarray(np.triu(np.abs(covariance / np.outer(spread, spread)), 1))

    def _propose(self, rng: np.random.Generator) -> Floats:
        self._cma.reseed_rng(int(rng.integers(2**32)))
        return np.array([self._cma.ask() for _ in range(self.search.population)])

    def _learn(self, ranked: Floats, rng: np.random.Generator) -> None:
        with np.errstate(over="ignore"):  # In the step size, which the library then caps.
            self._cma.tell([(genome, rank) for rank, genome in enumerate(ranked)])  # It minimises.
        self._keep_in_scale()

    def _keep_in_scale(self) -> None:
        """Restart in place if an axis has collapsed or exploded.

        Genes are rounded and clipped. Once some have settled, that leaves an axis with no variance,
        and the library divides by it.
        """
        variances, axes = np.linalg.eigh(self._covariance())
        if variances[0] < NARROWEST**2 or variances[-1] > WIDEST**2:
            covariance = axes * variances.clip((2 * NARROWEST) ** 2, UNIFORM_SPREAD**2) @ axes.T
            size = self.search.population
            self._cma = cmaes.CMA(self._cma.mean, sigma=1.0, population_size=size, cov=covariance)

    def _covariance(self) -> Floats:
        return np.asarray(self._cma._sigma**2 * self._cma._C)  # They have no public names.

    def _centre(self) -> Floats:
        return np.asarray(self._cma.mean)
