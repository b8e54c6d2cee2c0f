"""First price, VCG, reserves as prices, and a researcher's own auction."""

import math
import pickle
import subprocess
import sys
from random import Random

import cloudpickle
import numpy as np
import pytest
from msgspec.structs import replace

from adarena.report import CLICKS, COST, IMPRESSIONS
from adarena_protocol.errors import UserError
from adarena_protocol.messages import Bundle
from adarena_server.game.game import Game
from adarena_server.game.kernel.auction import Page, PositionEffects, Terms, charge_vcg, run_auction
from adarena_server.game.market import draw_market
from adarena_server.game.rules import Rules, dump_rules, load_rules
from adarena_server.game.scenario import Scenario
from tests.server.game.oracle import Oracle

NOBODY_BUYS = Rules(days=2, conversion_rate=[0, 0, 0], continuation=[0.6, 0.9], warm_up_days=30)


def prices_paid(rules, bids, seed=1):
    """[seat, query], NaN without a click."""
    game = Game(rules, seed)
    game.finish([Bundle(bid=list(own)) for own in np.broadcast_to(bids, (len(bids), 16)).tolist()])
    clicks, cost = game.history.counts[1, :, CLICKS], game.history.amounts[1, :, COST]
    return cost / np.where(clicks, clicks, np.nan)


@pytest.mark.parametrize(
    ("pricing", "payments"),
    [("gsp", [800, 200]), ("vcg", [600, 200]), ("first-price", [2000, 400])],
)
def test_the_worked_example_of_edelman_ostrovsky_and_schwarz(pricing, payments):
    """Slots of 200 and 100 clicks, and truthful bids of 10, 4 and 2."""
    rules = NOBODY_BUYS.replace(
        pricing=pricing,
        advertisers=3,
        slots=2,
        continuation=0.5,
        advertiser_effect=0.4,
        promoted_slots=0,
        regular_reserve=0,
    )
    first, second, third = prices_paid(rules, [[10], [4], [2]])
    assert 200 * first == pytest.approx(payments[0])
    assert 100 * second == pytest.approx(payments[1])
    assert np.isnan(third).all()


@pytest.mark.parametrize("pricing", ["gsp", "first-price", "vcg"])
@pytest.mark.parametrize("reserve_squashing", [None, 0])
def test_every_price_is_the_oracles(pricing, reserve_squashing):
    rules = NOBODY_BUYS.replace(
        pricing=pricing, reserve_squashing=reserve_squashing, promoted_slots=[0, 3], slots=4
    )
    for seed in range(8):
        bids = np.random.default_rng(seed).uniform(0.2, 2.5, (8, 16))
        expected = np.full((8, 16), np.nan)
        oracle = Oracle(rules.replace(population=1), draw_market(rules, seed), 0)
        bundles = [
            Bundle(bid=b, limit=[math.inf] * 16, total_limit=math.inf) for b in bids.tolist()
        ]
        oracle.trade(1, [replace(bundle, ad=[0] * 16) for bundle in bundles])
        for query in range(16):
            for seat, price, _ in oracle.auction(query, bundles):
                expected[seat, query] = price
        np.testing.assert_allclose(prices_paid(rules, bids, seed), expected, rtol=1e-9)


