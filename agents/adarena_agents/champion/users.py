"""How many users of each product are searching, and in what state, from yesterday onwards."""

import numpy as np

from adarena import LEVELS, PRODUCTS, QUERIES, GameInfo, Query
from adarena.arithmetic import SEARCHED_BY
from adarena.report import Floats
from adarena_agents.champion.evidence import Evidence
from adarena_agents.champion.network import Network, Singles

# The days that are estimated, counted from today, and where three of them stand in that list.
DAYS = range(-1, 5)
YESTERDAY, TODAY, TOMORROW = range(3)
# A typical number of searches, as a share of one product's users.
CROWD = 0.05

_LAGS = 6
_SIGNS = 5
# [state, query, product]: the chance that a user in IS, F0, F1 or F2 searches for the query.
_SEARCHES = (
    np.array([[1 / 3, 1 / 6, 1 / 3], [1, 0, 0], [0, 1 / 2, 0], [0, 0, 1]])[:, LEVELS, None]
    * SEARCHED_BY
)


def _witnesses(product: Query) -> list[Floats]:
    """Weights on the queries that tell of a product's users.

    These are its own four queries, and the other products of its manufacturer and of its
    component, which may explain a rise in the queries that they share with it.
    """
    manufacturer, component = product.manufacturer, product.component
    others = [other for other in PRODUCTS if other != product]
    groups = [
        [product],
        [Query.of(manufacturer)],
        [Query.of(None, component)],
        [Query.EMPTY],
        [other for other in others if other.manufacturer == manufacturer],
        [other for other in others if other.component == component],
    ]
    return [np.isin(QUERIES, group) / len(group) for group in groups]


_WITNESSES = np.array([_witnesses(product) for product in PRODUCTS])

DATES = 6
USER_ENDS = ((_LAGS + 1) * _WITNESSES.shape[1] * _SIGNS + DATES, len(DAYS) * len(_SEARCHES))


def calendar(game: GameInfo, day: int) -> list[float]:
    """Inputs that say which game this is and how far it has gone."""
    left = game.days - 1 - day
    return [game.rules == "tac2009", day < 2, 0.7**day, 0.95**day, 0.9**left, 0.6**left]


class UserModel:
    """Reads the last days' traffic. A burst shows as a jump in all four of a product's queries."""

    inputs: Singles
    """[product, input]: what the network was last given."""

    def __init__(self, game: GameInfo, network: Network) -> None:
        self._game, self._network = game, network
        self._crowd = CROWD * game.population
        # The latest days, newest first, and then a running mean.
        self._traffic = np.zeros((len(PRODUCTS), _LAGS + 1, _WITNESSES.shape[1] * _SIGNS))
        self._buying = _SEARCHES.copy()
        if game.rules != "tac2009":
            self._buying[0] = 0

    def update(self, day: int, seen: Evidence) -> tuple[Floats, Floats]:
        """[day of DAYS, query, product]: all searches, and those of users who may buy."""
        signs = [
            np.sqrt(seen.least_searches / self._crowd),
            np.sqrt(seen.impressions / self._crowd),
            np.maximum(seen.stopped, seen.all_stopped),
            seen.position,
            seen.crowd,
        ]
        traffic = self._traffic
        traffic[:, 1:_LAGS] = traffic[:, : _LAGS - 1]
        traffic[:, 0] = (_WITNESSES @ np.array(signs).T).reshape(len(PRODUCTS), -1)
        traffic[:, _LAGS] += 0.15 * (traffic[:, 0] - traffic[:, _LAGS])
        dates = [calendar(self._game, day)] * len(PRODUCTS)
        self.inputs = np.hstack([traffic.reshape(len(PRODUCTS), -1), dates], dtype=np.float32)

        logs = np.minimum(self._network(self.inputs), 3).reshape(len(PRODUCTS), len(DAYS), -1)
        users = self._crowd * np.exp(logs, dtype=np.float64).transpose(1, 2, 0)[:, :, None]
        return (users * _SEARCHES).sum(axis=1), (users * self._buying).sum(axis=1)
