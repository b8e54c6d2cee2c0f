"""The genome file: which strategy reads the genes, and the genes."""

from functools import cache
from importlib.resources import files
from typing import Annotated, Final, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from adarena import GameInfo
from adarena_agents.evolved.strategy import Strategy
from adarena_agents.evolved.tables import PositionTable, RoiTable
from adarena_agents.evolved.wide import Wide
from adarena_protocol.errors import explain

Encoding = Literal["roi", "position", "wide"]
ENCODINGS: Final[dict[Encoding, type[Strategy]]] = {
    "roi": RoiTable,
    "position": PositionTable,
    "wide": Wide,
}


class Genome(BaseModel):
    """A whole bidder. What a gene means may change only together with `version`."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    version: Literal[1]
    encoding: Encoding
    origin: str = ""  # For people: the command that made it.
    genes: list[Annotated[float, Field(ge=-1, le=1, strict=True)]]

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        size = ENCODINGS[self.encoding].size()
        if len(self.genes) != size:
            raise ValueError(f"{self.encoding} has {size} genes, not {len(self.genes)}")
        return self

    @classmethod
    def parse(cls, content: object) -> Self:
        """The genome in a JSON file's parsed content. Raises ValueError, on one line."""
        if isinstance(content, dict) and "settings" in content and "agent" in content:
            raise ValueError(f"tuned settings are not a genome; give {content['agent']!r:.1000}")
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            raise ValueError(f"not a genome from `adarena evolve`: {explain(error)}") from None

    def strategy(self, game: GameInfo) -> Strategy:
        return ENCODINGS[self.encoding](np.array(self.genes), game)


@cache
def shipped() -> Genome:
    """The genome of the built-in `evolved`."""
    return Genome.model_validate_json((files(__package__) / "shipped.json").read_bytes())
