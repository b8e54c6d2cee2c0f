"""The one exception that commands show as a message instead of a traceback."""

from pydantic import ValidationError


class UserError(Exception):
    """Something the user can put right. The text says what, where, and what to do."""


def explain(error: ValidationError) -> str:
    """The first few faults of a failed validation, on one line: `slots: Input should be ...`."""
    faults = []
    for fault in error.errors(include_url=False)[:3]:
        place = ".".join(str(part) for part in fault["loc"])
        text = fault["msg"].removeprefix("Value error, ")
        faults.append(f"{place}: {text}" if place else text)
    return "; ".join(faults)
