"""What the heuristic bidders have in common: their ads, and a count of recent sales."""

from collections import deque

import numpy as np

from adarena import GENERIC, LEVELS, MAX_BID, GameInfo, Query, Report
from adarena.arithmetic import targeted_ads
from adarena.report import CONVERSIONS, Floats

WORDS_LACKING = 2 - np.array(LEVELS)  # By query.
_LOWEST, _HIGHEST = np.array(0.0), np.array(MAX_BID)  # NumPy would convert a float at every call.


def opening_ads(game: GameInfo) -> list[int]:
    """Ads for the first bundle, all targeted but the empty query's. They then stand."""
    ads: list[int] = list(targeted_ads(game.manufacturer, game.component))
    ads[Query.EMPTY] = GENERIC
    return ads


def allowed(bids: Floats) -> Floats:
    """The nearest bids that the protocol accepts."""
    nearest: Floats = np.minimum(np.maximum(bids, _LOWEST), _HIGHEST)
    return nearest


class RecentSales:
    """Sales on the reported days that will still count against capacity tomorrow."""

    def __init__(self, game: GameInfo) -> None:
        self.capacity = max(game.capacity, 1)  # A pace is a multiple of it, so it cannot be 0.
        self.quota = self.capacity / game.capacity_window
        # Tomorrow's window holds tomorrow itself and today, neither of which is reported yet.
        reported = max(game.capacity_window - 2, 1)
        self.days = deque([self.quota] * reported, maxlen=reported)
        self._allowance = reported * self.quota

    def pace(self, report: Report) -> float:
        """Add yesterday's sales, and return recent sales as a multiple of what capacity allows."""
        if report.day >= 2:
            self.days.append(sum(report.counts[CONVERSIONS].tolist()))
        return sum(self.days) / self._allowance
