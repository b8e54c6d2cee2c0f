"""A day's searches, one by one in random order.

A search takes one random number for how far the user reads, and one for each ad: if that is
under the chance of a click it is a click, and if it is under the chance of a click and a sale it
is both. Mostly the first eleven bits of each number show that the user buys nothing and which
ads get a click, and a few additions of lanes deal with the whole page. Any other search is
followed ad by ad, with the same leading bits and fresh ones after them, so nothing is rounded.
"""

import numpy as np

from adarena_server.game.chance import STEP, random_word, scramble, uniform, wide_product
from adarena_server.game.compiled import inlined, kernel
from adarena_server.game.lanes import (
    BITS,
    CARRIES,
    LANES,
    ONES,
    RANGE,
    VALUES,
    nearly_carried,
    read_lane,
)
from adarena_server.game.limits import review
from adarena_server.game.sales import click_chance, sale_chance, sell
from adarena_server.game.tally import count_click
from adarena_server.game.users import Deck
from adarena_server.game.world import Record, World


@inlined
def _in_full(world: World, lanes: int, slot: int) -> float:
    """The number in (0, 1] that starts with a lane's bits. High lanes carry, so they are low."""
    if slot >= LANES:
        return 1 - uniform(world.stream)
    return (RANGE - read_lane(lanes, slot) - uniform(world.stream)) / RANGE


@inlined
def _follow(world: World, kind: Record, patience: int, interest: int) -> None:
    """Take one user down the page."""
    page = world.pages[kind.query]
    depth = _in_full(world, patience, 0)
    due = 0  # A bit for each seat to review, which must wait until the user has left the page.
    for slot in range(page.shown):
        if depth > page.reach[slot]:
            break
        seat = page.seat[slot]
        offer = world.offers[seat, kind.query]
        number, click = _in_full(world, interest, slot), click_chance(offer, kind)
        if number <= click:
            due |= count_click(page, slot) << seat
            if number <= click * sale_chance(world.seats[seat], page, kind):
                sell(world, world.seats[seat], offer, kind)
                break
    if due:
        for seat in range(world.advertisers):
            if due >> seat & 1:
                review(world, seat)


@kernel
def run_searches(world: World, deck: Deck, cards: int) -> None:
    state = random_word(world.stream)  # A stream of its own, which stays in a register.
    for left in range(cards, 0, -1):
        state += STEP
        card, spare_bits = wide_product(scramble(state), left)
        kind = world.kinds[deck[card]]
        deck[card] = deck[np.uint64(left - 1)]
        state += STEP
        interest = np.int64(scramble(state)) & VALUES
        patience = np.int64(spare_bits >> np.uint64(64 - BITS)) * ONES

        page = world.pages[kind.query]
        page.views += 1
        read, click, sale = kind.read + patience, kind.click + interest, kind.sale + interest
        tally = page.tally[0] + ((read & click & CARRIES) >> BITS)
        doubt = nearly_carried(read) | (read & (nearly_carried(click) | sale))
        if (doubt | tally) & CARRIES:
            _follow(world, kind, patience, interest)
        else:
            page.tally[0] = tally
