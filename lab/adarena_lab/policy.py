"""Reports as observations and actions as orders, for the RL environments and for what they train.

A trained policy needs only this module, and so enters a competition without the `rl` extra.
Both directions are compiled: as NumPy calls they cost a third of the engine's whole day.
"""

import math
from abc import abstractmethod
from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any, Final

import numpy as np
from numba import njit
from numpy.typing import ArrayLike, NDArray

from adarena import (
    GENERIC,
    MAX_BID,
    QUERIES,
    Agent,
    Bids,
    GameInfo,
    Match,
    Report,
    query_match,
    value_per_click,
)
from adarena.arithmetic import targeted_ads
from adarena.report import CONVERSIONS, COST, POSITION, REVENUE, Floats, Ints

Observation = NDArray[np.float32]
Actions = ArrayLike | Sequence[ArrayLike]

WIDTH: Final = len(QUERIES)
CONTROLS: Final = {"bid": WIDTH, "ad": WIDTH, "limit": WIDTH, "total_limit": 1}
_HALF_LIMIT: Final = 200.0  # What an action of 0.5 allows.
_HALF_TOTAL_LIMIT: Final = 1000.0

# The rows of `Report.counts`, then those of `Report.amounts`.
_OWN_ROWS: Final = (
    *("impressions", "promoted_impressions", "clicks", "conversions"),
    *("cost", "revenue", "position"),
)
_HALF_COUNTS: Final = (500.0, 500.0, 50.0, 10.0)
_HALF_COST: Final = 50.0
_HALF_REVENUE: Final = 100.0


def observation_layout(advertisers: int = 8) -> dict[str, slice]:
    """Where each part lies in an observation."""
    sizes = {
        **dict.fromkeys(_OWN_ROWS, WIDTH),
        "positions": advertisers * WIDTH,
        **dict.fromkeys(("value", "match"), WIDTH),
        **dict.fromkeys(("capacity", "squashing", "promoted_slots", "day", "sales"), 1),
    }
    ends = np.cumsum(list(sizes.values())).tolist()
    return {name: slice(end - sizes[name], end) for name, end in zip(sizes, ends, strict=True)}


def action_layout(controls: Sequence[str] = ("bid",)) -> dict[str, slice]:
    """Where each control lies in an action."""
    if "bid" not in controls or len(CONTROLS.keys() & controls) != len(controls):
        raise ValueError(f"controls must list bid and any of ad, limit, total_limit: {controls!r}")
    ends = np.cumsum([CONTROLS[control] for control in controls]).tolist()
    return {
        name: slice(end - CONTROLS[name], end) for name, end in zip(controls, ends, strict=True)
    }


class Observer:
    """Watches for some of the advertisers of one game, a row each."""

    def __init__(self, games: Sequence[GameInfo]) -> None:
        rules, layout = games[0], observation_layout(games[0].advertisers)
        self._days = rules.days
        self._seats = np.array([game.seat for game in games])
        self._capacities = np.array([max(game.capacity, 1.0) for game in games])
        quotas = self._capacities / rules.capacity_window
        self._sales = np.repeat(quotas[:, None], rules.capacity_window, axis=1)

        values = _values(games)
        self._template = np.zeros((len(games), layout["sales"].stop), np.float32)
        for name, part in {
            "value": values / (values + 5),
            "match": [_matches(game.manufacturer, game.component) for game in games],
            "capacity": (self._capacities / (self._capacities + 450))[:, None],
            "squashing": rules.squashing / (rules.squashing + 1),
            "promoted_slots": rules.promoted_slots / rules.slots,
        }.items():
            self._template[:, layout[name]] = part

    def observe(self, day: int, counts: Ints, amounts: Floats, positions: Floats) -> Observation:
        """From a morning's reports, `counts` and `amounts` being stacked. Must see each day."""
        observations = self._template.copy()
        _show_report(observations, counts, amounts, positions, self._seats)
        _show_progress(observations, day, self._days, counts, self._sales, self._capacities)
        return observations


class Actor:
    """Gives orders for some advertisers, of one game or of many, a row each."""

    def __init__(self, games: Sequence[GameInfo], controls: Sequence[str]) -> None:
        self._values = _values(games)
        self._bids = np.empty_like(self._values)
        ads = [targeted_ads(game.manufacturer, game.component) for game in games]
        self._targeted = np.array(ads, np.int64)
        places = action_layout(controls)
        self._shape = (len(games), sum(CONTROLS[control] for control in controls))
        self._starts = tuple(places[name].start if name in places else -1 for name in CONTROLS)

    def orders(self, actions: Actions) -> list[dict[str, Any]]:
        """For each row of actions, the fields of a bundle. Actions are clipped to [0, 1]."""
        shares = np.asarray(actions, np.float32, order="C")
        if shares.shape != self._shape:
            raise ValueError(
                f"expected {self._shape[0]} action(s) of {self._shape[1]} numbers each, "
                f"not an array of shape {shares.shape}"
            )
        bid, ad, limit, total_limit = self._starts
        _scale_bids(self._bids, shares, bid, self._values)
        orders = [{"bid": row} for row in self._bids.tolist()]
        if ad >= 0:
            _add(orders, "ad", _ads(shares, ad, self._targeted))
        if limit >= 0:
            _add(orders, "limit", _limits(shares, limit, WIDTH, _HALF_LIMIT))
        if total_limit >= 0:
            _add(orders, "total_limit", _limits(shares, total_limit, 1, _HALF_TOTAL_LIMIT)[:, 0])
        return orders


