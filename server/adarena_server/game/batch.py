"""Any number of games under one rule set, all on the same day."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from adarena.batch import BatchBids, BatchInfo
from adarena.report import BatchReport, Ints, Report
from adarena_protocol.errors import UserError
from adarena_protocol.messages import Bundle, DailyReport, GameInfo
from adarena_protocol.queries import QUERIES
from adarena_server.game.history import History
from adarena_server.game.kernel.custom import FAULTS, compile_auction
from adarena_server.game.kernel.day import AD, BID, LIMIT, TOTAL_LIMIT, play_days
from adarena_server.game.kernel.world import new_worlds
from adarena_server.game.market import Market, draw_bursts
from adarena_server.game.rules import Rules
from adarena_server.game.seeds import derive_seed
from adarena_server.game.threads import share_out

_UNCHANGED = [math.nan] * len(QUERIES)
_NO_BUNDLE = [*_UNCHANGED * 3, math.nan]
# The rules that every advertiser is told, under their own names. Ranges give way to their draws.
_PUBLIC_RULES = GameInfo.model_fields.keys() & Rules.model_fields


class Rows(NamedTuple):
    """Some seats of some games, as indices into a batch's arrays with their first axes joined."""

    seats: Ints  # Into [game, seat].
    days: Ints  # Into [game, day], at day 0.
    days_and_seats: Ints  # Into [game, day, seat], at day 0.


