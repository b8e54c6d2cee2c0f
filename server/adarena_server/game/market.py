"""What is drawn once per game. None of it depends on what anybody bids."""

import math
from collections.abc import Sequence
from random import Random
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from adarena_protocol.queries import (
    COMPONENTS,
    LEVELS,
    MANUFACTURERS,
    PRODUCTS,
    QUERIES,
    Component,
    Manufacturer,
)
from adarena_server.game.rules import (
    MAX_ADVERTISERS,
    Capacity,
    Chance,
    Effect,
    Exponent,
    Rules,
    SlotCount,
    Strict,
)
from adarena_server.game.seeds import derive_seed

PER_QUERY = Field(min_length=len(QUERIES), max_length=len(QUERIES))
Score = Annotated[float, Field(strict=True, ge=0)]
Spans = Sequence[tuple[float, float]]


class Advertiser(Strict):
    capacity: Capacity
    manufacturer: Manufacturer
    component: Component
    advertiser_effect: Annotated[tuple[Effect, ...], PER_QUERY]


class Market(Strict):
    """The hidden and the public draws of one game. Reserves are by focus level."""

    squashing: Exponent  # Under a weight table, the exponent that comes nearest to it.
    reserve_squashing: Exponent | None = None
    promoted_slots: SlotCount
    regular_reserve: tuple[Score, Score, Score]
    promoted_reserve: tuple[Score, Score, Score]
    continuation: Annotated[tuple[Chance, ...], PER_QUERY]
    advertisers: tuple[Advertiser, ...] = Field(min_length=1, max_length=MAX_ADVERTISERS)

    @property
    def effects(self) -> NDArray[np.float64]:
        """[advertiser, query]: the chance of a click on a generic, regular ad that is read."""
        return np.array([advertiser.advertiser_effect for advertiser in self.advertisers])


def weigh(rules: Rules, effects: NDArray[np.float64], squashing: float) -> NDArray[np.float64]:
    """The ranking weights of these advertiser effects: by the rules' table, if they have one."""
    if rules.weights:
        return np.asarray(np.interp(effects, *np.transpose(rules.weights)))
    return effects**squashing


def ranking_weights(rules: Rules, market: Market) -> NDArray[np.float64]:
    """[advertiser, query]: what a bid is multiplied by to give its score."""
    return weigh(rules, market.effects, market.squashing)


def reserve_weights(rules: Rules, market: Market) -> NDArray[np.float64]:
    """[advertiser, query]: what a reserve is divided by to give an ad's least bid and price."""
    if market.reserve_squashing is None:
        return ranking_weights(rules, market)
    return market.effects**market.reserve_squashing


def _stream(seed: int, *labels: str | int) -> Random:
    # Python promises that `random()` gives the same numbers in every version; NumPy does not.
    return Random(derive_seed(seed, *labels))


def _between(low: float, high: float, fraction: float) -> float:
    return low + (high - low) * fraction


def _by_level(spans: Spans, random: Random) -> list[tuple[float, float, float]]:
    """Each level's range and a fraction of it; levels that share a range share the fraction."""
    fractions = [random.random() for _ in range(3)]
    return [(*spans[level % len(spans)], fractions[level % len(spans)]) for level in range(3)]


def _by_query(spans: Spans, random: Random) -> list[float]:
    return [_between(*spans[level % len(spans)], random.random()) for level in LEVELS]


def _exponent(rules: Rules, span: tuple[float, float], fraction: float) -> float:
    return _between(*span, fraction ** (1 / rules.squashing_power))


def _squashing(rules: Rules, fraction: float) -> float:
    if rules.squashing:
        return _exponent(rules, rules.squashing, fraction)
    effects = np.geomspace(np.min(rules.advertiser_effect), np.max(rules.advertiser_effect), 50)
    weights = weigh(rules, effects, 0)
    if weights[0] == weights[-1]:
        return 0.0
    return min(round(float(np.polyfit(np.log(effects), np.log(weights), 1)[0]), 6), 10.0)


def _promoted_reserve(rules: Rules, regular: list[float], random: Random) -> list[float]:
    spans = rules.promoted_premium or rules.promoted_reserve or ()
    draws = zip(regular, _by_level(spans, random), strict=True)
    if rules.promoted_premium:
        return [floor + _between(*draw) for floor, draw in draws]
    return [_between(max(low, floor), max(high, floor), part) for floor, (low, high, part) in draws]


def deal_capacities(rules: Rules, seed: int) -> list[int]:
    """As many shuffled blocks of four as it takes, dealt to the seats at random."""
    random = _stream(seed, "capacities")
    blocks = math.ceil(rules.advertisers / len(rules.capacities))
    dealt = sorted(rules.capacities, key=lambda _: random.random()) * blocks
    return sorted(dealt[: rules.advertisers], key=lambda _: random.random())


def _advertiser(rules: Rules, capacity: int, random: Random) -> dict[str, object]:
    return {
        "capacity": int(capacity),
        "manufacturer": MANUFACTURERS[int(3 * random.random())],
        "component": COMPONENTS[int(3 * random.random())],
        "advertiser_effect": _by_query(rules.advertiser_effect, random),
    }


def draw_market(rules: Rules, seed: int, capacities: Sequence[int] | None = None) -> Market:
    """The market of the game with this seed. Giving `capacities` changes nothing else.

    Each quantity takes the same random numbers under any rules, so two rule sets can be compared
    on markets that differ only where the rules do.
    """
    if capacities is None:
        capacities = deal_capacities(rules, seed)
    random = _stream(seed, "market")
    regular = [_between(*draw) for draw in _by_level(rules.regular_reserve, random)]
    fewest, most = rules.promoted_slots
    fraction, by_reserve = random.random(), rules.reserve_squashing
    return Market.model_validate(
        {
            "squashing": _squashing(rules, fraction),
            "reserve_squashing": by_reserve and _exponent(rules, by_reserve, fraction),
            "promoted_slots": int(_between(fewest, most + 1, random.random())),
            "regular_reserve": regular,
            "promoted_reserve": _promoted_reserve(rules, regular, random),
            "continuation": _by_query(rules.continuation, random),
            "advertisers": [_advertiser(rules, capacity, random) for capacity in capacities],
        }
    )


def draw_bursts(rules: Rules, seed: int) -> NDArray[np.bool_]:
    """[day, product]: whether there is a burst, from the first day of the warm-up."""
    random = _stream(seed, "bursts").random
    bursts = np.zeros((rules.warm_up_days + rules.days, len(PRODUCTS)), np.bool_)
    usual, repeat = rules.burst_probability, rules.repeat_burst_probability
    excited_until = [-1] * len(PRODUCTS)
    for day in range(len(bursts)):
        for product, until in enumerate(excited_until):
            if random() < (repeat if day <= until else usual):
                bursts[day, product] = True
                excited_until[product] = day + rules.burst_memory
    return bursts
