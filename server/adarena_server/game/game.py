"""One game, a day at a time."""

from collections.abc import Sequence

import numpy as np

from adarena.arithmetic import boost_by_product, odds, profit_by_product
from adarena.report import COST, REVENUE, Report
from adarena_protocol.messages import Bundle, GameInfo
from adarena_protocol.queries import LEVELS
from adarena_server.game.day import Tables, move, play_day
from adarena_server.game.history import History
from adarena_server.game.market import Market, draw_bursts, draw_market, ranking_weights
from adarena_server.game.rules import STATES, Rules
from adarena_server.seeds import derive_seed


class Game:
    """The same rules, seed and bundles give the same game."""

    def __init__(
        self,
        rules: Rules,
        seed: int,
        capacities: Sequence[int] | None = None,
        market: Market | None = None,
    ) -> None:
        self.rules, self.seed, self.day = rules, seed, 0
        self.market = market = market or draw_market(rules, seed, capacities)
        self.history = History.empty(rules.days, rules.advertisers)
        self.balances = np.zeros(rules.advertisers)
        infos = [self.info(seat) for seat in range(rules.advertisers)]
        t = 1 + rules.targeting_effect
        tables = (rules.transitions, rules.transitions | rules.burst_transitions)
        self._tables = Tables(
            ranking_weights(rules, market),
            odds(
                market.effects[:, :, None, None],
                np.outer([1, t, 1 / t], [1, 1 + rules.promotion_bonus]),
            ),
            np.take(market.regular_reserve, LEVELS),
            np.take(market.promoted_reserve, LEVELS),
            np.array(market.continuation),
            np.take(rules.conversion_rate, LEVELS),
            np.array([boost_by_product(info) for info in infos]),
            np.array([profit_by_product(info) for info in infos]),
            np.array([float(info.capacity) for info in infos]),
            np.array([[[t[a].get(b, 0.0) for b in STATES] for a in STATES] for t in tables]),
            market.promoted_slots,
            rules.slots,
            rules.capacity_window,
            rules.capacity_discount,
            rules.position_samples,
            rules.informational_users_buy,
        )
        self._random = np.random.default_rng(derive_seed(seed, "users"))
        self._users = np.zeros((9, 6), np.int64)
        self._users[:, 0] = rules.population
        bursts = draw_bursts(rules, seed)
        self.history.bursts[:] = bursts[rules.warm_up_days :]
        for burst in bursts[: rules.warm_up_days]:
            move(self._users, 0 * self._users, burst, self._tables.moves, self._random)

    @property
    def over(self) -> bool:
        return self.day == self.rules.days

    def info(self, seat: int) -> GameInfo:
        """All that the advertiser in this seat is told."""
        rules, advertiser = self.rules, self.market.advertisers[seat]
        return GameInfo(
            seat=seat,
            capacity=advertiser.capacity,
            manufacturer=advertiser.manufacturer,
            component=advertiser.component,
            seed=derive_seed(self.seed, "agent", seat),
            squashing=self.market.squashing,
            promoted_slots=self.market.promoted_slots,
            rules=rules.base,
            days=rules.days,
            advertisers=rules.advertisers,
            slots=rules.slots,
            population=rules.population,
            sale_profit=rules.sale_profit,
            manufacturer_bonus=rules.manufacturer_bonus,
            component_bonus=rules.component_bonus,
            targeting_effect=rules.targeting_effect,
            promotion_bonus=rules.promotion_bonus,
            capacity_window=rules.capacity_window,
            capacity_discount=rules.capacity_discount,
            conversion_rate=rules.conversion_rate,
        )

    def reports(self) -> list[Report]:
        """This morning's reports, by seat. Each owns its arrays."""
        # Before the first day is played, its row of the history is the empty report.
        history, day = self.history, max(self.day - 1, 0)
        counts, amounts = history.counts[day], history.amounts[day]
        positions, ads = history.positions[day], history.ads[day]
        return [
            Report(
                self.day,
                balance,
                counts[seat].copy(),
                amounts[seat].copy(),
                positions.copy(),
                ads.copy(),
            )
            for seat, balance in enumerate(self.balances.tolist())
        ]

    def step(self, bundles: Sequence[Bundle | None]) -> list[Report]:
        """Play today under the standing orders, apply the bundles, and return the next reports."""
        history, day = self.history, self.day
        if self.over:
            raise ValueError("the game is over")
        play_day(self._tables, history, self._users, day, self._random)
        amounts = history.amounts[day]
        self.balances = self.balances + (amounts[:, REVENUE] - amounts[:, COST]).sum(axis=1)
        self.day += 1
        if not self.over:
            for name in ("bid", "ad", "limit", "total_limit"):
                orders = getattr(history, name)
                orders[day + 1] = orders[day]
                for seat, bundle in enumerate(bundles):
                    value = getattr(bundle, name, None)
                    if isinstance(value, list):
                        old = orders[day, seat].tolist()
                        value = [o if v is None else v for o, v in zip(old, value, strict=True)]
                    if value is not None:
                        orders[day + 1, seat] = value
        return self.reports()