class GameBatch:
    """Give orders for any seats, then `step`. A game goes as it would alone, bit for bit.

    Attributes:
        infos: `[game][seat]`, all that each advertiser is told.
        balances: `[game, seat]`.
        history: With a game axis first.
    """

    def __init__(self, rules: Rules, seeds: Sequence[int], markets: Sequence[Market]) -> None:
        for market in markets:
            if len(market.advertisers) != rules.advertisers:
                raise ValueError(
                    f"the rules have {rules.advertisers} advertisers, "
                    f"but the market has {len(market.advertisers)}"
                )
        self.rules, self.seeds, self.markets = rules, seeds, markets
        self.day = 0
        self.infos = [game_infos(rules, *game) for game in zip(seeds, markets, strict=True)]
        self.balances = np.zeros((len(seeds), rules.advertisers))
        self.history = History.empty(rules.days, rules.advertisers, len(seeds))

        bursts = np.array([draw_bursts(rules, seed) for seed in seeds])
        self._warm_ups = bursts[:, : rules.warm_up_days].copy()
        self.history.bursts[:] = bursts[:, rules.warm_up_days :]
        everyone = BatchInfo([info for game in self.infos for info in game])
        streams = [derive_seed(seed, "users") for seed in seeds]
        self._worlds = new_worlds(rules, markets, everyone, streams)
        if rules.auction:
            self._worlds["custom_auction"] = _address_of_auction(rules)

        self._changes = np.full((*self.balances.shape, len(_NO_BUNDLE)), np.nan)
        self._changes_by_row = self._changes.reshape(-1, len(_NO_BUNDLE))
        self._counts = self.history.counts.reshape(-1, 4, len(QUERIES))
        self._amounts = self.history.amounts.reshape(-1, 3, len(QUERIES))
        self._positions = self.history.positions.reshape(-1, rules.advertisers, len(QUERIES))
        self._ads = self.history.ads.reshape(self._positions.shape)

    @property
    def over(self) -> bool:
        return self.day == self.rules.days

    def rows(self, places: Sequence[tuple[int, int]]) -> Rows:
        """The rows for these pairs of a game and a seat."""
        games, seats = np.array(places, np.int64).reshape(-1, 2).T
        days, advertisers = self.rules.days, self.rules.advertisers
        return Rows(games * advertisers + seats, games * days, games * days * advertisers + seats)

    def report(self, game: int, seat: int, day: int | None = None) -> Report:
        """A seat's report on the morning of this day, or of today. It owns its arrays."""
        history = self.history
        if day is None or day == self.day:
            day, balance = self.day, self.balances.item(game, seat)
        else:  # Added up in the engine's order, so that it is the balance that was reported.
            profits = history.of_game(game).profit[:day, seat]
            balance = float(np.cumsum(np.append(0.0, profits))[-1])
        # No ad runs on day 0, so its row of the history is also the empty first report.
        row = day - 1 if day else 0
        counts, amounts = history.counts[game, row, seat], history.amounts[game, row, seat]
        positions, ads = history.positions[game, row], history.ads[game, row]
        return Report(day, balance, counts.copy(), amounts.copy(), positions.copy(), ads.copy())

    def reports(self, rows: Rows) -> BatchReport:
        """This morning's reports for these rows. It owns its arrays."""
        day = self.day - 1 if self.day else 0
        own, public = rows.days_and_seats + day * self.rules.advertisers, rows.days + day
        return BatchReport(
            self.day,
            self.balances.take(rows.seats),
            self._counts.take(own, 0),
            self._amounts.take(own, 0),
            self._positions.take(public, 0),
            self._ads.take(public, 0),
        )

    def messages(self, rows: Rows, ids: Sequence[int]) -> list[DailyReport]:
        """The same as messages, with each row's id. A game's seats share its public tables."""
        history, day, messages = self.history, max(self.day - 1, 0), []
        counts, amounts = history.counts[:, day], history.amounts[:, day]
        positions = [table.tobytes() for table in history.positions[:, day]]
        ads = [table.tobytes() for table in history.ads[:, day]]
        for id, row in zip(ids, rows.seats.tolist(), strict=True):
            game, _ = place = divmod(row, self.rules.advertisers)
            own = self.balances.item(row), counts[place].tobytes(), amounts[place].tobytes()
            messages.append(DailyReport(id, self.day, *own, positions[game], ads[game]))
        return messages

    def order_bundles(self, rows: Rows, bundles: Sequence[Bundle | None]) -> None:
        """Change these rows' standing orders from tomorrow."""
        values: list[float | None] = []  # NumPy turns None into NaN, which changes nothing.
        for bundle in bundles:
            if bundle is None:
                values += _NO_BUNDLE
            else:
                values += bundle.bid or _UNCHANGED
                values += bundle.ad or _UNCHANGED
                values += bundle.limit or _UNCHANGED
                values.append(bundle.total_limit)
        table = np.fromiter(values, np.float64, len(values))
        self._changes_by_row[rows.seats] = table.reshape(len(bundles), len(_NO_BUNDLE))

    def order(self, rows: Rows, bids: BatchBids) -> None:
        """The same, from arrays that are known to be valid."""
        changes, seats = self._changes_by_row, rows.seats
        if bids.bid is not None:
            changes[seats, BID:AD] = bids.bid
        if bids.ad is not None:
            changes[seats, AD:LIMIT] = bids.ad
        if bids.limit is not None:
            changes[seats, LIMIT:TOTAL_LIMIT] = bids.limit
        if bids.total_limit is not None:
            changes[seats, TOTAL_LIMIT] = bids.total_limit

    def step(self, days: int = 1) -> None:
        """Play today under the standing orders, apply the changes, and play any further days."""
        if self.day + days > self.rules.days or self.over:
            raise ValueError("the game is over")
        self.balances = self.balances.copy()  # A caller may have kept yesterday's.
        state = self._worlds, self._warm_ups, self.history, self.balances, self._changes
        share_out(partial(play_days, *state, (self.day, self.day + days)), len(self._worlds))
        self._changes.fill(np.nan)
        self.day += days
        if self.rules.auction and (fault := self._worlds["custom_fault"].max()):
            raise UserError(f"the auction {self.rules.auction.label} {FAULTS[fault]}")


def _address_of_auction(rules: Rules) -> int:
    assert rules.auction is not None
    if rules.auction.function is None:
        raise UserError(
            f"these rules use someone's own auction, {rules.auction.label}, whose code is never "
            "stored or run unasked. If you trust its Python file, give that file as the rules"
        )
    return int(compile_auction(rules.auction).address)


def game_infos(rules: Rules, seed: int, market: Market) -> list[GameInfo]:
    """What each seat of this game is told."""
    shared = {name: getattr(rules, name) for name in _PUBLIC_RULES}
    shared.update(
        rules=rules.base, squashing=market.squashing, promoted_slots=market.promoted_slots
    )
    return [
        GameInfo(
            seat=seat,
            capacity=own.capacity,
            manufacturer=own.manufacturer,
            component=own.component,
            seed=derive_seed(seed, "agent", seat),
            **shared,
        )
        for seat, own in enumerate(market.advertisers)
    ]
