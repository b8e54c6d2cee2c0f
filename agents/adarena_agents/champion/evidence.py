"""What a day's report shows, once it is set beside the orders that were in force."""

from typing import NamedTuple

import numpy as np

from adarena import NOT_SHOWN, QUERIES, GameInfo, Report
from adarena.report import Floats, Ints

# The bids that the champion chooses among, as shares of the plain profit on a sale.
# The first is meant to win nothing.
RUNGS = np.concatenate([[0.002], np.geomspace(0.011, 0.36, 31)])


class Orders(NamedTuple):
    """One day's standing orders."""

    rung: Ints
    ad: Ints
    appeal: Floats
    """The clicks that each ad should draw for every one that a generic ad would."""
    limit: Floats
    total_limit: float

    @classmethod
    def none(cls) -> "Orders":
        zeros = np.zeros(len(QUERIES), np.int64)
        return cls(zeros, zeros, np.ones(len(QUERIES)), np.full(len(QUERIES), np.inf), np.inf)


class Evidence(NamedTuple):
    """Figures by query. Money is in sales' worth. A position is 0 at the top, 1 off the page."""

    bid: Floats
    price: Floats
    """Per click; the bid where there was no click."""
    impressions: Floats
    promoted: Floats
    clicks: Floats
    """Those that a generic ad would have drawn."""
    position: Floats
    stopped: Floats
    """1 where the query's own limit ended the day early."""
    all_stopped: Floats
    """1 where the total limit did."""
    least_searches: Floats
    crowd: Floats
    """Advertisers shown in the course of the day, per slot."""
    standings: Floats
    """[query, rank]: the best eight positions that were reported."""


def read(game: GameInfo, report: Report, orders: Orders) -> Evidence:
    bid, cost, clicks = RUNGS[orders.rung] * game.sale_profit, report.cost, report.clicks
    price = np.divide(cost, clicks, out=bid.copy(), where=cost > 0)
    off_page = game.slots + 1
    ranked = np.sort(np.fmin(report.positions, off_page), axis=0)[:8]
    standings = np.ones((len(QUERIES), 8))
    standings[:, : len(ranked)] = (ranked.T - 1) / game.slots
    return Evidence(
        bid=RUNGS[orders.rung],
        price=price / game.sale_profit,
        impressions=report.impressions.astype(np.float64),
        promoted=report.promoted_impressions.astype(np.float64),
        clicks=clicks / orders.appeal,
        position=(np.fmin(report.position, off_page) - 1) / game.slots,
        stopped=(cost + bid >= orders.limit) * 1.0,
        all_stopped=(cost.sum() + bid >= orders.total_limit) * 1.0,
        least_searches=np.maximum(report.impressions, most_impressions(report.positions)),
        crowd=(report.ads != NOT_SHOWN).sum(axis=0) / game.slots,
        standings=standings,
    )


def most_impressions(positions: Floats) -> Floats:
    """Per query, a number of impressions that some advertiser must have reached.

    An exact average position is a whole number divided by the advertiser's impressions, so its
    denominator in lowest terms divides them. Sampled positions give away next to nothing.
    """
    return np.array(
        [max(map(denominator, column)) for column in (positions.T % 1).tolist()], np.float64
    )


def denominator(fraction: float) -> int:
    """The denominator of a fraction in [0, 1), by continued fractions; 1 for NaN."""
    before, current = 0, 1
    while fraction * 100_000 > current:
        whole, fraction = divmod(1 / fraction + 1e-12 * current * current, 1)
        before, current = current, int(whole) * current + before
    return current
