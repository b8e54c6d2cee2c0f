"""What the heuristic bidders have in common: their ads, and a count of recent sales."""

from collections import deque

import numpy as np

from adarena import GENERIC, MAX_BID, QUERIES, GameInfo, Query, Report
from adarena.report import Floats


def opening_ads(game: GameInfo, day: int) -> list[int] | None:
    """Ads for the first bundle. They then stand, so later bundles need none.

    A query that names a product or a component gets a targeted ad, of our own manufacturer where
    the query leaves that open. One that names a manufacturer gets our own component.
    """
    if day > 0:
        return None
    return [
        int(Query.of(query.manufacturer or game.manufacturer, query.component or game.component))
        if query.level
        else GENERIC
        for query in QUERIES
    ]


def allowed(bids: Floats) -> Floats:
    """The nearest bids that the protocol accepts."""
    return np.minimum(np.maximum(bids, 0.0), MAX_BID)


class RecentSales:
    """Sales on the reported days that will still count against capacity tomorrow."""

    def __init__(self, game: GameInfo) -> None:
        self.capacity = max(game.capacity, 1)  # A pace is a multiple of it, so it cannot be 0.
        self.quota = self.capacity / game.capacity_window
        # Tomorrow's window holds tomorrow itself and today, neither of which is reported yet.
        reported = max(game.capacity_window - 2, 1)
        self._days = deque([self.quota] * reported, maxlen=reported)

    def pace(self, report: Report) -> float:
        """Add yesterday's sales, and return recent sales as a multiple of what capacity allows."""
        if report.day >= 2:
            self._days.append(sum(report.conversions.tolist()))
        return sum(self._days) / (len(self._days) * self.quota)
