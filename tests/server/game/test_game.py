"""Games small and certain enough to work out by hand."""

import math

import numpy as np
import pytest
from msgspec.structs import replace

from adarena import NOT_SHOWN
from adarena.report import CLICKS, CONVERSIONS, IMPRESSIONS
from adarena_protocol.messages import Bundle
from adarena_server.game.game import Game
from adarena_server.game.rules import Rules
from adarena_server.game.seeds import derive_seed

# Every day, all 90 users make the empty query, read every ad, click on it, and buy nothing.
CERTAIN = Rules(
    days=4,
    advertisers=2,
    population=10,
    transitions={state: {"F0": 1} for state in ("NS", "F0", "T")},
    burst_probability=0,
    advertiser_effect=1,
    continuation=1,
    conversion_rate=[0, 0, 0],
    regular_reserve=0.5,
    promoted_slots=0,
)


def bid(amount, limit=None, **orders):
    return Bundle(bid=[amount] + [None] * 15, limit=[limit] + [None] * 15, **orders)


def first_reports(rules, *bundles, seed=0):
    """The reports on day 1, the first with ads."""
    game = Game(rules, seed)
    game.step(bundles)
    return game.step([None] * len(bundles))


def test_a_bundle_applies_the_next_day_and_is_reported_the_day_after():
    game = Game(CERTAIN, 0)
    reports = [game.reports()[0]]
    reports += [game.step([bundle, None])[0] for bundle in (bid(1), bid(0), bid(1), bid(9))]
    assert [report.day for report in reports] == [0, 1, 2, 3, 4]
    assert [report.clicks[0] for report in reports] == [0, 0, 90, 0, 90]
    assert [report.balance for report in reports] == [0, 0, -45, -45, -90]
    assert np.isnan(reports[0].positions).all()
    assert (reports[1].ads == NOT_SHOWN).all()
    assert game.over
    with pytest.raises(ValueError, match="over"):
        game.step([None, None])


@pytest.mark.parametrize("limits", [{"limit": 10}, {"total_limit": 10}], ids=str)
def test_advertiser_leaves_when_its_bid_no_longer_fits_and_the_next_moves_up(limits):
    # At 1 a click, 2 is strictly below what is left of 10 before each of the first eight.
    first, second = first_reports(CERTAIN, bid(2, **limits), bid(1))
    assert first["empty"] == (8, 0, 8, 0, 8, 0, 1)
    assert second["empty"] == (90, 0, 90, 0, 45, 0, (8 * 2 + 82) / 90)


def test_a_price_falls_when_the_advertiser_below_leaves():
    # The second pays the reserve of 0.5, so its limit lasts four clicks.
    first, second = first_reports(CERTAIN, bid(2), bid(1, limit=3))
    assert (first.cost[0], second.cost[0]) == (4 * 1 + 86 * 0.5, 2)


def test_an_advertiser_off_the_page_sets_the_price_and_then_takes_the_slot():
    first, second = first_reports(CERTAIN.replace(slots=1), bid(2, limit=10), bid(1))
    assert (first.cost[0], second.impressions[0], second.cost[0]) == (8, 82, 41)


def test_a_bid_as_large_as_its_limit_never_takes_part():
    first, second = first_reports(CERTAIN, bid(2, limit=2), bid(1))
    assert (first.impressions[0], second.position[0], second.ads[0, 0]) == (0, 1, NOT_SHOWN)


def test_a_limit_of_many_thousand_clicks_is_met_exactly():
    report, _ = first_reports(CERTAIN.replace(population=2000), bid(2, total_limit=9002), bid(1))
    assert report.clicks[0] == 9000


def test_the_total_limit_ends_a_high_bid_before_a_low_one():
    # Every user makes an F1 query. All clicks cost 0.5, and the bid of 1 fits for 18 of them.
    rules = CERTAIN.replace(transitions={state: {"F1": 1} for state in ("NS", "F1")})
    orders = Bundle(bid=[0.0, 9.75, 9.75, 9.75, 1.0, 1.0, 1.0] + [0.0] * 9, total_limit=10)
    report, _ = first_reports(rules, orders, None)
    assert report.clicks.sum() == 18
    assert report.clicks[1:4].sum() <= 1


def test_every_seat_of_the_largest_game_meets_its_limit():
    rules = CERTAIN.replace(advertisers=64, slots=16)
    reports = first_reports(rules, *[bid(1, limit=4)] * 64)
    assert all(3 <= report.cost[0] <= 3.5 for report in reports)


def test_unread_ads_get_impressions_but_no_clicks():
    _, second = first_reports(CERTAIN.replace(continuation=0), bid(2), bid(1))
    assert (second.impressions[0], second.clicks[0]) == (90, 0)


