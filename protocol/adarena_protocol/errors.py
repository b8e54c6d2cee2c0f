"""The one exception that commands show as a message instead of a traceback."""

from typing import Final

from pydantic import ValidationError

# Both may repeat the input, which can be of any length.
LONGEST_PLACE: Final = 100
LONGEST_TEXT: Final = 400


class UserError(Exception):
    """Something the user can put right. The text says what, where, and what to do."""


def explain(error: ValidationError) -> str:
    """The first few faults of a failed validation, on one line: `slots: Input should be ...`."""
    faults = []
    for fault in error.errors(include_url=False)[:3]:
        place = ".".join(str(part) for part in fault["loc"])[:LONGEST_PLACE]
        text = fault["msg"].removeprefix("Value error, ")[:LONGEST_TEXT]
        faults.append(f"{place}: {text}" if place else text)
    return "; ".join(faults)
