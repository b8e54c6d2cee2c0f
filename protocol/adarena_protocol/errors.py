"""The one exception that commands show as a message instead of a traceback."""

import difflib
from collections.abc import Collection
from typing import Final

from pydantic import ValidationError

# Both may repeat the input, which can be of any length.
LONGEST_PLACE: Final = 100
LONGEST_TEXT: Final = 400


class UserError(Exception):
    """Something the user can put right. The text says what, where, and what to do."""


def suggest(given: str, known: Collection[str], otherwise: str = "") -> str:
    """Advice on a name that is not known: those like it, or else `otherwise`, or else them all."""
    by_lower = {name.lower(): name for name in known}
    if near := difflib.get_close_matches(given[:LONGEST_PLACE].lower(), by_lower):
        return f"did you mean {' or '.join(by_lower[name] for name in near)}?"
    return otherwise or f"use {', '.join(known)}"


def explain(error: ValidationError) -> str:
    """The first few faults of a failed validation, on one line: `slots: Input should be ...`."""
    faults = []
    for fault in error.errors(include_url=False)[:3]:
        place = ".".join(str(part) for part in fault["loc"])[:LONGEST_PLACE]
        text = fault["msg"].removeprefix("Value error, ")[:LONGEST_TEXT]
        faults.append(f"{place}: {text}" if place else text)
    return "; ".join(faults)
