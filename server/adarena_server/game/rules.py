"""The two built-in rule sets, and the TOML files that override them. See docs/game.md."""

import itertools
import math
import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Final, Literal, Self, TypeVar, get_args

import tomli_w
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    StrictBool,
    ValidationError,
    WrapSerializer,
    model_validator,
)

from adarena_protocol.errors import UserError, explain, suggest
from adarena_server.game.custom_auction import CustomAuctionField, run_rule_file

MAX_ADVERTISERS: Final = 64
MAX_SLOTS: Final = 16
MAX_FILE_BYTES: Final = 1_000_000
MAX_KEY_PARTS: Final = 20

# The time and memory that tomllib spends on a dotted key grow as the square of its parts.
_KEY_PART = r"""[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+\."""
_DEEP_KEY = re.compile(rf"(?:^|[\[{{,])(?:{_KEY_PART}){{{MAX_KEY_PARTS}}}", re.MULTILINE)

Base = Literal["tac2010", "tac2009"]
Pricing = Literal["gsp", "first-price", "vcg", "custom"]
PRICINGS: Final[tuple[Pricing, ...]] = get_args(Pricing)
State = Literal["NS", "IS", "F0", "F1", "F2", "T"]
STATES: Final[tuple[State, ...]] = get_args(State)

Chance = Annotated[float, Field(strict=True, ge=0, le=1)]
Effect = Annotated[float, Field(strict=True, ge=0.001, le=1)]
Amount = Annotated[float, Field(strict=True, ge=0, le=1000)]
Weight = Annotated[float, Field(strict=True, ge=1e-30, le=1e30)]
Exponent = Annotated[float, Field(strict=True, ge=-10, le=10)]
Capacity = Annotated[int, Field(strict=True, ge=0, le=10_000_000)]
SlotCount = Annotated[int, Field(strict=True, ge=0, le=MAX_SLOTS)]


def _is_list(value: object) -> bool:
    return isinstance(value, list | tuple)


def _as_span(value: Any) -> Any:
    if _is_list(value) and len(value) != 2:
        raise ValueError("give a number, or a range [low, high]")
    return value if _is_list(value) else (value, value)


def _rising(span: tuple[float, float]) -> tuple[float, float]:
    if span[0] > span[1]:
        raise ValueError(f"a range is [low, high], but {span[0]} is above {span[1]}")
    return span


def _as_levels(value: Any) -> Any:
    if _is_list(value) and len(value) not in (2, 3):
        raise ValueError("give a number, a range [low, high], or one of those for F0, F1 and F2")
    return value if _is_list(value) and len(value) == 3 else (value,)


def _list_of(count: int, meaning: str) -> BeforeValidator:
    def check(value: Any) -> Any:
        if not _is_list(value) or len(value) != count:
            raise ValueError(f"give a list of {count} numbers, {meaning}")
        return value

    return BeforeValidator(check)


def _whole(row: dict[State, float]) -> dict[State, float]:
    if not math.isclose(sum(row.values()), 1):
        raise ValueError(f"the chances add up to {sum(row.values()):.10g}, not to 1")
    return row


def _monotone(table: tuple[tuple[float, float], ...]) -> tuple[tuple[float, float], ...]:
    for before, after in itertools.pairwise(table):
        if after[0] <= before[0] or after[1] < before[1]:
            raise ValueError(
                f"effects must rise and weights not fall, but {list(after)} follows {list(before)}"
            )
    return table


T = TypeVar("T")
# A range to draw from, written [low, high], or as one number to fix the value.
Span = Annotated[
    tuple[T, T],
    BeforeValidator(_as_span),
    AfterValidator(_rising),
    PlainSerializer(lambda span: span[0] if span[0] == span[1] else span),
]
# One value that all focus levels share, or one for each.
ByLevel = Annotated[
    tuple[T, ...],
    BeforeValidator(_as_levels),
    WrapSerializer(lambda values, dump: dump(values)[0] if len(values) == 1 else dump(values)),
]
Transitions = dict[State, Annotated[dict[State, Chance], AfterValidator(_whole)]]
WeightTable = Annotated[
    tuple[tuple[Chance, Weight], ...],
    Field(min_length=2, max_length=10_000),
    AfterValidator(_monotone),
]