def test_under_vcg_no_bid_beats_the_true_value_and_under_gsp_some_do():
    """A static market where the ads above take readers away, and promotion adds clicks."""
    rng, gains = np.random.default_rng(0), {"vcg": [], "gsp": []}
    for _ in range(150):
        values, weights, by_reserve = rng.uniform(0.2, 2, (3, 6))
        onward, lift = rng.uniform(0.3, 0.9, (6, 2)), rng.uniform(1, 1.5, 6)
        terms, page = Terms(0.3, 0.3 + rng.random(), int(rng.integers(4))), Page.empty(4)
        for pricing, found in gains.items():
            profits = []
            for bid in (values[0], *np.linspace(0.05, 4, 40)):
                bids = np.array([bid, *values[1:]])
                shown, promoted = run_auction(bids, weights, terms, page, by_reserve)
                ads = page.bidder[:shown].tolist()
                if pricing == "vcg":
                    effects = PositionEffects(onward[ads], lift[ads])
                    charge_vcg(bids, weights, terms, page, by_reserve, effects)
                slot = ads.index(0) if 0 in ads else 0
                clicks = math.prod(onward[ads[n], int(n < promoted)] for n in range(slot))
                clicks *= (lift[0] if slot < promoted else 1) * (0 in ads)
                profits.append(clicks * (values[0] - page.price[slot]))
            found.append(max(profits) - profits[0])
    assert max(gains["vcg"]) < 1e-12
    assert max(gains["gsp"]) > 0.1


def test_vcg_charges_for_the_clicks_that_an_ad_really_takes_from_the_next():
    """The top ad sells often, and a sale ends the search, so its place is worth more than by γ."""
    rules = NOBODY_BUYS.replace(
        pricing="vcg",
        advertisers=2,
        population=200_000,
        continuation=0.8,
        advertiser_effect=0.6,
        conversion_rate=[0.7] * 3,
        capacities=[10**7] * 4,
        component_bonus=0,
        promoted_slots=0,
        regular_reserve=0,
    )

    def played(*bids):
        bundles = [Bundle(bid=[bid] * 16) for bid in bids]
        history = Scenario(rules, draw_market(rules, 1), bundles).play(1)
        return history.counts[1, :, CLICKS].sum(axis=1), history.amounts[1, :, COST].sum(axis=1)

    (clicks, cost), (alone, _) = played(3.0, 2.0), played(0.0, 2.0)
    assert cost[0] == pytest.approx(2.0 * (alone[1] - clicks[1]), rel=0.02)


def test_a_reserve_stated_as_a_price_is_that_price_under_any_ranking():
    for squashing in (0, 1, 2):
        rules = NOBODY_BUYS.replace(
            advertisers=2, squashing=squashing, reserve_squashing=0, regular_reserve=1.5
        )
        winner, loser = prices_paid(rules.replace(promoted_slots=0), [[1.51], [1.49]])
        assert winner == pytest.approx(1.5)
        assert np.isnan(loser).all()


def test_the_bases_reserve_prices_can_be_kept_while_the_ranking_changes():
    alone = NOBODY_BUYS.replace(advertisers=1)
    kept = alone.replace(squashing=0.2, reserve_squashing=[0, 1])
    assert prices_paid(kept, [[9.0]]) == pytest.approx(prices_paid(alone, [[9.0]]))


def second_price(bids, setting):
    scores = [bids[n] * setting.weights[n] for n in range(len(bids))]
    winners, prices = [], []
    for slot in range(min(setting.slots, len(bids))):
        winner = scores.index(max(scores))
        scores[winner] = 0.0
        floor = setting.promoted_reserves[winner]
        if slot >= setting.promoted_slots or bids[winner] < floor:
            floor = setting.reserves[winner]
        winners.append(winner)
        prices.append(max(floor, max(scores) / setting.weights[winner]))
    return winners, prices


def test_gsp_written_by_a_researcher_gives_the_built_in_game_limits_included():
    rules, random = Rules(days=4, promoted_slots=2), Random(0)
    bundles = [
        Bundle(bid=[random.uniform(2, 4) for _ in range(16)], total_limit=random.uniform(50, 900))
        for _ in range(7)
    ] + [Bundle(bid=[3.5] * 16)]  # All are over the regular reserves.
    own = pickle.loads(cloudpickle.dumps(rules.replace(auction=second_price).replace(slots=5)))
    built_in, custom = (Scenario(r, draw_market(r, 3), bundles).play(3) for r in (rules, own))
    assert built_in.counts[:, :, IMPRESSIONS].any()
    assert np.array_equal(built_in.counts, custom.counts)
    np.testing.assert_allclose(built_in.amounts, custom.amounts)
    assert Game(own, 1).info(0).pricing == "custom"


