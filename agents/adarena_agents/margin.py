"""Earn the same profit on a sale from every query."""

import numpy as np

from adarena import LEVELS, Agent, Bids, Report, conversion_rate, revenue_per_sale
from adarena_agents.basics import RecentSales, allowed, opening_ads


class Margin(Agent):
    """Asks one margin of every sale, and raises it when capacity is short.

    Capacity is the scarce thing, so a unit of it should earn as much on one query as on another.
    The bid that leaves the margin is `(revenue per sale - margin) * conversion rate`.
    """

    margin = 0.837
    """The margin to start from, as a share of the plain profit on a sale."""
    pace = 1.22
    """The sales to aim for, as a multiple of capacity."""
    gain = 0.0386
    """How far the margin moves in a day for each unit by which the pace is missed."""
    specialty_share = 0.456
    """The share of the manufacturer's bonus that is passed on to the bid."""
    broad_share = 0.979
    """Each word that a query lacks multiplies its conversion rate by this."""

    def __init__(self) -> None:
        game = self.game
        bonus = revenue_per_sale(game) - game.sale_profit
        self._rate = conversion_rate(game) * self.broad_share ** (2 - np.array(LEVELS))
        self._revenue = game.sale_profit + self.specialty_share * bonus
        self._margin = self.margin
        self._sales = RecentSales(game)

    def bid(self, report: Report) -> Bids:
        excess = self._sales.pace(report) - self.pace
        if report.day >= 2:
            self._margin = min(max(self._margin + self.gain * excess, 0.4), 1.0)
        bids = (self._revenue - self._margin * self.game.sale_profit) * self._rate
        return Bids(bid=allowed(bids), ad=opening_ads(self.game, report.day))
