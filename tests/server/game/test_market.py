from collections import Counter

import numpy as np
import pytest
from scipy import stats

from adarena_protocol.queries import LEVELS
from adarena_server.game.market import draw_bursts, draw_market, ranking_weights
from adarena_server.game.rules import Rules

RULES = Rules()
MARKETS = [draw_market(RULES, seed) for seed in range(1000)]


def is_uniform(values, low, high):
    inside = low <= np.min(values) and np.max(values) <= high
    return inside and stats.kstest(np.ravel(values), "uniform", (low, high - low)).pvalue > 0.001


@pytest.mark.parametrize(
    ("level", "effect", "continuation", "reserve"),
    [
        (0, (0.2, 0.3), (0.2, 0.5), (0.08, 0.29)),
        (1, (0.3, 0.4), (0.3, 0.6), (0.29, 0.46)),
        (2, (0.4, 0.5), (0.4, 0.7), (0.46, 0.60)),
    ],
)
def test_draws_of_a_focus_level(level, effect, continuation, reserve):
    queries = np.equal(LEVELS, level)
    assert is_uniform([market.effects[:, queries] for market in MARKETS], *effect)
    assert is_uniform([np.array(market.continuation)[queries] for market in MARKETS], *continuation)
    assert is_uniform([market.regular_reserve[level] for market in MARKETS], *reserve)
    premium = [market.promoted_reserve[level] - market.regular_reserve[level] for market in MARKETS]
    assert is_uniform(premium, 0, 0.5)


def test_squashing_promoted_slots_and_specialties():
    assert is_uniform([market.squashing**4 for market in MARKETS], 0, 1)
    slots = Counter(market.promoted_slots for market in MARKETS)
    pairs = Counter((own.manufacturer, own.component) for m in MARKETS for own in m.advertisers)
    assert (sorted(slots), len(pairs)) == ([0, 1], 9)
    assert all(stats.chisquare(list(count.values())).pvalue > 0.001 for count in (slots, pairs))


def test_capacities_are_two_blocks_dealt_at_random():
    dealt = np.array([[own.capacity for own in market.advertisers] for market in MARKETS])
    assert (np.sort(dealt) == [300, 300, 450, 450, 450, 450, 600, 600]).all()
    assert dealt.mean(axis=0) == pytest.approx([450] * 8, abs=13)


def test_2009_has_one_pair_of_reserves():
    rules = Rules(base="tac2009")
    markets = [draw_market(rules, seed) for seed in range(500)]
    regular = np.array([market.regular_reserve for market in markets])
    promoted = np.array([market.promoted_reserve for market in markets])
    assert not np.ptp([regular, promoted], axis=2).any()
    assert is_uniform(regular[:, 0], 0.02, 0.05)
    assert is_uniform(((promoted - regular) / (0.4 - regular))[:, 0], 0, 1)


def test_given_capacities_change_nothing_else():
    market = draw_market(RULES, 5, capacities=range(8))
    assert [own.capacity for own in market.advertisers] == list(range(8))
    rest = {"advertisers": {"__all__": {"capacity"}}}
    assert market.model_dump(exclude=rest) == MARKETS[5].model_dump(exclude=rest)


def test_another_ranking_or_reserve_meets_the_same_advertisers_and_users():
    rules = RULES.replace(weights=[[0, 0.1], [1, 1]], regular_reserve=0.2, promoted_reserve=0.7)
    market = draw_market(rules, 5)
    assert (market.regular_reserve, market.promoted_reserve) == ((0.2,) * 3, (0.7,) * 3)
    assert market.advertisers == MARKETS[5].advertisers
    assert market.continuation == MARKETS[5].continuation


def test_a_weight_table_is_joined_by_lines_and_flat_past_its_ends():
    rules = RULES.replace(weights=[[0.2, 1], [0.4, 3]], advertiser_effect=[0.1, 0.25, 0.9])
    weights = ranking_weights(rules, draw_market(rules, 0))
    assert weights[0, [0, 1, 7]] == pytest.approx([1, 1.5, 3])


def test_under_a_weight_table_agents_are_told_the_nearest_exponent():
    table = [[effect / 100, (effect / 100) ** 0.7] for effect in range(10, 60)]
    assert draw_market(RULES.replace(weights=table), 0).squashing == pytest.approx(0.7, abs=0.001)


@pytest.mark.parametrize(("base", "after_a_burst"), [("tac2010", 0.2), ("tac2009", 0.1)])
def test_a_burst_makes_another_likelier_for_three_days(base, after_a_burst):
    bursts = np.hstack([draw_bursts(Rules(base=base, days=1000), seed) for seed in range(20)])
    today, ago = bursts[4:], [bursts[4 - days : -days] for days in (1, 2, 3, 4)]
    assert today[ago[0]].mean() == pytest.approx(after_a_burst, abs=0.01)
    assert today[ago[2] & ~ago[1] & ~ago[0]].mean() == pytest.approx(after_a_burst, abs=0.01)
    assert today[ago[3] & ~ago[2] & ~ago[1] & ~ago[0]].mean() == pytest.approx(0.1, abs=0.01)
