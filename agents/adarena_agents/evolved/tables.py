"""The bidders of Rajan 2011, chapter 5: tables that say by how much to change each bid."""

import math
from abc import abstractmethod
from bisect import bisect_left
from collections import deque
from typing import ClassVar, Final

import numpy as np

from adarena import GENERIC, MAX_BID, QUERIES, Bids, GameInfo, Match, Report, query_match
from adarena.report import Floats, Ints
from adarena_agents.evolved.strategy import Block, Strategy

BACKORDER_TOPS: Final = (-100, -51, -26, -11, 0, 10)  # Each bin holds its top (5.1.1).
BACKORDER_BINS: Final = (*(f"≤ {top}" for top in BACKORDER_TOPS), f"> {BACKORDER_TOPS[-1]}")
MATCHES: Final = tuple(match.name.lower().replace("_", " ") for match in Match)
BLIND_DAYS: Final = 2  # Their reports are empty (5.4).
BLIND_BACKORDER_BIN: Final = 5
FIRST_LIMIT: Final = 500.0
ADS: Final = np.array([query if query.level == 2 else GENERIC for query in QUERIES])  # (5.3)


def spend_limit(day: int, balance: float) -> float:
    """Five days of a fixed limit, five with the balance added, and then none (5.3)."""
    if day < 5:
        return FIRST_LIMIT
    return FIRST_LIMIT + max(balance, 0) if day < 10 else math.inf


def _blocks(feature: str, bins: tuple[str, ...]) -> tuple[Block, ...]:
    return tuple(Block(f"{feature} {name}", BACKORDER_BINS, MATCHES) for name in bins)


class Table(Strategy):
    """A gene for each value of a query's feature, of the backorder and of the query's match."""

    blind_bin: ClassVar[int]

    def __init__(self, genes: Floats, game: GameInfo) -> None:
        # [backorder][feature, match]
        self._changes = list(genes.reshape(-1, len(BACKORDER_BINS), len(Match)).swapaxes(0, 1))
        self._match = query_match(game.manufacturer, game.component)
        self._capacity = game.capacity
        self._sales: deque[int] = deque(maxlen=game.capacity_window - 1)
        self._bid = np.zeros(len(QUERIES))

    @abstractmethod
    def _feature_bins(self, report: Report) -> Ints:
        """Each query's bin. Called once for each report that has figures."""

    def bid(self, report: Report) -> Bids:
        if report.day < BLIND_DAYS:
            change = self._changes[BLIND_BACKORDER_BIN][self.blind_bin, self._match]
        else:
            self._sales.append(sum(report.conversions.tolist()))
            backorder = bisect_left(BACKORDER_TOPS, sum(self._sales) - self._capacity)
            change = self._changes[backorder][self._feature_bins(report), self._match]

        limit = spend_limit(report.day, report.balance)
        if report.day == 0:
            self._bid = np.maximum(change, 0)
            return Bids(bid=self._bid, ad=ADS, total_limit=limit)
        self._bid = np.minimum(self._bid * (1 + change), MAX_BID)
        return Bids(bid=self._bid, total_limit=limit)


class RoiTable(Table):
    """126 genes. The feature is the sum of the daily returns on investment (5.1.3)."""

    blocks = _blocks("ROI", ("< 0", "0 to 1", "> 1"))
    blind_bin = 0
    _bottoms = np.array([0, math.nextafter(1, 2)])

    def __init__(self, genes: Floats, game: GameInfo) -> None:
        super().__init__(genes, game)
        self._roi = np.zeros(len(QUERIES))

    def _feature_bins(self, report: Report) -> Ints:
        cost = report.cost
        self._roi += (report.revenue - cost) / np.where(cost, cost, math.inf)
        return self._bottoms.searchsorted(self._roi, "right")


class PositionTable(Table):
    """252 genes. The feature is yesterday's average position, to the nearest slot (6.0.2)."""

    blocks = _blocks("position", ("1", "2", "3", "4", "5", "> 5"))
    blind_bin = 5
    _bottoms = np.arange(1.5, 6)

    def _feature_bins(self, report: Report) -> Ints:
        # NaN sorts last, so an ad that was not shown falls in the last bin.
        return self._bottoms.searchsorted(report.position, "right")
