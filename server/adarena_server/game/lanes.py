"""Five small numbers side by side in one integer, one for each of the top five slots.

A lane has eleven bits and a carry bit above them. Adding two words adds all five lanes at once,
and the carries then answer five questions:

- Add random lanes to chances, scaled by `RANGE`: a lane carries with that chance.
- Add clicks to counters that start at `FULL - n`: a lane carries on click `n + 1`.
"""

from adarena_server.game.compiled import inlined

LANES = 5
BITS = 11
WIDTH = BITS + 1
RANGE = 1 << BITS
FULL = RANGE - 1

ONES = sum(1 << (WIDTH * lane) for lane in range(LANES))
VALUES = FULL * ONES
CARRIES = RANGE * ONES


@inlined
def in_lane(value: int, lane: int) -> int:
    return value << (WIDTH * lane)


@inlined
def read_lane(word: int, lane: int) -> int:
    """A lane's value, with its carry."""
    return (word >> (WIDTH * lane)) & (RANGE + FULL)


@inlined
def rounded_down(chance: float) -> int:
    return min(int(chance * RANGE), FULL)


@inlined
def rounded_up(chance: float) -> int:
    return rounded_down(chance) + (chance > 0)


@inlined
def nearly_carried(word: int) -> int:
    """Sets the carry bit of lanes that are one short: there, what was rounded away decides."""
    return word ^ (word + ONES)
