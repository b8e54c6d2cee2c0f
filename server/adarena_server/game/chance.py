"""The engine's random numbers. They are its own, so that no library update changes a game.

A stream is an array that holds the one word of state of Wang Yi's wyrand generator.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from adarena_server.game.compiled import inlined, kernel

Stream = NDArray[np.uint64]

STEP = np.uint64(0xA0761D6478BD642F)
_SALT = np.uint64(0xE7037ED1A0B428DB)
_LOG_FACTORIALS = np.array([math.lgamma(k + 1) for k in range(1024)])


@intrinsic  # type: ignore[untyped-decorator]
def wide_product(_: Any, left: Any, right: Any) -> Any:
    """The high and the low word of a 128-bit product."""

    def generate(context: Any, builder: Any, signature: Any, factors: Any) -> Any:
        word, wide = ir.IntType(64), ir.IntType(128)
        product = builder.mul(*(builder.zext(factor, wide) for factor in factors))
        halves = [builder.trunc(half, word) for half in (builder.lshr(product, wide(64)), product)]
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(types.uint64, 2)(types.uint64, types.uint64), generate


@inlined
def scramble(state: np.uint64) -> np.uint64:
    """The random word that belongs to a state. The next state is `state + STEP`."""
    high, low = wide_product(state, state ^ _SALT)
    return np.uint64(high ^ low)


@inlined
def random_word(stream: Stream) -> np.uint64:
    stream[0] += STEP
    return scramble(stream[0])


@inlined
def uniform(stream: Stream) -> float:
    """A number in [0, 1)."""
    return float(np.int64(random_word(stream) >> np.uint64(11))) * 2.0**-53


@inlined
def below(stream: Stream, bound: int) -> int:
    """A whole number in [0, bound)."""
    return int(uniform(stream) * bound)


@kernel
def binomial(stream: Stream, trials: int, chance: float) -> int:
    if trials == 0 or chance <= 0:
        return 0
    if chance >= 1:
        return trials
    rarer = min(chance, 1 - chance)
    if trials * rarer < 10:
        hits = _by_inversion(stream, trials, rarer)
    else:
        hits = _by_rejection(stream, trials, rarer)
    return hits if chance <= 0.5 else trials - hits


@inlined
def _by_inversion(stream: Stream, trials: int, chance: float) -> int:
    ratio, mass = chance / (1 - chance), math.exp(trials * math.log1p(-chance))
    hits, left = 0, uniform(stream)
    while left >= mass > 0 and hits < trials:
        left -= mass
        mass *= ratio * (trials - hits) / (hits + 1)
        hits += 1
    return hits


@inlined
def _by_rejection(stream: Stream, trials: int, chance: float) -> int:
    """Algorithm BTRS of Hörmann (1993), "The generation of binomial random variates"."""
    spread = math.sqrt(trials * chance * (1 - chance))
    b = 1.15 + 2.53 * spread
    a = -0.0873 + 0.0248 * b + 0.01 * chance
    while True:
        u, v = uniform(stream) - 0.5, uniform(stream)
        edge = 0.5 - abs(u)
        place = (2 * a / edge + b) * u + trials * chance + 0.5
        if not 0 <= place < trials + 1:
            continue
        hits = int(place)
        if edge >= 0.07 and v <= 0.92 - 4.2 / b:
            return hits
        mode = int((trials + 1) * chance)
        height = v * (2.83 + 5.1 / b) * spread / (a / (edge * edge) + b)
        bound = (hits - mode) * math.log(chance / (1 - chance))
        bound += _log_factorial(mode) + _log_factorial(trials - mode)
        bound -= _log_factorial(hits) + _log_factorial(trials - hits)
        if math.log(height) <= bound:
            return hits


@kernel
def _log_factorial(k: int) -> float:
    if k < len(_LOG_FACTORIALS):
        return float(_LOG_FACTORIALS[k])
    # From here on, the next term of Stirling's series is below the rounding error.
    series = (1 / 12 - 1 / (360.0 * k * k)) / k
    return (k + 0.5) * math.log(k) - k + 0.5 * math.log(2 * math.pi) + series