def test_a_sale_ends_the_search_and_moves_the_user_to_t():
    game = Game(CERTAIN.replace(conversion_rate=[1, 1, 1]), 0)
    game.finish([bid(2), bid(1)])
    assert game.history.counts[1, :, CLICKS, 0].tolist() == [90, 0]
    assert game.history.users[2].sum(axis=0).tolist() == [0, 0, 0, 0, 0, 90]
    assert game.balances[0] == 2 * (60 * 10 + 30 * 14 - 90)


def test_capacity_counts_today_so_far_and_the_days_before_the_game():
    # Sales are certain up to and at capacity, and impossible beyond. On day 1, the window holds
    # three days before the game at 2 each; on each later day, one such day drops out.
    rules = CERTAIN.replace(
        days=8, conversion_rate=[1, 1, 1], capacity_discount=0, capacities=[10] * 4
    )
    game = Game(rules, 0)
    game.finish([bid(2), None])
    assert game.history.counts[:, 0, CONVERSIONS, 0].tolist() == [0, 5, 2, 2, 2, 0, 5, 2]


def test_what_a_bundle_leaves_out_stays_as_it_was():
    game = Game(CERTAIN, 0)
    game.step([Bundle(bid=[1.0] * 16, ad=[7] * 16, limit=[5.0] * 16, total_limit=9), None])
    game.step([Bundle(bid=[None, 2.0] * 8, ad=[0, None] * 8), None])
    game.step([Bundle(limit=[math.inf, None] * 8, total_limit=math.inf), None])
    history = game.history
    assert history.bid[:, 0, :2].tolist() == [[0, 0], [1, 1], [1, 2], [1, 2]]
    assert history.ad[:, 0, :2].tolist() == [[0, 0], [7, 7], [0, 7], [0, 7]]
    assert history.limit[2:, 0, :2].tolist() == [[5, 5], [math.inf, 5]]
    assert history.total_limit[:, 0].tolist() == [math.inf, 9, 9, math.inf]


def test_an_ad_for_half_a_product_matches_no_user():
    rules = CERTAIN.replace(advertiser_effect=0.5, population=20_000)
    half = replace(Bundle(), bid=[1.0] * 16, ad=[2] * 16)
    report, _ = first_reports(rules, half, None)
    assert report.clicks[0] / report.impressions[0] == pytest.approx(0.4, abs=0.005)


def test_ties_favour_no_seat_over_any_other():
    game = Game(CERTAIN.replace(days=1000, advertisers=3, population=1), 0)
    game.finish([bid(1)] * 3)
    _, counts = np.unique(game.history.positions[1:, :, 0], axis=0, return_counts=True)
    assert counts == pytest.approx([999 / 6] * 6, abs=40)


def test_positions_are_sampled_without_replacement_and_alike_for_all():
    # The first ad is on 8 pages of 90, so it is missed with the chance that ten avoid them all.
    game = Game(CERTAIN.replace(days=1000), 0)
    game.finish([bid(2, limit=10), bid(1)])
    first, second = game.history.positions[1:, :, 0].T
    assert (np.isnan(first) == (second == 1)).all()
    assert np.isnan(first).mean() == pytest.approx(math.comb(82, 10) / math.comb(90, 10), abs=0.05)
    assert second * 10 == pytest.approx((second * 10).round())

    everything = CERTAIN.replace(position_samples=90)
    _, report = first_reports(everything, bid(2, limit=10), bid(1))
    assert report.positions[1, 0] == report.position[0]


def test_an_agent_can_spoil_only_its_own_report():
    game = Game(CERTAIN, 0)
    game.step([bid(2), bid(1)])
    mine, yours = game.step([None, None])
    for array in (mine.counts, mine.amounts, mine.positions, mine.ads):
        assert array.base is None
        array[:] = 99
    assert (yours.positions[0, 0], game.history.counts[1, 0, IMPRESSIONS, 0]) == (1, 90)


def test_an_agent_is_told_its_own_draws_and_a_seed_of_its_own():
    game = Game(Rules(), 12345, capacities=range(8))
    info, own = game.info(3), game.market.advertisers[3]
    assert (info.seat, info.capacity, info.component) == (3, 3, own.component)
    assert info.seed == derive_seed(12345, "agent", 3)


def test_the_numbers_of_seats_must_agree():
    with pytest.raises(ValueError, match="1 bundles for 2 seats"):
        Game(CERTAIN, 0).step([None])
    with pytest.raises(ValueError, match="the market has 3"):
        Game(CERTAIN, 0, capacities=[1, 2, 3])
