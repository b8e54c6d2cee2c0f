"""The game's messages as TACT nodes, and back. Java reads children in the order written here."""

import functools
import math
import struct
from collections.abc import Mapping, Sequence
from typing import Any, Final

from msgspec.structs import replace
from pydantic import ValidationError

from adarena_protocol.classic.admin import PUBLISHER
from adarena_protocol.classic.codec import CONSTANTS_KEPT, ClassicError, Constant, Node
from adarena_protocol.errors import explain
from adarena_protocol.messages import (
    MAX_BID,
    NO_CHANGE,
    Answer,
    Bundle,
    DailyReport,
    Failure,
    GameInfo,
)
from adarena_protocol.queries import GENERIC, NOT_SHOWN, PRODUCTS, QUERIES, Query

START: Final = ("startInfo", "RetailCatalog", "SlotInfo", "PublisherInfo", "AdvertiserInfo")
STATUS: Final = "simulationStatus"
DAY: Final = ("BankStatus", "SalesReport", "QueryReport", STATUS)

_WIDTH: Final = len(QUERIES)
_COUNTS, _AMOUNTS = struct.Struct(f"<{4 * _WIDTH}q"), struct.Struct(f"<{3 * _WIDTH}d")
_MAX_SEATS: Final = 256
_MAX_DAYS: Final = 10_000
_LONGEST_GAME: Final = (2**31 - 1) // 1000  # Seconds: Java holds milliseconds in 32 bits.
_FOCUS: Final = tuple(f"focusEffect[FOCUS_LEVEL_{level}]" for level in ("ZERO", "ONE", "TWO"))

# Where each field of GameInfo travels: the node, the attribute and its type.
_FIELDS: Final[dict[str, tuple[str, str, type]]] = {
    "promoted_slots": ("SlotInfo", "promotedSlots", int),
    "slots": ("SlotInfo", "regularSlots", int),
    "promotion_bonus": ("SlotInfo", "promotedSlotBonus", float),
    "squashing": ("PublisherInfo", "squashingParameter", float),
    "manufacturer": ("AdvertiserInfo", "manufacturerSpecialty", str),
    "manufacturer_bonus": ("AdvertiserInfo", "manufacturerBonus", float),
    "component": ("AdvertiserInfo", "componentSpecialty", str),
    "component_bonus": ("AdvertiserInfo", "componentBonus", float),
    "capacity": ("AdvertiserInfo", "distributionCapacity", int),
    "capacity_discount": ("AdvertiserInfo", "distributionCapacityDiscounter", float),
    "capacity_window": ("AdvertiserInfo", "distributionWindow", int),
    "targeting_effect": ("AdvertiserInfo", "targetEffect", float),
}
# The fields that TACT has no place for. They ride on startInfo, where Java ignores them.
_EXTRAS: Final = ("seed", "rules", "advertisers", "population")
_FAILURE: Final = "adarena.failure"
_MAX_REASON: Final = 1200  # Characters of up to six bytes: within what a gateway allows a day.


def _words(query: Query) -> dict[str, str]:
    words = {"manufacturer": query.manufacturer, "component": query.component}
    return {key: word for key, word in words.items() if word}


_QUERY_NODES: Final = [Constant("Query", _words(query)) for query in QUERIES]
_AD_NODES: Final = [
    Constant("Ad", {}, [Node("Product", _words(ad))] if ad != GENERIC else ()) for ad in QUERIES
]
_BY_WORDS: Final = {(query.manufacturer, query.component): int(query) for query in QUERIES}


def address_of(seat: int) -> str:
    """Some agents have the names adv1 to adv8 built in."""
    return f"adv{seat + 1}"


@functools.cache
def _address_node(seat: int) -> Node:
    return Constant("AbstractStringEntryKeyNode", {"AbstractStringEntryKey": address_of(seat)})


@functools.lru_cache(CONSTANTS_KEPT)
def _display_entry(seat: int, ad: int, position: float) -> Node:
    """A position is the mean of a small sample, so the same ones keep coming."""
    children = _AD_NODES[ad], _address_node(seat)
    return Constant("DisplayReportEntry", {"position": position}, children)


def _named(node: Node | None) -> int | None:
    """The query that a `Query` or `Product` names, if it names one."""
    return node and _BY_WORDS.get((node.attrs.get("manufacturer"), node.attrs.get("component")))


def _ad(entry: Node) -> int | None:
    if (ad := entry.child("Ad")) is None:
        return None
    if (product := ad.child("Product")) is None:
        return GENERIC
    # An ad for nothing that exists matches no user, just as an ad for half a product does.
    return _named(product) or int(Query.LIONEER)


def _entries(node: Node) -> dict[int, Node]:
    """Each known query's first entry."""
    named = ((_named(entry.child("Query")), entry) for entry in reversed(node.children))
    return {query: entry for query, entry in named if query is not None}


