"""Fixed bids in a pinned market, as a JSON file describes them. See docs/game.md."""

from pathlib import Path
from typing import Annotated, Any, NamedTuple

from msgspec.structs import replace
from pydantic import Field, StrictBool, ValidationError
from pydantic_core import from_json

from adarena_protocol.errors import UserError, explain
from adarena_protocol.messages import MAX_BID, NO_CHANGE, Bundle
from adarena_protocol.queries import GENERIC, QUERIES, Component, Manufacturer, Query
from adarena_server.game.game import Game
from adarena_server.game.history import History
from adarena_server.game.market import PER_QUERY, Advertiser, Market
from adarena_server.game.rules import BUILT_IN, MAX_ADVERTISERS, Rules, load_rules, read_text

Bid = Annotated[float, Field(strict=True, ge=0, le=MAX_BID)]
Limit = Annotated[float, Field(strict=True, ge=0)] | None
Ad = tuple[Manufacturer | None, Component | None] | None


class _Bidder(Advertiser):
    bids: Annotated[tuple[Bid, ...], PER_QUERY]
    ads: Annotated[tuple[Ad, ...], PER_QUERY] = (None,) * len(QUERIES)
    query_limits: Annotated[tuple[Limit, ...], PER_QUERY] = (None,) * len(QUERIES)
    total_limit: Limit = None

    def bundle(self) -> Bundle:
        # Not validated again, because an ad may name half a product, as a classic agent's may.
        ads: list[Any] = [int(Query.of(*ad)) if ad else GENERIC for ad in self.ads]
        return replace(
            NO_CHANGE,
            bid=list(self.bids),
            ad=ads,
            limit=list(self.query_limits),
            total_limit=self.total_limit,
        )


class _ScenarioFile(Market):
    rules: str = Field("tac2010", max_length=1000)
    bursts: StrictBool = True
    advertisers: tuple[_Bidder, ...] = Field(min_length=1, max_length=MAX_ADVERTISERS)


class Scenario(NamedTuple):
    rules: Rules
    market: Market
    bundles: list[Bundle]  # By seat, in force from day 1 to the end.

    def play(self, seed: int) -> History:
        game = Game(self.rules, seed, market=self.market)
        game.finish(self.bundles)
        return game.history


def load_scenario(path: Path) -> Scenario:
    """The scenario in this JSON file. A rule file that it names is looked for beside it."""
    try:
        file = _ScenarioFile.model_validate(from_json(read_text(path)))
        rules = load_rules(file.rules if file.rules in BUILT_IN else path.parent / file.rules)
        calm = {} if file.bursts else {"burst_probability": 0, "repeat_burst_probability": 0}
        rules = rules.replace(
            advertisers=len(file.advertisers), promoted_slots=file.promoted_slots, **calm
        )
    except ValidationError as error:
        raise UserError(f"{path}: {explain(error)}") from None
    except ValueError as error:
        raise UserError(f"{path} is not valid JSON: {error}") from None
    return Scenario(rules, file, [bidder.bundle() for bidder in file.advertisers])
