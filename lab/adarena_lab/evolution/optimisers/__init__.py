"""Optimisers behind `ask` and `tell`. They know nothing of ads."""

from adarena_lab.evolution.optimisers.base import Breeding, Optimiser, Search
from adarena_lab.evolution.optimisers.cma import CmaEs
from adarena_lab.evolution.optimisers.genetic import Genetic
from adarena_lab.evolution.optimisers.marleda import Independent, Marleda

__all__ = ["Breeding", "CmaEs", "Genetic", "Independent", "Marleda", "Optimiser", "Search"]
