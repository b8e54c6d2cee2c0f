"""The games of a graded round, divided into sittings.

A sitting is a list of games that one worker plays in order, on processes that start with it and
end with it. It never shows a team a market twice, so nothing that an agent remembers can help it
on that market. Since a sitting depends on no other, a round gives the same scores however it is
spread over workers or interrupted.
"""

import math
import random
from collections.abc import Iterator, Sequence
from typing import Final

import numpy as np

from adarena_server.game.seeds import derive_seed
from adarena_server.grading.markets import ChosenMarket
from adarena_server.referee.records import Fixture

MOST_AGENTS: Final = 32  # In one sitting. It bounds a worker's processes, however large the class.
MOST_GAMES: Final = 64  # In one sitting. An interruption loses the sittings that are under way.
# A sitting of a larger class has only some of the teams. It is kept this short so that each team
# still meets many different rivals.
MARKETS_IN_A_LARGE_CLASS: Final = 8


def against_house(
    team: str, house: Sequence[str], markets: Sequence[ChosenMarket]
) -> Iterator[list[Fixture]]:
    """Each market once. The seats depend on the market alone, so they are the same for any team."""
    games = []
    for market in markets:
        rng, seats = random.Random(derive_seed(market.seed, "house")), len(market.capacities)
        by_capacity = sorted(rng.sample(range(seats), seats), key=market.capacities.__getitem__)
        # From one stratum to the next it takes a seat from each quarter of the capacities in turn.
        seat = by_capacity[int((market.stratum % 4 + 0.5) / 4 * seats)]
        agents = rng.sample(house, len(house))
        games.append(_fixture(market, [*agents[:seat], team, *agents[seat:]]))
    return (games[start : start + MOST_GAMES] for start in range(0, len(games), MOST_GAMES))


def duplicate(
    names: Sequence[str], markets: Sequence[ChosenMarket], seed: int
) -> Iterator[list[Fixture]]:
    """Every name in every seat of every market. The names must fill whole tables.

    There is a pass for each seat. The names are dealt into as many groups as there are seats, and
    the groups move round the seats from one pass to the next. A table takes one name from each
    group, at random.
    """
    seats, rng = len(markets[0].capacities), random.Random(derive_seed(seed, "duplicate"))
    tables = len(names) // seats
    rooms = np.array_split(range(tables), _rooms(tables, seats))
    length = markets_a_sitting(tables, seats)
    for start in range(0, len(markets), length):
        chosen = markets[start : start + length]
        deals = [rng.sample(names, len(names)) for _ in chosen]  # Group g is deal[g::seats].
        if len(rooms) > 1:  # The same teams must be able to stay in one room for all its markets.
            deals = deals[:1] * len(chosen)
        for shift in range(seats):
            places = np.array([rng.sample(range(tables), tables) for _ in range(seats)])
            for room in rooms:
                sitting = []
                for market, deal in zip(chosen, deals, strict=True):
                    columns = [
                        rng.sample(
                            [deal[p * seats + (seat + shift) % seats] for p in own], len(own)
                        )
                        for seat, own in enumerate(places[:, room].tolist())
                    ]
                    sitting += [_fixture(market, table) for table in zip(*columns, strict=True)]
                yield sitting


def markets_a_sitting(tables: int, seats: int) -> int:
    return MARKETS_IN_A_LARGE_CLASS if _rooms(tables, seats) > 1 else MOST_GAMES // max(tables, 1)


def _rooms(tables: int, seats: int) -> int:
    """Into how many sittings the tables of one pass are divided."""
    return math.ceil(tables / max(MOST_AGENTS // seats, 1))


def _fixture(market: ChosenMarket, agents: Sequence[str]) -> Fixture:
    """The round gives it its number."""
    return Fixture(0, market.seed, tuple(agents), market.capacities, stratum=market.stratum)
