"""Every message of the protocol. docs/protocol.md describes them for other languages."""

import contextlib
import reprlib
from collections.abc import Mapping
from typing import Annotated, Any, Final, Literal

from msgspec import Meta, Struct, StructMeta, ValidationError, convert
from msgspec.structs import asdict, replace
from pydantic import BaseModel, ConfigDict

from adarena_protocol.errors import LONGEST_TEXT
from adarena_protocol.queries import QUERIES, Component, Manufacturer

PROTOCOL_VERSION: Final = 1
MAX_BID: Final = 1000.0
MAX_TEXT: Final = 8000
MAX_GAMES: Final = 256

GameId = Annotated[int, Meta(ge=0, lt=2**53)]
Day = Annotated[int, Meta(ge=0, lt=2**31)]
Bid = Annotated[float, Meta(ge=0, le=MAX_BID)]
Limit = Annotated[float, Meta(ge=0)]  # Infinity lifts a limit; NaN fails the comparison.
Ad = Literal[0, 7, 8, 9, 10, 11, 12, 13, 14, 15]
SessionId = Annotated[str, Meta(max_length=64)]
Text = Annotated[str, Meta(max_length=MAX_TEXT)]
_PER_QUERY = Meta(min_length=len(QUERIES), max_length=len(QUERIES))
_RULE: Final = {
    "bid": f"bids must be numbers from 0 to {MAX_BID:g}",
    "ad": "an ad is 0 (generic) or a product's query number, 7 to 15",
    "limit": "limits must be at least 0, and infinity lifts one",
    "total_limit": "it must be one number, at least 0, and infinity lifts it",
}


class Message(Struct, gc=False):
    """It is checked as it is read, and its tag travels as the field `type`.

    Unknown fields are ignored, so that a version may add some without breaking anyone.
    """


class GameInfo(BaseModel):
    """All that an advertiser is told at the start of a game."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    seat: int
    capacity: int
    manufacturer: Manufacturer
    component: Component
    seed: int  # The agent's own, for its own random choices.

    squashing: float
    promoted_slots: int

    rules: str  # The built-in rule set that the rules start from.
    days: int
    advertisers: int
    slots: int
    population: int  # Users per product.
    sale_profit: float
    manufacturer_bonus: float
    component_bonus: float
    targeting_effect: float
    promotion_bonus: float
    capacity_window: int
    capacity_discount: float
    conversion_rate: tuple[float, float, float]  # By focus level.
    pricing: str = "gsp"  # Or "first-price", "vcg", or "custom" for a researcher's own.


# From agent to server.


class Hello(Message, tag="hello"):
    """Sent on connecting, and then at will: the server repeats whatever went astray."""

    protocol: int = PROTOCOL_VERSION
    session: SessionId = ""  # Tells one run of the agent's program from the next.
    max_games: Annotated[int, Meta(ge=1, le=MAX_GAMES)] = MAX_GAMES
    # For each unfinished game, the day of the next report that the agent needs.
    games: Annotated[list[tuple[GameId, Day]], Meta(max_length=4 * MAX_GAMES)] = []


class _CheckedWhenMade(StructMeta):
    def __call__(cls, **fields: Any) -> "Bundle":
        return as_bundle(fields)


class Bundle(Message, tag="bundle", forbid_unknown_fields=True, metaclass=_CheckedWhenMade):
    """Changes to the standing orders. A field or an entry that is None stays as it was.

    Users make these too, so calling the class checks its fields, as `as_bundle` does. For orders
    that are known to be valid, `replace(NO_CHANGE, ...)` checks nothing.
    """

    game: GameId = 0
    day: Day = 0
    bid: Annotated[list[Bid | None], _PER_QUERY] | None = None
    ad: Annotated[list[Ad | None], _PER_QUERY] | None = None
    limit: Annotated[list[Limit | None], _PER_QUERY] | None = None
    total_limit: Limit | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """Left to itself, `pickle` would call the class with values that have no names."""
        return _unpickled, (asdict(self),)


def _unpickled(fields: dict[str, Any]) -> Bundle:
    return replace(NO_CHANGE, **fields)


class Failure(Message, tag="failure", kw_only=True):
    """The agent has no bundle for the day, and says why instead of letting the clock run out."""

    game: GameId = 0
    day: Day = 0
    reason: Text


class Done(Message, tag="done"):
    """The agent has finished with a game's end, and is free for its next report."""

    game: GameId
    error: Text = ""  # Why the agent failed to read that end, if it did.


