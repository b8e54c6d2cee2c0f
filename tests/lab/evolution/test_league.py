import json
from collections import Counter

import numpy as np
import pytest

from adarena.loading import load_agent
from adarena_agents.evolved import Genome
from adarena_agents.evolved.neural import Neural
from adarena_agents.evolved.signals import BID
from adarena_agents.evolved.strategy import split
from adarena_lab import Bidder, Parallel, Rules, compare
from adarena_lab.evolution.league import League, adapt, best_response
from adarena_lab.evolution.league.learning import first_genes, gradients
from adarena_lab.evolution.league.mutations import Sales, capacity_prices
from adarena_lab.evolution.recipe import Recipe
from adarena_lab.evolution.runs import evolve
from adarena_lab.evolution.subjects import Genomes
from adarena_server.referee.records import Fixture
from adarena_server.referee.runner import play_batch

RULES = Rules(days=12, population=2000, capacities=(60, 90, 90, 120))
SMALL = {"seed": 1, "rules": RULES, "generations": 3, "population": 4, "games_each": 2}
EVOLVED = load_agent("evolved")


def genome(bid=0.0):
    """A random network, whose bids are raised by this logarithm."""
    genes = first_genes(np.random.default_rng(0))
    split(genes, Neural.blocks)[-1][BID] = bid / 2
    return Genome(version=1, encoding="neural", genes=genes.round(4).tolist())


def gain(new, old, **options):
    bidders = (Bidder(EVOLVED.cls, {"genome": each.model_dump()}) for each in (new, old))
    result = compare(*bidders, games=16, seed=999, rules=RULES, **options)
    return result.difference - result.ci95


def test_the_price_of_capacity_is_what_one_more_sale_costs():
    """Against a difference in a model of the game with no chance in it."""
    rules, capacity = Rules(days=12), 300.0
    decay = -np.log(rules.capacity_discount)

    def sell(leads):
        sales = [capacity / 5] * 4
        for count in leads:
            before = sold = sum(sales[-4:])
            for _ in range(2000):
                sold += count / 2000 * np.exp(-decay * max(sold - capacity, 0))
            sales.append(sold - before)
        return np.array(sales[4:])

    leads = np.random.default_rng(0).uniform(20, 300, rules.days)
    sales = sell(leads)[:, None, None]
    prices = capacity_prices(rules, Sales(sales, sales, sales, 10 * sales), np.array([capacity]))
    for day in (0, 5, 11):
        earned = 10 * (sell(leads + 0.1 * (np.arange(rules.days) == day)).sum() - sales.sum())
        undisturbed = 0.1 * sales[day].item() / leads[day]
        assert prices[day, 0] == pytest.approx(10 - earned / undisturbed, abs=0.05)


@pytest.mark.parametrize(("bid", "direction"), [(1.2, -1), (-0.9, 1)])
def test_the_gradient_lowers_high_bids_and_raises_low_ones(bid, direction):
    rules, genes = RULES.replace(regular_reserve=0.05), np.array(genome(bid).genes)
    params = (Genomes("neural").params(genes),) * 8
    fixtures = [Fixture(n, n, ("evolved",) * 8, params=params) for n in range(4)]
    records = list(play_batch(rules, fixtures, {"evolved": EVOLVED}))
    learner = genes, list(np.ndindex(4, 8))
    [gradient] = gradients(rules, records, [learner], np.random.default_rng(0))
    assert np.sign(split(gradient, Neural.blocks)[-1][BID]) == direction


def test_self_play_improves_a_genome_in_fresh_games():
    assert gain(adapt(genome(0.5), RULES, 240, seed=1), genome(0.5)) > 0


def test_a_best_response_gains_on_copies_that_stay_as_they_are():
    copies = Bidder(EVOLVED.cls, {"genome": genome(0.5).model_dump()})
    assert gain(best_response(genome(0.5), RULES, 160, seed=1), genome(0.5), against=copies) > 0


def test_adapting_under_two_rule_sets_is_the_same_as_such_a_run(tmp_path):
    changes = {"other_rules": [RULES.replace(slots=2)], "population": 4, "games_each": 2}
    recipe = Recipe.of(seed=1, rules=RULES, self_play=1, generations=1, **changes)
    run = evolve(recipe, tmp_path, Parallel(workers=1, in_process=True), report=False)
    best = json.loads((run.folder / "best.json").read_text())
    assert adapt(None, RULES, 8, seed=1, **changes).genes == best["genes"]


def test_the_leader_meets_itself_an_exploiter_an_ancestor_and_the_opponents():
    league = League(Recipe.of(**SMALL | {"opponents": ["pacer"], "other_rules": [RULES]}))
    bidders, played = {"candidate": EVOLVED, "pacer": load_agent("pacer")}, []

    def play(fixtures):
        played.extend(fixtures)
        return play_batch(RULES, fixtures, bidders)

    for _ in range(3):
        league.absorb(league.step(play))
    assert {fixture.round for fixture in played} == set(league.rule_sets)
    kinds = {
        tuple(sorted(Counter(params.get("genome") for params in fixture.params).values()))
        for fixture in played[-4:] + played[-12:-8]
    }
    assert kinds == {(1, 1, 6), (4, 4)}


def test_a_league_is_the_same_over_spawned_clients_and_after_a_stop(tmp_path):
    recipe = Recipe.of(**SMALL)
    here = evolve(recipe, tmp_path / "a", Parallel(workers=2, in_process=True, deadline=60))
    assert "Learnt dependencies" not in here.report.read_text()
    lines = (here.folder / "generations.jsonl").read_bytes().splitlines(keepends=True)
    stopped = json.loads((here.folder / "run.json").read_text()) | {"outcome": None}
    (tmp_path / "b").mkdir()
    (tmp_path / "b/run.json").write_text(json.dumps(stopped))
    (tmp_path / "b/generations.jsonl").write_bytes(lines[0] + lines[1][:100])
    spawned = evolve(recipe, tmp_path / "b", Parallel(workers=1, deadline=60), report=False)
    assert (spawned.folder / "generations.jsonl").read_bytes() == b"".join(lines)


@pytest.mark.parametrize(
    "changes",
    [
        {"days": 1},
        {"advertisers": 1},
        {"advertisers": 3, "pricing": "first-price"},
        {"capacities": (0, 0, 0, 0), "capacity_window": 1},
        {"sale_profit": 0, "conversion_rate": (0, 0, 0)},
        {"sale_profit": 1000, "capacity_window": 100, "capacity_discount": 0},
        {"capacity_discount": 1},
    ],
)
def test_a_league_runs_under_odd_rules(changes):
    with np.errstate(divide="raise", invalid="raise", over="raise"):
        adapted = adapt(None, RULES.replace(**changes), 8, seed=1, population=4, games_each=2)
    assert 0 < np.abs(adapted.genes).max() < 1