_TAC2010: Final[dict[str, Any]] = {
    "days": 60,
    "advertisers": 8,
    "slots": 5,
    "promoted_slots": (0, 1),
    "position_samples": 10,
    "squashing": (0, 1),
    "squashing_power": 4,
    "regular_reserve": ((0.08, 0.29), (0.29, 0.46), (0.46, 0.60)),
    "promoted_premium": ((0, 0.5), (0, 0.5), (0, 0.5)),
    "advertiser_effect": ((0.2, 0.3), (0.3, 0.4), (0.4, 0.5)),
    "continuation": ((0.2, 0.5), (0.3, 0.6), (0.4, 0.7)),
    "targeting_effect": 0.5,
    "promotion_bonus": 0.5,
    "conversion_rate": (0.11, 0.23, 0.36),
    "sale_profit": 10,
    "manufacturer_bonus": 0.4,
    "component_bonus": 0.6,
    "capacities": (300, 450, 450, 600),
    "capacity_window": 5,
    "capacity_discount": 0.996,
    "population": 10_000,
    "warm_up_days": 5,
    "informational_users_buy": False,
    "burst_probability": 0.1,
    "repeat_burst_probability": 0.2,
    "burst_memory": 3,
    "transitions": {
        "NS": {"NS": 0.99, "IS": 0.01},
        "IS": {"NS": 0.05, "IS": 0.2, "F0": 0.6, "F1": 0.1, "F2": 0.05},
        "F0": {"NS": 0.1, "F0": 0.7, "F1": 0.2},
        "F1": {"NS": 0.1, "F1": 0.7, "F2": 0.2},
        "F2": {"NS": 0.1, "F2": 0.9},
        "T": {"NS": 0.8, "T": 0.2},
    },
    "burst_transitions": {"NS": {"NS": 0.8, "IS": 0.2}},
}
_TAC2009: Final[dict[str, Any]] = _TAC2010 | {
    "position_samples": 0,
    "regular_reserve": (0.02, 0.05),
    "promoted_premium": None,
    "promoted_reserve": (0, 0.4),
    "conversion_rate": (0.1, 0.2, 0.3),
    "manufacturer_bonus": 0.5,
    "component_bonus": 0.5,
    "capacities": (300, 400, 400, 500),
    "capacity_discount": 0.995,
    "informational_users_buy": True,
    "burst_memory": 0,
}
BUILT_IN: Final = {"tac2010": _TAC2010, "tac2009": _TAC2009}

# Two ways to state the same rule: giving one drops the other from the base.
_ALTERNATIVES: Final = (("squashing", "weights"), ("promoted_premium", "promoted_reserve"))