class Bye(Message, tag="bye"):
    """The agent's connection has ended. This is its MQTT will."""

    session: SessionId = ""


# From server to agent.


class Welcome(Message, tag="welcome", kw_only=True):
    """The answer to every hello that is accepted."""

    protocol: int = PROTOCOL_VERSION
    deadline: float
    text: str = ""  # For people: what happens next, and when.


class Goodbye(Message, tag="goodbye"):
    """The server has nothing more for this session, which must not connect again."""

    text: str
    error: bool = False
    session: str | None = None  # None addresses every session.


class GameStart(Message, tag="start"):
    game: GameId
    info: GameInfo
    params: dict[str, Any] = {}  # Settings for a process that the server itself started.
    number: int | None = None  # The game's number in the results.


class DailyReport(Message, tag="report"):
    """What happened the day before `day`. Tables are little-endian, row by row, 16 to a row."""

    game: GameId
    day: Day
    balance: float
    counts: bytes  # int64: impressions, promoted impressions, clicks, conversions.
    amounts: bytes  # float64: cost, revenue, average position.
    positions: bytes  # float64, a row per seat: the position that everyone is told.
    ads: bytes  # int8, a row per seat.

    def is_whole(self) -> bool:
        row, cells = len(QUERIES), len(self.ads)
        sizes = len(self.counts), len(self.amounts), len(self.positions), cells % row
        return sizes == (8 * 4 * row, 8 * 3 * row, 8 * cells, 0)


class GameResult(Message):
    """How the agent did in a hosted game, and where the site shows that game."""

    number: int
    place: int  # From 1. Equal scores share a place.
    players: int
    url: str = ""


class GameEnd(Message, tag="end"):
    """The last day's report, whose balance is the score; None if the game was called off."""

    game: GameId
    report: DailyReport | None = None
    result: GameResult | None = None


class Notice(Message, tag="notice"):
    """A bundle did not count, and why."""

    kind: Literal["late", "refused"]
    text: str
    game: GameId | None = None
    day: Day | None = None


AgentMessage = Hello | Bundle | Failure | Done | Bye
ServerMessage = Welcome | Goodbye | GameStart | DailyReport | GameEnd | Notice
Answer = Bundle | Failure


def as_bundle(fields: Mapping[str, Any]) -> Bundle:
    """Raises ValueError with the first fault, such as `bid nan for pg/tv; bids must be ...`."""
    try:
        return convert(fields, Bundle)
    except ValidationError:
        fields = {key: _plain(value) if key in _RULE else value for key, value in fields.items()}
    try:
        return convert(fields, Bundle)
    except ValidationError as error:
        raise ValueError(_first_fault(fields) or str(error)[:LONGEST_TEXT]) from None


def _plain(value: Any) -> Any:
    """Python's own numbers for any others, such as NumPy's. Whole ones can then be ads."""
    if isinstance(value, list):
        return [entry if isinstance(entry, list) else _plain(entry) for entry in value]
    if hasattr(value, "__float__") and not isinstance(value, bool):
        with contextlib.suppress(TypeError, ValueError, OverflowError):
            number = float(value)
            return int(number) if number.is_integer() and abs(number) < 2**53 else number
    return value


def _first_fault(fields: Mapping[str, Any]) -> str | None:
    def is_refused(name: str, value: object) -> bool:
        with contextlib.suppress(ValidationError):
            return not convert({name: value}, Bundle)
        return True

    for name, rule in _RULE.items():
        if not is_refused(name, given := fields.get(name)):
            continue
        if name == "total_limit" or not isinstance(given, list):
            return f"{name} {reprlib.repr(given)}; {rule}"
        if len(given) != len(QUERIES):
            return f"{name} has {len(given)} entries; give one for each of the 16 queries"
        query = next(each for each in QUERIES if is_refused(name, [given[each]] * len(QUERIES)))
        return f"{name} {reprlib.repr(given[query])} for {query}; {rule}"
    return None


NO_CHANGE: Final = Bundle()
