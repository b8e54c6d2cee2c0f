"""A standard real-coded genetic algorithm."""

from typing import Final

import numpy as np

from adarena.report import Floats
from adarena_lab.evolution.optimisers.base import Breeder

ALPHA: Final = 0.5


class Genetic(Breeder):
    """Blend crossover (BLX-α): each gene is uniform on its two parents' interval, widened."""

    def _breed(self, count: int, rng: np.random.Generator) -> Floats:
        parents = len(self._selected)
        first = rng.integers(parents, size=count)
        second = (first + rng.integers(1, parents, size=count)) % parents
        mother, father = self._selected[first], self._selected[second]
        return np.asarray(mother + rng.uniform(-ALPHA, 1 + ALPHA, mother.shape) * (father - mother))
