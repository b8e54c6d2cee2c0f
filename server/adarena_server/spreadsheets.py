"""Finds the table in a file that a spreadsheet saved: its separator and its header row."""

import csv
import io
import re
from collections.abc import Container
from dataclasses import dataclass
from pathlib import Path

from adarena_protocol.errors import UserError

SEPARATORS = ",;\t|"
TITLE_LINES = 50  # How far down the header may stand.
HEADER_LENGTH = 20_000


@dataclass(frozen=True)
class Sheet:
    """A header and the text below it, for a CSV reader to split at `separator`."""

    separator: str
    line: int  # The header's, counting from 1.
    names: list[str]
    body: str


def heading(name: str) -> str:
    """A column's name without case, spacing or punctuation: `Max. CPC` gives `maxcpc`."""
    return re.sub(r"[\W_]+", "", name.casefold())


def read_sheet(path: Path, known: Container[str], megabytes: int) -> Sheet | None:
    """Take as the header the first of the lines with most `known` headings; None if none has any.

    Raises UserError for a file that is larger than `megabytes` or is not UTF-8.
    """
    if path.stat().st_size > megabytes * 1_000_000:
        raise UserError(f"{path} is larger than the limit of {megabytes} MB")
    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n", TITLE_LINES)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(
            f"{path}, line {line}: this is not UTF-8 text; save the file as CSV UTF-8"
        ) from None

    most, best = 0, None
    top = [line[:HEADER_LENGTH] for line in lines[:TITLE_LINES]]
    for index in range(len(top)):
        text = "\n".join(top[index:])[:HEADER_LENGTH]  # A name in quotes may take several lines.
        for separator in SEPARATORS:
            reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
            names = [" ".join(name.split()) for name in next(reader, [])]
            count = sum(heading(name) in known for name in names)
            if count > most:
                most, best = count, (separator, index + 1, names, index + reader.line_num)
    return best and Sheet(*best[:3], body="\n".join(lines[best[3] :]))