class PolicyAgent(Agent):
    """An ordinary agent that sees and acts exactly as a learner in the environments does."""

    controls: Sequence[str] = ("bid",)

    @abstractmethod
    def act(self, observation: Observation) -> ArrayLike:
        """The action for one observation."""

    @cached_property
    def _observer(self) -> Observer:
        return Observer([self.game])

    @cached_property
    def _actor(self) -> Actor:
        return Actor([self.game], self.controls)

    def bid(self, report: Report) -> Bids:
        own = report.counts[None], report.amounts[None]
        [observation] = self._observer.observe(report.day, *own, report.positions)
        return Bids(**self._actor.orders([self.act(observation)])[0])


def _values(games: Sequence[GameInfo]) -> Floats:
    return np.asarray(np.minimum([value_per_click(game) for game in games], MAX_BID))


@cache
def _matches(manufacturer: str, component: str) -> Floats:
    return query_match(manufacturer, component) / Match.PERFECT


def _add(orders: list[dict[str, Any]], field: str, column: NDArray[Any]) -> None:
    for order, values in zip(orders, column.tolist(), strict=True):
        order[field] = values


_compiled = njit(cache=True, error_model="numpy")


@_compiled
def _squashed(figure: float, half: float) -> float:
    """Within [0, 1), and with nothing lost to clipping."""
    return figure / (figure + half)


@_compiled
def _height(position: float) -> float:
    return 0.0 if math.isnan(position) else 1 / position


@_compiled
def _show_report(
    observations: Observation, counts: Ints, amounts: Floats, positions: Floats, seats: Ints
) -> None:
    own, advertisers = len(_HALF_COUNTS), len(positions)
    for row, seat in enumerate(seats):
        shown = observations[row]
        for kind, half in enumerate(_HALF_COUNTS):
            for query in range(WIDTH):
                shown[kind * WIDTH + query] = _squashed(counts[row, kind, query], half)
        for query in range(WIDTH):
            at = own * WIDTH + query
            shown[at + COST * WIDTH] = _squashed(amounts[row, COST, query], _HALF_COST)
            shown[at + REVENUE * WIDTH] = _squashed(amounts[row, REVENUE, query], _HALF_REVENUE)
            shown[at + POSITION * WIDTH] = _height(amounts[row, POSITION, query])
        # Seats are counted from the advertiser's own, so that a policy is at home in any.
        for step in range(advertisers):
            theirs, at = positions[(seat + step) % advertisers], (len(_OWN_ROWS) + step) * WIDTH
            for query in range(WIDTH):
                shown[at + query] = _height(theirs[query])


@_compiled
def _show_progress(
    observations: Observation, day: int, days: int, counts: Ints, sales: Floats, capacities: Floats
) -> None:
    for row, capacity in enumerate(capacities):
        if day > 0:  # The report of day 0 is of no day.
            sales[row, day % sales.shape[1]] = counts[row, CONVERSIONS].sum()
        observations[row, -2] = day / days
        observations[row, -1] = _squashed(sales[row].sum(), capacity)


@_compiled
def _clipped(share: float) -> float:
    if math.isnan(share):
        raise ValueError("an action holds NaN")
    return min(max(share, 0.0), 1.0)


@_compiled
def _scale_bids(bids: Floats, shares: Observation, start: int, values: Floats) -> None:
    for row, query in np.ndindex(bids.shape):
        bids[row, query] = _clipped(shares[row, start + query]) * values[row, query]


@_compiled
def _ads(shares: Observation, start: int, targeted: Ints) -> Ints:
    ads = targeted.copy()
    for row, query in np.ndindex(ads.shape):
        if _clipped(shares[row, start + query]) <= 0.5:
            ads[row, query] = GENERIC
    return ads


@_compiled
def _limits(shares: Observation, start: int, width: int, half: float) -> Floats:
    limits = np.empty((len(shares), width))
    for row, column in np.ndindex(limits.shape):
        share = _clipped(shares[row, start + column])
        limits[row, column] = half * share / (1 - share)  # Infinite at 1.
    return limits
