"""Clicks are counted in lanes as they happen, and charged only when somebody needs to know."""

from adarena_server.game.compiled import inlined
from adarena_server.game.lanes import FULL, LANES, RANGE, in_lane, read_lane
from adarena_server.game.world import Record

_ROUNDING = 1e-6  # More than sums of money can be out by. Erring low only brings a review forward.


@inlined
def _counter(page: Record, slot: int) -> int:
    return read_lane(page.tally[slot // LANES], slot % LANES)


@inlined
def _advance(page: Record, slot: int, steps: int) -> None:
    page.tally[slot // LANES] += in_lane(steps, slot % LANES)


@inlined
def count_click(page: Record, slot: int) -> bool:
    """Count a click, and return whether it may have taken the ad's cost to its ceiling."""
    _advance(page, slot, 1)
    return _counter(page, slot) >= RANGE


@inlined
def charge_clicks(page: Record, offer: Record) -> None:
    """Bring a shown ad's clicks and cost up to date."""
    clicks = _counter(page, offer.slot) - offer.counted
    offer.counted += clicks
    offer.clicks += clicks
    offer.cost += clicks * offer.price


@inlined
def wind_counter(page: Record, offer: Record) -> None:
    """Set a charged ad's counter to carry on the first click that may reach its ceiling."""
    room = max(offer.ceiling - offer.cost - _ROUNDING, 0.0)
    offer.counted = 0 if room >= FULL * offer.price else FULL - int(room / offer.price)
    _advance(page, offer.slot, offer.counted - _counter(page, offer.slot))
