"""How much to sell on each remaining day.

Clicks are counted in *leads*: the sales they would bring if capacity were no object. Past
capacity each further sale takes more leads, today and for the rest of the window, and each
further lead on a day costs more. The plan sells until a sale costs what it earns.
"""

import math
from typing import Any

import numpy as np

from adarena import GameInfo
from adarena.report import Floats

HORIZON = 60
_STEPS = 20
# So far past capacity that no sale pays. It keeps the exponentials finite under any rules.
_MAX_STRAIN = 30.0


class Capacity:
    """Converts between sales and leads, counting both from an empty window."""

    def __init__(self, game: GameInfo) -> None:
        self.size = game.capacity
        self.decay = max(-math.log(max(game.capacity_discount, 1e-9)), 1e-9)

    def strain(self, sold: Any) -> Any:
        """The leads that the next sale takes."""
        return np.exp(np.minimum(self.decay * np.maximum(sold - self.size, 0), _MAX_STRAIN))

    def leads(self, sold: Any, strain: Any = None) -> Any:
        """The leads that it takes to sell this many."""
        strain = self.strain(sold) if strain is None else strain
        return np.minimum(sold, self.size) + (strain - 1) / self.decay

    def sales(self, sold: float, leads: float) -> float:
        """What these leads add to the sales in the window."""
        total = self.leads(sold) + leads
        excess = math.log1p(self.decay * max(total - self.size, 0)) / self.decay
        return float(max(min(total, self.size) + excess - sold, 0))


class Plan:
    """Sales by day: as reported, then today's as expected, then as planned."""

    def __init__(self, game: GameInfo) -> None:
        self.capacity = Capacity(game)
        self._before = game.capacity_window - 1
        self._quota = game.capacity / game.capacity_window
        self._sales = np.full(self._before + game.days, self._quota)
        self._sales[self._before] = 0  # No ads run on day 0.
        # [planned day, day from the start of tomorrow's window]: whether it is in the window.
        age = np.arange(HORIZON)[:, None] + self._before - np.arange(self._before + HORIZON)
        self._window = ((age > 0) & (age <= self._before)) * 1.0

    def __getitem__(self, day: int) -> float:
        return float(self._sales[self._before + day])

    def __setitem__(self, day: int, sales: float) -> None:
        self._sales[self._before + day] = sales

    def sold_before(self, day: int) -> float:
        """The sales in the window as the day begins."""
        return float(self._sales[day : self._before + day].sum())

    def improve(self, first: int, supply: Floats, prices: Floats, revenue: float) -> float:
        """Plan again from day `first`, and return the most to pay for a lead on that day.

        `supply[day, i]` leads can be had on each day from `first` by paying up to `prices[i]` for
        one. This climbs the profit by resilient propagation, starting from the last plan.
        """
        days, capacity = len(supply), self.capacity
        sales = self._sales[first : first + self._before + days]
        planned, window = sales[self._before :], self._window[:days, : len(sales)]
        later = window[:, self._before :].T
        # Laid end to end, all the days' supply curves take one interpolation.
        most = supply[:, -1]
        offsets = np.arange(days) * (most.max() + 1)
        quantities = (supply + offsets[:, None]).ravel()
        costs = np.tile(prices, days)

        step, heading = np.full(days, 0.1 * max(self._quota, 1)), np.zeros(days)
        for _ in range(_STEPS):
            opening = window @ sales
            sold = np.array([opening, opening + planned])
            strain = capacity.strain(sold)
            leads = capacity.leads(sold, strain)
            price = np.interp(np.minimum(leads[1] - leads[0], most) + offsets, quantities, costs)
            cost = price * strain[1] + later @ (price * (strain[1] - strain[0]))
            before, heading = heading, np.sign(revenue - cost)
            step *= 0.85 + 0.35 * before * heading
            np.maximum(planned + step * heading, 0, out=planned)
        return float(np.interp(self.leads_on(first), supply[0], prices))

    def leads_on(self, day: int, extra: float = 0) -> float:
        """The leads that the day's sales take, with `extra` more of them."""
        sold = self.sold_before(day)
        return float(self.capacity.leads(sold + self[day] + extra) - self.capacity.leads(sold))
