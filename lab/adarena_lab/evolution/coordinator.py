"""A run that searches with a population: an optimiser proposes candidates, and games rank them."""

import math
from collections.abc import Callable
from typing import Final

import numpy as np

from adarena.report import Floats
from adarena_lab.evolution import trials
from adarena_lab.evolution.journal import Generation
from adarena_lab.evolution.optimisers import Breeding, Search, find_optimiser
from adarena_lab.evolution.recipe import Recipe
from adarena_lab.evolution.trainer import Trainer
from adarena_lab.evolution.trials import Play
from adarena_server.game.seeds import derive_seed
from adarena_server.progress import Progress

FINALISTS: Final = 8
HEATS: Final = (1, 2, 4)  # Their relative lengths. Each halves the field.
RACE_SHARE: Final = 0.05  # Of the training games.
# A trained network's genes are small, and steps of the usual size would leave nothing of it.
NEURAL_STEPS: Final = 0.01


class Coordinator(Trainer):
    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe)
        scale = NEURAL_STEPS if recipe.start and recipe.encoding == "neural" else 1
        self.optimiser = find_optimiser(recipe.optimiser)(
            Search(
                genes=len(self.subject.start),
                population=recipe.population,
                generations=recipe.generations,
                seed=derive_seed(recipe.seed, "optimiser"),
                start=self.subject.start if recipe.spread else None,
                spread=scale * (recipe.spread or 0),
                breeding=Breeding(selection=recipe.selection, mutation=scale * Breeding.mutation),
            )
        )
        self._ranked = np.empty(0)

    @property
    def games(self) -> int:
        racing = FINALISTS * len(HEATS) * self._heat_length if self.recipe.race else 0
        return self.recipe.training_games + racing

    def step(self, play: Play) -> Generation:
        number, genomes = self.optimiser.generation + 1, self.optimiser.ask()
        fitness = self._evaluate(play, genomes, derive_seed(self.recipe.seed, "training", number))
        return Generation(
            number=number, genomes=genomes.tolist(), fitness=fitness.tolist(), held_out=None
        )

    def absorb(self, generation: Generation) -> None:
        genomes, fitness = np.array(generation.genomes), np.array(generation.fitness)
        self.optimiser.tell(genomes, fitness)
        self._ranked = genomes[np.argsort(-fitness, kind="stable")]
        self.fitness.append(fitness)
        self.fittest.append(self._ranked[0].copy())
        self.leaders.append(self.optimiser.centre if self.recipe.race else self.fittest[-1])

    def choose(self, play: Play, progress: Progress) -> Floats:
        if not self.recipe.race:
            return self.leaders[-1]
        with progress("Final heats", len(HEATS), 0) as advance:
            return self._race(play, advance)

    def _evaluate(self, play: Play, genomes: Floats, seed: int) -> Floats:
        recipe = self.recipe
        candidates = [self.subject.params(genes) for genes in genomes]
        if recipe.shared_seeds:
            shared = self.draw(recipe.games_each, seed, recipe.seated, recipe.past)
            return trials.paired_fitness(play, shared, candidates, derive_seed(seed, "seating"))
        rng = np.random.default_rng(derive_seed(seed, "seating"))
        order = trials.seating(len(candidates), recipe.seated, rng)
        own = [
            self.draw(recipe.games_each, derive_seed(seed, table), recipe.seated, recipe.past)
            for table in range(len(order))
        ]
        tables = [[candidates[index] for index in table] for table in order]
        return trials.by_candidate(order, trials.mean_scores(play, own, tables))

    @property
    def _heat_length(self) -> int:
        return math.ceil(RACE_SHARE * self.recipe.training_games / (FINALISTS * len(HEATS)))

    def _race(self, play: Play, on_heat: Callable[[], None]) -> Floats:
        """Race the last centre, its averages over the run's end, any start, and the fittest."""
        spans = [math.ceil(share * len(self.leaders)) for share in (0.05, 0.15, 0.3, 0.5)]
        averages = [np.mean(self.leaders[-span:], axis=0).round(4) for span in spans]
        start = [self.subject.start] if self.recipe.start else []
        finalists = [self.leaders[-1], *averages, *start, *self._ranked][:FINALISTS]
        seed, past = self.recipe.seed, self.recipe.past
        heats = [
            self.draw(length * self._heat_length, derive_seed(seed, "race", length), 1, past)
            for length in HEATS
        ]
        candidates = [self.subject.params(genes) for genes in finalists]
        winner: Floats = finalists[trials.race(play, heats, candidates, on_heat)]
        return winner
