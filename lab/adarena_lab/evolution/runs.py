"""A whole run, from a recipe to a folder with the winner and its report."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from adarena_lab.evolution.coordinator import Coordinator
from adarena_lab.evolution.journal import BEST, REPORT, Journal, Outcome, Run
from adarena_lab.evolution.league import League
from adarena_lab.evolution.optimisers import source_digest
from adarena_lab.evolution.recipe import LEAGUE, Recipe
from adarena_lab.evolution.trainer import Trainer
from adarena_server.progress import Progress, silent
from adarena_server.referee.records import Fixture, GameRecord
from adarena_server.running.parallel import Parallel
from adarena_server.running.pool import Pool
from adarena_server.running.versions import identity, pin

Venue = Parallel  # The name under which docs/evolution.md imports it.


@dataclass(frozen=True)
class Result:
    folder: Path
    outcome: Outcome
    coordinator: Trainer

    @property
    def best(self) -> Path:
        return self.folder / BEST

    @property
    def report(self) -> Path:
        return self.folder / REPORT


def evolve(
    recipe: Recipe,
    out: Path | str,
    venue: Parallel | None = None,
    *,
    origin: str = "",
    progress: Progress = silent,
    report: bool = True,
) -> Result:
    """Run the recipe in this folder, or what remains of it. `origin` is noted in the files."""
    is_league, journal = recipe.optimiser == LEAGUE, Journal(Path(out))
    coordinator = League(recipe) if is_league else Coordinator(recipe)
    agents = [identity(entry) for entry in coordinator.roster] + source_digest(recipe.optimiser)
    with journal.claim(Run(version=1, origin=origin, recipe=recipe, agents=agents)) as run:
        roster = pin(coordinator.roster, journal.folder, resume=journal.has_begun)
        with ExitStack() as stack:

            @cache
            def pool(round: str) -> Pool:  # A finished run needs none.
                rules = coordinator.rule_sets[round]
                wanted = (venue or Parallel()).pool(
                    rules, roster, journal.folder, history=is_league
                )
                return stack.enter_context(wanted)

            def play(fixtures: Sequence[Fixture]) -> Iterator[GameRecord]:
                return pool(fixtures[0].round).play(fixtures)

            outcome = coordinator.finish(run, journal, play, progress)
        result = Result(journal.folder, outcome, coordinator)
        if report and not result.report.exists():
            from adarena_lab.evolution.report import render  # Matplotlib is slow to load.

            journal.write(REPORT, render(coordinator, outcome, run.origin).encode())
    return result
