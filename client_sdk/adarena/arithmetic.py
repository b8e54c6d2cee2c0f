"""The game's public arithmetic. The engine computes its own tables with these functions."""

from enum import IntEnum
from typing import Any, TypeVar

import numpy as np

from adarena.report import Floats, Ints
from adarena_protocol.messages import GameInfo
from adarena_protocol.queries import LEVELS, PRODUCTS, QUERIES

Number = TypeVar("Number", float, Floats)

# [query, product]: whether the product's users ever search for the query.
SEARCHED_BY = np.array(
    [
        [
            query.manufacturer in (None, product.manufacturer)
            and query.component in (None, product.component)
            for product in PRODUCTS
        ]
        for query in QUERIES
    ]
)
_SHARE = SEARCHED_BY / SEARCHED_BY.sum(axis=1, keepdims=True)
_WORDS = np.array([[query.manufacturer or "", query.component or ""] for query in QUERIES])
_PRODUCT_WORDS = _WORDS[list(PRODUCTS)]


class Match(IntEnum):
    """How well a query fits an advertiser's two specialties (Rajan 2011, 5.1.2)."""

    VERY_BAD = 0  # Two misses.
    BAD = 1  # One miss.
    WEAK = 2  # A miss and a hit.
    NEUTRAL = 3  # The empty query.
    GOOD = 4  # One hit.
    PERFECT = 5  # Two hits.


_MATCH_BY_HITS_AND_MISSES = np.array(
    [
        [Match.NEUTRAL, Match.BAD, Match.VERY_BAD],
        [Match.GOOD, Match.WEAK, -1],
        [Match.PERFECT, -1, -1],
    ]
)


def query_match(manufacturer: str, component: str) -> Ints:
    """Each query's `Match` for an advertiser with these specialties."""
    hits = np.sum(np.array([manufacturer, component]) == _WORDS, axis=1)
    matches: Ints = _MATCH_BY_HITS_AND_MISSES[hits, np.array(LEVELS) - hits]
    return matches


def odds(probability: Number, factor: Any) -> Number:
    """The probability whose odds are `factor` times those of `probability`."""
    scaled: Number = probability * factor
    return scaled / (scaled + 1 - probability)


def capacity_factor(sold: Any, capacity: float, discount: float) -> Any:
    """What remains of the conversion rate after `sold` sales within the capacity window."""
    return discount ** np.maximum(sold - capacity, 0)


def profit_by_product(game: GameInfo) -> Floats:
    """What a sale of each of the nine products earns."""
    bonus = game.manufacturer_bonus * (_PRODUCT_WORDS[:, 0] == game.manufacturer)
    return np.asarray(game.sale_profit * (1 + bonus))


def boost_by_product(game: GameInfo) -> Floats:
    """The factor on the odds that a user of each of the nine products buys."""
    return np.asarray(1 + game.component_bonus * (_PRODUCT_WORDS[:, 1] == game.component))


def _buying(game: GameInfo, sold: float) -> Floats:
    """[query, product]: the chance that a buyer's click is a sale of that product."""
    factor = capacity_factor(sold, game.capacity, game.capacity_discount)
    base: Floats = np.take(game.conversion_rate, LEVELS)[:, None] * factor
    return np.asarray(_SHARE * odds(base, boost_by_product(game)))


def conversion_rate(game: GameInfo, sold: float = 0) -> Floats:
    """Per query, the chance that a user who is ready to buy does so after a click.

    `sold` counts the sales in the capacity window. The query's products are taken to be equally
    likely. Under `tac2010`, users who only seek information click too, and never buy.
    """
    return np.asarray(_buying(game, sold).sum(axis=1))


def value_per_click(game: GameInfo, sold: float = 0) -> Floats:
    """Per query, the revenue expected from one such click."""
    return _buying(game, sold) @ profit_by_product(game)


def revenue_per_sale(game: GameInfo) -> Floats:
    """Per query, the revenue expected from one sale."""
    rate = conversion_rate(game)
    unsold = _SHARE @ profit_by_product(game)  # Where the rules let nobody buy.
    return np.asarray(np.divide(value_per_click(game), rate, out=unsold, where=rate > 0))