def faulty(bids, setting):
    if setting.slots == 1:
        return [0], [bids[0] + 1]
    if setting.slots == 2:
        return [0, 0], [0.0, 0.0]
    if setting.slots == 3:
        return [0], [0.0, 0.0]
    return [0], [bids[99]]


@pytest.mark.parametrize(
    ("slots", "reason"), [(1, "winner's bid"), (2, "once"), (3, "as many"), (4, "exception")]
)
def test_a_result_that_would_corrupt_the_game_stops_it(slots, reason):
    with pytest.raises(UserError, match=f"faulty@.* {reason}"):
        prices_paid(Rules(days=2, advertisers=2, slots=slots, auction=faulty), [[1], [2]])


def test_a_function_that_cannot_be_compiled_is_explained():
    with pytest.raises(UserError, match=r"(?s)cannot be compiled.*slotz"):
        Game(Rules(auction=lambda bids, setting: setting.slotz), 1)


def test_functions_that_differ_only_in_a_value_they_use_are_different_rules():
    def charging(share):
        return Rules(auction=lambda bids, setting: ([0], [share * bids[0]]))

    assert charging(0.5) == charging(0.5) != charging(0.6)


def test_rules_keep_the_value_that_a_variable_had_when_they_were_made():
    def auction(bids, setting):
        return [0], [share * bids[0]]

    share = 0.5
    rules = Rules(auction=auction)
    share = 0.6
    assert rules.auction.function([2.0], None) == ([0], [1.0])


def test_code_runs_only_where_the_user_names_it(tmp_path):
    code, ran = tmp_path / "mine.py", tmp_path / "ran"
    code.write_text(
        f"open({str(ran)!r}, 'w').close()\nrules = {{'days': 3}}\n"
        "def auction(bids, setting): return [0], [0.0]\n"
    )
    (tmp_path / "named.toml").write_text(f"auction = {str(code)!r}")
    for path in (code, tmp_path / "named.toml"):
        with pytest.raises(UserError, match=r"is a program|cannot name code"):
            load_rules(path)
    assert not ran.exists()

    rules = load_rules(code, run_code=True)
    (tmp_path / "stored.toml").write_text(dump_rules(rules))
    ran.unlink()
    stored = load_rules(tmp_path / "stored.toml", run_code=True)
    assert (stored, stored.days) == (rules, 3)
    with pytest.raises(UserError, match="never stored or run unasked"):
        Game(stored, 1)
    assert not ran.exists()


KERNEL = """
from adarena_server.game.kernel.compiled import cached
from neighbour import inner

@cached()
def outer():
    return inner()

print(outer(), len(outer.stats.cache_hits))
"""


def test_cached_code_follows_an_edit_to_another_file_and_needs_no_cache_folder(tmp_path):
    def run(value, prelude=""):
        inner = f"import numba\ninner = numba.njit(lambda: {value})\n"
        (tmp_path / "neighbour.py").write_text(inner)
        line = [sys.executable, "-B", "-c", f"{prelude}import kernel"]
        return subprocess.check_output(line, cwd=tmp_path, text=True).split()

    (tmp_path / "kernel.py").write_text(KERNEL)
    assert [run(1), run(2), run(1)] == [["1", "0"], ["2", "0"], ["1", "1"]]
    # Root can write to any folder, but not to one whose place a file has taken.
    (tmp_path / "__pycache__").rename(tmp_path / "old")
    (tmp_path / "__pycache__").touch()
    blocked = str(tmp_path / "__pycache__")
    home = f"HOME={blocked!r}, XDG_CACHE_HOME={blocked!r}, NUMBA_CACHE_DIR=''"
    assert run(1, f"import os; os.environ.update({home}); ") == ["1", "0"]