def write_start(game: int, info: GameInfo, now: int) -> list[Node]:
    """The five messages that open a game, at `now` milliseconds since 1970.

    The Java client abandons a game two days after its announced end, so days are announced as
    long as it can count, although they last no longer than the answers take.
    """
    seconds = _LONGEST_GAME // (info.days + 2)
    attrs: dict[str, dict[str, Any]] = {name: {} for name in START}
    attrs["startInfo"] = {
        "id": game % 2**31,
        "startTime": now,
        "length": seconds * info.days,
        "secondsPerDay": seconds,
        **{f"adarena.{field}": str(getattr(info, field)) for field in _EXTRAS},
    }
    for field, (name, key, kind) in _FIELDS.items():
        attrs[name][key] = kind(getattr(info, field))
    attrs["AdvertiserInfo"] |= {
        "publisherId": PUBLISHER,
        "advertiserId": address_of(info.seat),
        **dict(zip(_FOCUS, info.conversion_rate, strict=True)),
    }
    catalog = [
        Node("RetailCatalogEntry", {"salesProfit": info.sale_profit}, _AD_NODES[product].children)
        for product in PRODUCTS
    ]
    return [Node(name, attrs[name], catalog if name == "RetailCatalog" else ()) for name in START]


class Seating:
    """Seats by address. The original server calls its own agents Dummy, Dummy-2 and so on, and
    seats them last; here they fill the seats from the end as they are first seen."""

    def __init__(self, advertisers: int) -> None:
        if not 1 <= advertisers <= _MAX_SEATS:
            raise ClassicError(f"a game of {advertisers} advertisers")
        self.advertisers = advertisers
        self._seats = {address_of(seat): seat for seat in range(advertisers)}
        self._shown: dict[int, tuple[Sequence[Node], int, int]] = {}

    def seat(self, address: str) -> int:
        if address not in self._seats:
            seat = 2 * self.advertisers - len(self._seats) - 1
            if seat < 0:
                raise ClassicError(f"more than {self.advertisers} advertisers")
            self._seats[address] = seat
        return self._seats[address]

    def shown(self, entry: Node) -> tuple[Sequence[Node], int, int] | None:
        """A `DisplayReportEntry`'s children, which a decoder shares, and their seat and ad."""
        if known := self._shown.get(id(entry.children)):
            return known
        if (ad := _ad(entry)) is None:
            return None
        known = entry.children, self.seat(entry.children[-1].get("AbstractStringEntryKey", str)), ad
        if len(self._shown) < _MAX_SEATS * _WIDTH:
            self._shown[id(entry.children)] = known
        return known


def read_start(nodes: Mapping[str, Node]) -> tuple[GameInfo, Seating]:
    """What the messages of `START` say. What the original never says is its standard value."""
    start, advertiser = nodes["startInfo"], nodes["AdvertiserInfo"]
    fields = {field: nodes[name].get(key, kind) for field, (name, key, kind) in _FIELDS.items()}
    seating = Seating(start.get("adarena.advertisers", int, 8))
    entry = nodes["RetailCatalog"].child("RetailCatalogEntry")
    days = start.get("length", int) // max(start.get("secondsPerDay", int), 1)
    if entry is None or not 1 <= days <= _MAX_DAYS:
        raise ClassicError(f"a game must have products, and 1 to {_MAX_DAYS} days")
    seat = seating.seat(advertiser.get("advertiserId", str))
    year = "tac2009" if fields["capacity_discount"] == 0.995 else "tac2010"
    try:
        info = GameInfo(
            seat=seat,
            seed=abs(start.get("adarena.seed", int, start.get("startTime", int) + seat)),
            rules=start.get("adarena.rules", str, year),
            days=days,
            advertisers=seating.advertisers,
            population=start.get("adarena.population", int, 10_000),
            sale_profit=entry.get("salesProfit", float),
            conversion_rate=tuple(advertiser.get(key, float) for key in _FOCUS),
            **fields,
        )
    except ValidationError as error:
        raise ClassicError(explain(error)) from None
    return info, seating


def write_status(day: int, *, last: bool) -> Node:
    ended = {"isSimulationEnded": 1} if last else {}
    return Node(STATUS, {"date": day, "consumedMillis": 0, **ended})