class Strict(BaseModel):
    """A frozen model that answers a misspelt key with the nearest right one."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if isinstance(given, Mapping):
            for key in given:
                if key not in cls.model_fields:
                    name = str(key)[:80]
                    raise ValueError(f"unknown key {name!r}; {suggest(name, cls.model_fields)}")
        return given


class Rules(Strict):
    """A complete rule set. Whatever is not given comes from `base`.

    >>> Rules(base="tac2009", days=10).capacities
    (300, 400, 400, 500)
    """

    base: Base = "tac2010"
    days: int = Field(strict=True, ge=1, le=1000)
    advertisers: int = Field(strict=True, ge=1, le=MAX_ADVERTISERS)
    slots: int = Field(strict=True, ge=1, le=MAX_SLOTS)
    promoted_slots: Span[SlotCount]
    position_samples: int = Field(strict=True, ge=0, le=100)  # 0 tells exact averages.

    pricing: Pricing = "gsp"
    auction: CustomAuctionField | None = None  # A researcher's own ranking and pricing.
    squashing: Span[Exponent] | None = None
    squashing_power: float = Field(strict=True, ge=0.01, le=100)
    weights: WeightTable | None = None  # [advertiser effect, weight] points, joined by lines.
    # Reserves are scores, or with this, prices of a click times effect ** reserve_squashing.
    reserve_squashing: Span[Exponent] | None = None
    regular_reserve: ByLevel[Span[Amount]]
    promoted_premium: ByLevel[Span[Amount]] | None = None
    promoted_reserve: ByLevel[Span[Amount]] | None = None

    advertiser_effect: ByLevel[Span[Effect]]
    continuation: ByLevel[Span[Chance]]
    targeting_effect: Amount
    promotion_bonus: Amount

    conversion_rate: Annotated[tuple[Chance, Chance, Chance], _list_of(3, "for F0, F1 and F2")]
    sale_profit: Amount
    manufacturer_bonus: Amount
    component_bonus: Amount
    capacities: Annotated[tuple[Capacity, ...], _list_of(4, "one for each game of a block")]
    capacity_window: int = Field(strict=True, ge=1, le=1000)
    capacity_discount: Chance

    population: int = Field(strict=True, ge=1, le=1_000_000)  # Users per product.
    warm_up_days: int = Field(strict=True, ge=0, le=1000)
    informational_users_buy: StrictBool
    burst_probability: Chance
    repeat_burst_probability: Chance
    burst_memory: int = Field(strict=True, ge=0, le=1000)
    transitions: Transitions
    burst_transitions: Transitions  # The rows that differ on the day of a burst.

    @model_validator(mode="before")
    @classmethod
    def _inherit(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        base = BUILT_IN.get(str(given.get("base")), _TAC2010)
        merged = {**base, **given}
        for pair in _ALTERNATIVES:
            if any(given.get(key) is not None for key in pair):
                merged |= {key: given.get(key) for key in pair}
        if given.get("auction") is not None:
            merged.setdefault("pricing", "custom")
        for key in ("transitions", "burst_transitions"):
            if isinstance(merged[key], Mapping):
                merged[key] = {**base[key], **merged[key]}
        return merged

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for one, other in _ALTERNATIVES:
            if (getattr(self, one) is None) == (getattr(self, other) is None):
                raise ValueError(f"give either {one} or {other}")
        if (self.pricing == "custom") != (self.auction is not None):
            raise ValueError('an auction of your own and pricing = "custom" go together')
        if self.promoted_slots[1] > self.slots:
            raise ValueError(f"promoted_slots cannot exceed slots, which is {self.slots}")
        return self

    def __hash__(self) -> int:
        return hash((self.base, self.days, self.advertisers, self.population))

    def overrides(self) -> dict[str, Any]:
        """The base, and the rules that differ from it."""
        ours = self.model_dump(mode="json", exclude_none=True)
        inherited = Rules.model_validate({"base": self.base}).model_dump(mode="json")
        return {"base": self.base} | {key: ours[key] for key in ours if ours[key] != inherited[key]}

    def replace(self, **changes: Any) -> "Rules":
        """These rules with some changed, and checked as a rule file would be."""
        kept = self.overrides() | {"auction": self.auction}  # With its function, if it has one.
        for pair in (*_ALTERNATIVES, ("pricing", "auction")):
            if changes.keys() & pair:
                kept = {key: value for key, value in kept.items() if key not in pair}
        return Rules.model_validate(kept | changes)


def read_text(path: Path) -> str:
    """The text of a small file that a user wrote."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise UserError(f"{path} is over the limit of {MAX_FILE_BYTES:,} bytes")
        return content.decode("utf-8-sig")
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def parse_toml(text: str, path: Path) -> dict[str, Any]:
    """The tables in the text of a file that a user wrote."""
    if _DEEP_KEY.search(text):
        raise UserError(f"{path} has a key of more than {MAX_KEY_PARTS} parts")
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise UserError(f"{path} is nested too deeply") from None
    except ValueError as error:
        hint = '. A name such as "Zoë" needs quotes' * ("after a key" in str(error))
        raise UserError(f"{path} is not valid TOML: {error!s:.300}{hint}") from None


def load_rules(name_or_path: str | Path = "tac2010", *, run_code: bool = False) -> Rules:
    """The built-in rule set of this name, or the one in this file.

    A Python file is run only with `run_code`. Set that for a path that the user has typed, and
    never for one that was read from another file.
    """
    if name_or_path in BUILT_IN:
        return Rules.model_validate({"base": name_or_path})
    path = Path(name_or_path)
    if not os.path.exists(path):  # noqa: PTH110 - `Path.exists` raises on a very long name.
        raise UserError(f"no rules named {path!s:.300}; use {', '.join(BUILT_IN)} or a TOML file")
    is_code = path.suffix.lower() == ".py"
    if is_code and not run_code:
        raise UserError(f"{path} is a program, and is run only where you name it with --rules")
    text = read_text(path)
    if not text.strip():
        raise UserError(f'{path} is empty; a rule file starts with base = "tac2010" or "tac2009"')
    stated = (run_rule_file if is_code else parse_toml)(text, path)
    stated.pop("prediction", None)  # What `adarena mechanism` expects of these rules.
    try:
        return Rules.model_validate(stated)
    except ValidationError as error:
        raise UserError(f"{path}: {explain(error)}") from None


def dump_rules(rules: Rules) -> str:
    """A rule file that loads back as `rules`."""
    return tomli_w.dumps(rules.overrides())
