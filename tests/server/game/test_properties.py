"""What holds in every game, under random rules and orders that change every day."""

import hashlib
import math
from random import Random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from adarena import NOT_SHOWN
from adarena.report import CONVERSIONS
from adarena_protocol.messages import Bundle
from adarena_server.game.game import Game
from adarena_server.game.rules import Rules

seeds = st.integers(0, 2**63 - 1)
rule_sets = st.builds(
    lambda **rules: Rules(**rules),
    base=st.sampled_from(["tac2010", "tac2009"]),
    days=st.integers(1, 8),
    advertisers=st.integers(1, 20),
    slots=st.integers(2, 16),
    promoted_slots=st.integers(0, 2),
    population=st.sampled_from([1, 50, 3000, 10_000]),
    squashing=st.sampled_from([0, -1, [0, 2]]),
    regular_reserve=st.sampled_from([0, [0.1, 0.5]]),
    continuation=st.sampled_from([0, [0.2, 0.9], 1]),
    capacity_discount=st.sampled_from([0, 0.9, 1]),
    capacities=st.sampled_from([[0, 1, 2, 3], [300, 450, 450, 600]]),
)


def random_bundle(random):
    def pick(*choices):
        return choices[int(random.random() * len(choices))]

    return Bundle(
        bid=[pick(None, 0.0, 1.0, 3 * random.random(), 3 * random.random()) for _ in range(16)],
        ad=[pick(None, 0, 7, 11, 15) for _ in range(16)],
        limit=[pick(None, math.inf, 0.0, 5.0, 40 * random.random()) for _ in range(16)],
        total_limit=pick(None, math.inf, 20.0, 300 * random.random()),
    )


def play(rules, seed, orders_seed=0):
    game, random = Game(rules, seed), Random(orders_seed)
    while not game.over:
        game.step([random_bundle(random) for _ in range(rules.advertisers)])
    return game


def same(one, other):
    return all(np.array_equal(a, b, equal_nan=True) for a, b in zip(one, other, strict=True))


@settings(max_examples=150)
@given(rule_sets, seeds)
def test_the_books_balance(rules, seed):
    game = play(rules, seed, seed)
    history = game.history
    impressions, promoted, clicks, conversions = np.moveaxis(history.counts, 2, 0)
    cost, revenue, position = np.moveaxis(history.amounts, 2, 0)
    shown = impressions > 0

    assert game.balances == pytest.approx(history.profit.sum(axis=(0, 2)), abs=1e-6)
    assert np.all((conversions * 10 <= revenue) & (revenue <= conversions * 15))
    assert np.all(cost <= history.limit)
    assert np.all(cost.sum(axis=2) <= history.total_limit)
    assert np.all((cost >= 0) & (cost <= clicks * history.bid + 1e-9))

    assert np.all((conversions >= 0) & (conversions <= clicks) & (clicks <= impressions))
    assert np.all((promoted <= impressions) & (impressions <= history.searches[:, None]))
    assert np.all(impressions.sum(axis=1) <= rules.slots * history.searches)
    assert np.all(promoted.sum(axis=1) <= game.market.promoted_slots * history.searches)
    assert np.all((position[shown] >= 1) & (position[shown] <= rules.slots))
    assert np.all(np.isnan(position[~shown]) & np.isnan(history.positions[~shown]))
    assert np.array_equal(history.ads, np.where(shown, history.ad, NOT_SHOWN))
    assert not shown[0].any()

    users = history.users
    assert np.all(users >= 0)
    assert np.all(users.sum(axis=2) == rules.population)
    assert np.array_equal(history.searches.sum(axis=1), users[:, :, 1:5].sum(axis=(1, 2)))
    sales = history.counts[:-1, :, CONVERSIONS].sum(axis=(1, 2))
    assert np.all(users[1:, :, 5].sum(axis=1) >= sales)


@given(rule_sets, seeds)
def test_with_room_for_all_an_ad_misses_a_search_only_for_want_of_budget(rules, seed):
    rules = rules.replace(advertisers=min(rules.advertisers, rules.slots), regular_reserve=0)
    history = play(rules, seed, seed).history
    impressions, cost = history.counts[:, :, 0], history.amounts[:, :, 0]
    left = np.minimum(history.limit - cost, (history.total_limit - cost.sum(axis=2))[:, :, None])
    affordable = (history.bid > 0) & (history.bid < left - 1e-9)
    assert np.all((impressions == history.searches[:, None])[affordable])


@given(rule_sets, seeds)
def test_the_market_and_the_bursts_do_not_depend_on_the_bids(rules, seed):
    one, other = play(rules, seed, orders_seed=1), play(rules, seed, orders_seed=2)
    assert one.market == other.market
    assert np.array_equal(one.history.bursts, other.history.bursts)
    assert np.array_equal(one.history.users[:2], other.history.users[:2])


def test_users_follow_the_recorded_bursts():
    history = play(Rules(), 3).history
    assert np.array_equal(history.users[1:, :, 1] > 700, history.bursts[:-1])


@given(rule_sets, seeds)
def test_finishing_at_once_is_the_same_as_stepping(rules, seed):
    bundles = [random_bundle(Random(seat)) for seat in range(rules.advertisers)]
    stepped, finished = Game(rules, seed), Game(rules, seed)
    stepped.step(bundles)
    while not stepped.over:
        stepped.step([None] * rules.advertisers)
    finished.finish(bundles)
    assert same(stepped.history, finished.history)


@pytest.mark.parametrize(
    ("base", "digest"), [("tac2010", "82d78f502d2ba11d"), ("tac2009", "9273d559ab2e23e9")]
)
def test_a_seed_gives_the_game_that_it_always_has(base, digest):
    """Stored games replay from their seed, so a change here needs a new format of the store."""
    history = play(Rules(base=base), 2010).history
    counts = history.counts.astype("<i8").tobytes() + history.users.astype("<i8").tobytes()
    assert hashlib.sha256(counts).hexdigest()[:16] == digest
