"""Short leagues on the calling thread, with no folder: bidders that have adapted to some rules."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from adarena.loading import load_agent
from adarena_agents.evolved import Genome
from adarena_agents.evolved.genome import packed
from adarena_lab.evolution.league.league import League
from adarena_lab.evolution.recipe import Recipe
from adarena_lab.experiments.runner import RulesLike
from adarena_protocol.errors import UserError
from adarena_server.referee.records import Fixture, GameRecord
from adarena_server.referee.runner import play_batch


def adapt(
    start: Genome | None,
    rules: RulesLike,
    games: int,
    seed: int,
    *,
    rivals: Sequence[str] = (),
    advance: Callable[[], None] = lambda: None,
    **changes: Any,
) -> Genome:
    """The neural genome that self-play under these rules makes of `start`, or of a random one.

    Args:
        games: How many to learn from, rounded up to whole generations.
        rivals: Python agents that take one seat each in every game, and stay as they are.
        advance: Called once for each game.
        changes: To the league's recipe.
    """
    if start and start.encoding != "neural":
        raise UserError(f"only a neural genome can adapt, and this one is {start.encoding}")
    recipe = Recipe.of(seed=seed, rules=rules, start=start, self_play=1)
    if rivals:
        seats = max(recipe.rules.advertisers - len(rivals), 1)
        changes = {"opponents": rivals, "self_play": 0, "seats": seats} | changes
    settings: dict[str, Any] = dict(recipe) | {"games_each": 5} | changes
    recipe = Recipe.of(**settings)
    each = recipe.population * recipe.games_each
    league = League(recipe.model_copy(update={"generations": math.ceil(games / each)}))
    bidders = {entry.name: load_agent(entry.spec) for entry in league.roster}

    def play(fixtures: Sequence[Fixture]) -> Iterator[GameRecord]:
        return play_batch(league.rule_sets[fixtures[0].round], fixtures, bidders)

    for _ in range(league.recipe.generations):
        league.absorb(league.step(play))
        for _ in range(each):
            advance()
    return Genome(version=1, encoding="neural", genes=league.leader.tolist())


def best_response(
    genome: Genome, rules: RulesLike, games: int, seed: int, **options: Any
) -> Genome:
    """What the genome learns in one seat, against copies of itself that stay as they are."""
    frozen = f"frozen=evolved@genome={packed(genome.encoding, genome.genes)}"
    return adapt(genome, rules, games, seed, rivals=[frozen], seats=1, population=16, **options)
