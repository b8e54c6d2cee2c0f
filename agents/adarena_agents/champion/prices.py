"""The clicks that each possible bid would win tomorrow, and their price."""

import numpy as np

from adarena import LEVELS, QUERIES, GameInfo, query_match
from adarena.report import Floats
from adarena_agents.champion.evidence import RUNGS, Evidence
from adarena_agents.champion.network import Network, Singles
from adarena_agents.champion.users import CROWD, DATES, YESTERDAY, calendar

_LAGS = 5
_SIGNS = 20
_OUTCOMES = 7
# A query's context: its signs, three days' searches, six constants and the date.
_CONTEXT = (_LAGS + 1) * _SIGNS + 3 + 6 + DATES
PRICE_ENDS = (_CONTEXT + 1 + 2 * _LAGS + 3 * _OUTCOMES, 2)
_LOG_RUNGS = np.log(RUNGS)
_LEVEL = np.eye(3)[list(LEVELS)]
_SAME_LEVEL = (_LEVEL / _LEVEL.sum(axis=0) @ _LEVEL.T).astype(np.float32)
# A short, sharp memory and a long, blurred one: the share kept each day, and the reach in log bid.
_KEPT = np.array([0.7, 0.92], np.float32)[:, None, None, None]
_BLUR = np.array([0.1, 0.25], np.float32)[:, None, None]


class PriceModel:
    """Remembers what came of past bids on each query, and asks the network about every rung."""

    context: Singles
    """[query, input]: what the network was last told about each query."""
    candidates: Singles
    """[input, query, rung]: and about each bid on it."""

    def __init__(self, game: GameInfo, network: Network) -> None:
        self._game, self._network = game, network
        # The latest days, newest first, and then a running mean.
        self._signs = np.zeros((len(QUERIES), _LAGS + 1, _SIGNS))
        self._gaps = np.zeros((_LAGS, 2, len(QUERIES), len(RUNGS)), np.float32)
        self._memory = np.zeros((len(_KEPT), _OUTCOMES, len(QUERIES), len(RUNGS)), np.float32)
        self._rungs = np.tile(_LOG_RUNGS + 2.5, (1, len(QUERIES), 1))
        auction = [[min(game.squashing, 1), min(game.promoted_slots, 1)]] * len(QUERIES)
        match = query_match(game.manufacturer, game.component)[:, None] / 5
        self._constants = np.hstack([_LEVEL, auction, match])

    def update(self, day: int, seen: Evidence, searches: Floats) -> tuple[Floats, Floats]:
        """[query, rung]: a generic ad's clicks per search with no limit, and the price of one.

        `searches` is by day, from yesterday, and query.
        """
        if day >= 2:
            self._remember(seen, np.maximum(searches[YESTERDAY], seen.least_searches))
        crowds = np.log(searches[:3].T / (CROWD * self._game.population))
        dates = [calendar(self._game, day)] * len(QUERIES)
        past = self._signs.reshape(len(QUERIES), -1)
        self.context = np.hstack([past, crowds, self._constants, dates], dtype=np.float32)

        # Queries of one level share a reserve, so each learns from the others.
        memories = np.concatenate([*self._memory, _SAME_LEVEL @ self._memory[1]])
        memories = memories.reshape(-1, *self._memory.shape[1:])
        memories /= memories[:, :1] + 0.05
        self.candidates = np.concatenate([self._rungs, *self._gaps, *memories], dtype=np.float32)

        # The first layer's work on a query's context serves all its rungs.
        weights = self._network.weights[0]
        signal = self.candidates.reshape(len(self.candidates), -1).T @ weights[_CONTEXT:]
        by_query = signal.reshape(len(QUERIES), len(RUNGS), -1)
        by_query += (self.context @ weights[:_CONTEXT] + self._network.biases[0])[:, None]
        shares = logistic(self._network.finish(signal)).T.astype(np.float64)
        clicks, paid = shares.reshape(2, len(QUERIES), len(RUNGS))
        return clicks, paid * RUNGS * self._game.sale_profit

    def _remember(self, seen: Evidence, searches: Floats) -> None:
        log_bid, log_price = np.log(seen.bid), np.log(seen.price)
        shown = np.maximum(seen.impressions, 1)
        reach, click_rate = seen.impressions / searches, 4 * seen.clicks / searches
        clicked, paid = np.minimum(seen.clicks, 1), seen.price / seen.bid
        signs = [
            log_bid + 2.5,
            log_price + 2.5,
            paid,
            clicked,
            seen.position,
            reach,
            click_rate,
            4 * seen.clicks / (shown + 10),
            seen.promoted / shown,
            seen.stopped,
            seen.all_stopped,
            seen.crowd,
        ]
        past = self._signs
        past[:, 1:_LAGS] = past[:, : _LAGS - 1]
        past[:, 0] = np.hstack([np.array(signs).T, seen.standings])
        past[:, _LAGS] += 0.2 * (past[:, 0] - past[:, _LAGS])

        gaps = (_LOG_RUNGS - np.array([log_bid, log_price])[:, :, None]).astype(np.float32)
        self._gaps[1:] = self._gaps[:-1]
        self._gaps[0] = np.tanh(3 * gaps)

        # Any bid between the price paid and the bid made would have fared about the same.
        distance = np.maximum(np.maximum(gaps[0], -gaps[1]), 0)
        nearness = 1 / (1 + np.square(np.square(distance / _BLUR)))
        whole = 1 - np.maximum(seen.stopped, seen.all_stopped)
        ones = np.ones(len(QUERIES))
        outcomes = np.array(
            [
                ones,
                seen.position,
                whole,
                whole * reach,
                whole * click_rate,
                clicked,
                clicked * paid,
            ],
            np.float32,
        )
        self._memory *= _KEPT
        self._memory += (1 - _KEPT) * nearness[:, None] * outcomes[:, :, None]


def logistic(logits: Singles) -> Singles:
    return np.asarray(0.5 + 0.5 * np.tanh(0.5 * logits))
