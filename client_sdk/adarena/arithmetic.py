"""The game's public arithmetic. The engine computes its own tables with these functions."""

from enum import IntEnum
from functools import cache, lru_cache
from typing import Any, TypeVar

import numpy as np

from adarena.report import Floats, Ints
from adarena_protocol.messages import GameInfo
from adarena_protocol.queries import LEVELS, PRODUCTS, QUERIES, Query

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
_LEVELS = np.array(LEVELS)
_PRODUCTS_OF = {str(query): SEARCHED_BY[query] for query in QUERIES}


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
    matches: Ints = _MATCH_BY_HITS_AND_MISSES[hits, _LEVELS - hits]
    return matches


@cache
def targeted_ads(manufacturer: str, component: str) -> tuple[Query, ...]:
    """For each query, the product that it names once these specialties fill in what it omits."""
    return tuple(
        Query.of(query.manufacturer or manufacturer, query.component or component)
        for query in QUERIES
    )


def odds(probability: Number, factor: Any) -> Number:
    """The probability whose odds are `factor` times those of `probability`."""
    scaled: Number = probability * factor
    return scaled / (scaled + 1 - probability)


def capacity_factor(sold: Any, capacity: float, discount: float) -> Any:
    """What remains of the conversion rate after `sold` sales within the capacity window."""
    return discount ** ((sold - capacity) * (sold > capacity))  # Quick for numbers and for arrays.


def _raised(specialty: str, bonus: float) -> Floats:
    """By product: `1 + bonus` for the three of this manufacturer or component, and otherwise 1."""
    return np.where(_PRODUCTS_OF[specialty], 1.0 + bonus, 1.0)


def profit_by_product(game: GameInfo) -> Floats:
    """What a sale of each of the nine products earns."""
    return game.sale_profit * _raised(game.manufacturer, game.manufacturer_bonus)


def boost_by_product(game: GameInfo) -> Floats:
    """The factor on the odds that a user of each of the nine products buys."""
    return _raised(game.component, game.component_bonus)


def _buying(game: GameInfo, sold: float) -> Floats:
    """[query, product]: the chance that a buyer's click is a sale of that product."""
    factor = capacity_factor(sold, game.capacity, game.capacity_discount)
    return _buying_table(game.conversion_rate, factor, game.component, game.component_bonus)


@lru_cache(maxsize=64)  # Most bidders of most games ask for one of three tables.
def _buying_table(rates: tuple[float, ...], factor: float, component: str, bonus: float) -> Floats:
    base: Floats = np.array(rates)[_LEVELS, None] * factor
    return np.asarray(_SHARE * odds(base, _raised(component, bonus)))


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
