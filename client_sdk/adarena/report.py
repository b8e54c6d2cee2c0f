"""What an advertiser learns each day."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from adarena_protocol.messages import DailyReport
from adarena_protocol.queries import QUERIES, Query

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Ads = NDArray[np.int8]

# The rows of `Report.counts` and of `Report.amounts`.
IMPRESSIONS, PROMOTED_IMPRESSIONS, CLICKS, CONVERSIONS = range(4)
COST, REVENUE, POSITION = range(3)


class QueryReport(NamedTuple):
    """One query's figures."""

    impressions: int
    promoted_impressions: int
    clicks: int
    conversions: int
    cost: float
    revenue: float
    position: float


class Report:
    """Yesterday's figures, as arrays in query order.

    One query's clicks are `report.clicks[Query.PG_TV]` or `report["pg/tv"].clicks`.

    Attributes:
        day: Today. The figures are those of `day - 1`, and the answer applies from `day + 1`.
        balance: Profit so far.
        positions: `[seat, query]`, each advertiser's sampled position, or NaN.
        ads: `[seat, query]`, each advertiser's ad, or `NOT_SHOWN`.
    """

    __slots__ = ("ads", "amounts", "balance", "counts", "day", "positions")

    def __init__(
        self, day: int, balance: float, counts: Ints, amounts: Floats, positions: Floats, ads: Ads
    ) -> None:
        self.day = day
        self.balance = balance
        self.counts = counts
        self.amounts = amounts
        self.positions = positions
        self.ads = ads

    @property
    def impressions(self) -> Ints:
        """Times the ad was shown, promoted or not."""
        return self.counts[IMPRESSIONS, :]

    @property
    def promoted_impressions(self) -> Ints:
        return self.counts[PROMOTED_IMPRESSIONS, :]

    @property
    def clicks(self) -> Ints:
        return self.counts[CLICKS, :]

    @property
    def conversions(self) -> Ints:
        return self.counts[CONVERSIONS, :]

    @property
    def cost(self) -> Floats:
        return self.amounts[COST, :]

    @property
    def revenue(self) -> Floats:
        return self.amounts[REVENUE, :]

    @property
    def position(self) -> Floats:
        """The exact average slot, 1 being the top; NaN where the ad was not shown."""
        return self.amounts[POSITION, :]

    @property
    def cost_per_click(self) -> Floats:
        """NaN where there was no click."""
        clicks = self.clicks
        return self.cost / np.where(clicks, clicks, np.nan)

    def __getitem__(self, query: str | int) -> QueryReport:
        column = Query.parse(query)
        return QueryReport(*self.counts[:, column].tolist(), *self.amounts[:, column].tolist())

    def __repr__(self) -> str:
        return (
            f"<Report day={self.day} balance={self.balance:.2f} "
            f"clicks={self.clicks.sum()} conversions={self.conversions.sum()}>"
        )

    def to_message(self, game: int) -> DailyReport:
        return DailyReport(
            game=game,
            day=self.day,
            balance=self.balance,
            counts=self.counts.tobytes(),
            amounts=self.amounts.tobytes(),
            positions=self.positions.tobytes(),
            ads=self.ads.tobytes(),
        )

    @classmethod
    def from_message(cls, message: DailyReport) -> Self:
        width = len(QUERIES)
        seats = len(message.ads) // width
        return cls(
            message.day,
            message.balance,
            np.ndarray((4, width), np.int64, bytearray(message.counts)),
            np.ndarray((3, width), np.float64, bytearray(message.amounts)),
            np.ndarray((seats, width), np.float64, bytearray(message.positions)),
            np.ndarray((seats, width), np.int8, bytearray(message.ads)),
        )
