"""What every way of reading genes has in common."""

from abc import ABC, abstractmethod
from itertools import product
from typing import ClassVar, NamedTuple

import numpy as np

from adarena import Bids, GameInfo, Report
from adarena.report import Floats


class Block(NamedTuple):
    """Consecutive genes that form a table, row by row."""

    title: str
    rows: tuple[str, ...]
    columns: tuple[str, ...] = ("",)


def split(genes: Floats, blocks: tuple[Block, ...]) -> list[Floats]:
    """Each block's genes, as a table."""
    tables, start = [], 0
    for block in blocks:
        end = start + len(block.rows) * len(block.columns)
        tables.append(np.reshape(genes[start:end], (len(block.rows), len(block.columns))))
        start = end
    return tables


def gene_names(blocks: tuple[Block, ...]) -> list[str]:
    return [
        ", ".join(filter(None, (block.title, row, column)))
        for block in blocks
        for row, column in product(block.rows, block.columns)
    ]


class Strategy(ABC):
    """Plays one game by genes that lie between -1 and 1."""

    blocks: ClassVar[tuple[Block, ...]]

    @abstractmethod
    def __init__(self, genes: Floats, game: GameInfo) -> None: ...

    @abstractmethod
    def bid(self, report: Report) -> Bids: ...

    @classmethod
    def size(cls) -> int:
        return sum(len(block.rows) * len(block.columns) for block in cls.blocks)
