"""How strong the league's bidders are, and how soon. No seed here is used in any training."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from adarena_agents.evolved import Genome, shipped
from adarena_agents.evolved.genome import packed
from adarena_lab import Parallel, Rules, compare
from adarena_lab.evolution.league import adapt, best_response
from adarena_lab.experiments.runner import Lineup
from adarena_server.results.estimates import interval
from adarena_server.running.schedule import schedule
from benchmarks._told import ToldLeague
from benchmarks.measure import Row, adarena, measure

SEED = 31_000
FIELD = ("champion", "value", "margin", "pacer", "position", "value", "pacer")
HERE = Parallel(in_process=True)
CHANGED = Rules(pricing="first-price", slots=3, regular_reserve=[0.3, 0.6, 0.9])


def run(quick: bool) -> Iterator[Row]:
    markets = 40 if quick else 240
    for base in ("tac2010", "tac2009"):
        with measure(f"`evolved` beside `champion`, {base}", "Python", 2 * markets, "game") as row:
            row.note = ratio("evolved", Rules(base=base), markets)
        yield row
    yield from_scratch(markets, 4 if quick else 20)
    yield warm_start(markets, 160 if quick else 1600)
    yield exploitable(2 * markets, 160 if quick else 1600)
    yield told_the_truth(2 * markets, 2 if quick else 40)


def ratio(agent: str, rules: Rules, markets: int) -> str:
    """Its mean score over `champion`'s. Each market is played twice, with their seats swapped."""
    lineup = Lineup([agent, *FIELD])
    pair = lineup.names[:2]
    swap = dict(zip(pair, pair[::-1], strict=True))
    fixtures = list(schedule(lineup.names, rules, markets, SEED))
    fixtures += [
        replace(
            each,
            number=each.number + markets,
            agents=tuple(swap.get(name, name) for name in each.agents),
        )
        for each in fixtures
    ]
    scores = np.zeros((markets, 2))
    for record in lineup.play(rules, fixtures, HERE):
        seats = [record.fixture.agents.index(name) for name in pair]
        scores[record.fixture.number % markets] += np.take(record.scores, seats) / 2
    ours, theirs = scores.mean(axis=0)
    _, width = interval((scores[:, 0] - ours / theirs * scores[:, 1]) / theirs)  # The delta method.
    return f"{ours / theirs:.3f} ± {width:.3f} times `champion` ({ours:,.0f} to {theirs:,.0f})"


def from_scratch(markets: int, generations: int) -> Row:
    with tempfile.TemporaryDirectory() as folder:
        with measure("evolve, the default run", "CLI", 80 * generations, "game") as row:
            adarena("evolve", "--seed", 2, "--generations", generations, "--out", folder)
        row.note = ratio(f"{folder}/best.json", Rules(), markets)
    return row


def warm_start(markets: int, longer: int, games: int = 400) -> Row:
    """What adapting gains among bidders that have adapted for longer, and in what time."""
    with measure("Adapting `evolved` to other rules", "Python", games, "game") as row:
        quickly = adapt(shipped(), CHANGED, games, seed=1)
    fully = adapt(shipped(), CHANGED, longer, seed=2)
    gains = [_gain(each, [_agent("rival", fully)], CHANGED, markets) for each in (quickly, fully)]
    row.note = f"gains {gains[0]}; after {longer:,} games, {gains[1]}"
    return row


def exploitable(markets: int, games: int) -> Row:
    with measure("A best response to seven `evolved`", "Python", games, "game") as row:
        response = best_response(shipped(), Rules(), games, seed=1)
    row.note = f"gains {_gain(response, ['evolved'], Rules(), markets)}"
    return row


def told_the_truth(markets: int, generations: int) -> Row:
    league = ToldLeague(generations)
    games = league.recipe.training_games
    with measure("`evolved`, told the true users and prices", "Python", games, "game") as row:
        for _ in range(generations):
            league.absorb(league.step(iter))
    row.note = f"gains {league.gain(markets, SEED)}"
    return row


def _gain(genome: Genome, field: Sequence[str], rules: Rules, markets: int) -> str:
    """Over `evolved` in the same seat."""
    options = {"games": markets, "seed": SEED, "rules": rules, "parallel": HERE}
    result = compare(_agent("new", genome), "evolved", field, **options)
    before = result.scores[:, 1].mean()
    return f"{result.difference / before:+.1%} ± {result.ci95 / before:.1%}"


def _agent(name: str, genome: Genome) -> str:
    return f"{name}=evolved@genome={packed('neural', genome.genes)}"