@functools.lru_cache(1)
def _display_reports(packed_ads: bytes, packed_positions: bytes) -> list[Node]:
    """Who was shown where, by query. Each seat of a game is told the same, one after another."""
    ads = struct.unpack(f"{len(packed_ads)}b", packed_ads)
    positions = struct.unpack(f"<{len(ads)}d", packed_positions)
    shown: list[list[Node]] = [[] for _ in QUERIES]
    for cell, ad in enumerate(ads):
        if ad != NOT_SHOWN:
            shown[cell % _WIDTH].append(_display_entry(cell // _WIDTH, ad, positions[cell]))
    return [Node("DisplayReport", {}, entries) for entries in shown]


def write_report(report: DailyReport, seat: int) -> list[Node]:
    """The three messages before a day's status. Only what happened has an entry."""
    counts, amounts = _COUNTS.unpack(report.counts), _AMOUNTS.unpack(report.amounts)
    displays = _display_reports(report.ads, report.positions)
    sales, searches = [], []
    for query, key in enumerate(_QUERY_NODES):
        impressions, promoted, clicks, conversions = counts[query::_WIDTH]
        cost, revenue, position = amounts[query::_WIDTH]
        if conversions:
            sold = {"conversions": conversions, "revenue": revenue}
            sales.append(Node("SalesReportEntry", sold, [key]))
        if (display := displays[query]).children:
            figures = {
                "regularImpressions": impressions - promoted,
                "promotedImpressions": promoted,
                "clicks": clicks,
                "positionSum": float(round(position * impressions)) if impressions else 0.0,
                "cost": cost,
            }
            own = [_AD_NODES[report.ads[seat * _WIDTH + query]]] if impressions else []
            searches.append(Node("QueryReportEntry", figures, [*own, display, key]))
    return [
        Node("BankStatus", {"balance": report.balance}),
        Node("SalesReport", {}, sales),
        Node("QueryReport", {}, searches),
    ]


def read_report(nodes: Mapping[str, Node], game: int, seating: Seating) -> DailyReport:
    """What the messages of `DAY` say. One that is missing, as after a login, reports nothing."""
    nodes = {name: nodes.get(name, Node(name)) for name in DAY}
    counts, amounts = [0] * (4 * _WIDTH), [0.0] * (2 * _WIDTH) + [math.nan] * _WIDTH
    cells = seating.advertisers * _WIDTH
    positions, ads = [math.nan] * cells, [NOT_SHOWN] * cells
    for query, entry in _entries(nodes["SalesReport"]).items():
        counts[3 * _WIDTH + query] = entry.get("conversions", int, 0)
        amounts[_WIDTH + query] = entry.get("revenue", float, 0.0)
    for query, entry in _entries(nodes["QueryReport"]).items():
        promoted = counts[_WIDTH + query] = entry.get("promotedImpressions", int, 0)
        impressions = counts[query] = promoted + entry.get("regularImpressions", int, 0)
        counts[2 * _WIDTH + query] = entry.get("clicks", int, 0)
        amounts[query] = entry.get("cost", float, 0.0)
        if 0 < impressions < 2**63:
            amounts[2 * _WIDTH + query] = entry.get("positionSum", float, 0.0) / impressions
        for rival in (entry.child("DisplayReport") or Node("")).children:
            if shown := seating.shown(rival):
                cell = shown[1] * _WIDTH + query
                ads[cell], positions[cell] = shown[2], rival.get("position", float, math.nan)
    try:
        return DailyReport(
            game=game,
            day=nodes[STATUS].get("date", int),
            balance=nodes["BankStatus"].get("balance", float, 0.0),
            counts=_COUNTS.pack(*counts),
            amounts=_AMOUNTS.pack(*amounts),
            positions=struct.pack(f"<{cells}d", *positions),
            ads=struct.pack(f"{cells}b", *ads),
        )
    except struct.error:
        raise ClassicError("one of a report's counts is out of range") from None


def _columns(bundle: Bundle) -> list[list[Any]]:
    return [list(column or [None] * _WIDTH) for column in (bundle.bid, bundle.limit, bundle.ad)]


def write_bundle(answer: Answer) -> Node:
    """NaN and an absent ad leave an order as it was. A failure is a bundle that changes nothing."""
    if isinstance(answer, Failure):
        return Node("BidBundle", {_FAILURE: answer.reason[-_MAX_REASON:]})
    entries = [
        Node(
            "BidEntry",
            {"bid": _or_nan(bid), "dailyLimit": _or_nan(limit)},
            [key] if ad is None else [_AD_NODES[ad], key],
        )
        for key, bid, limit, ad in zip(_QUERY_NODES, *_columns(answer), strict=True)
    ]
    return Node("BidBundle", {"campaignDailySpendLimit": _or_nan(answer.total_limit)}, entries)


def _or_nan(value: float | None) -> float:
    return math.nan if value is None else float(value)


def read_failure(node: Node) -> str:
    """Why the client has no bundle, if it is one that can say."""
    return str(node.get(_FAILURE, str, "")[-_MAX_REASON:])


def read_bundle(node: Node, earlier: Bundle = NO_CHANGE) -> Bundle:
    """A `BidBundle` as the original server takes it, on top of an `earlier` one still to count.

    The result is valid by construction, except that its ads may be half-specified.
    """
    bid, limit, ad = _columns(earlier)
    for query, entry in _entries(node).items():
        if (amount := entry.get("bid", float, math.nan)) >= 0:
            # An infinite bid is never below a limit, so it takes part in no auction.
            bid[query] = 0.0 if math.isinf(amount) else min(amount, MAX_BID)
        if (amount := entry.get("dailyLimit", float, math.nan)) >= 0:
            limit[query] = amount
        if (shown := _ad(entry)) is not None:
            ad[query] = shown
    total = node.get("campaignDailySpendLimit", float, math.nan)
    total_limit = earlier.total_limit if math.isnan(total) else max(total, 0.0)
    return replace(earlier, bid=bid, ad=ad, limit=limit, total_limit=total_limit)
