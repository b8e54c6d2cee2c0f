"""The rows of the class lists that a folder has been given, kept for its gradebook."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Final

from filelock import FileLock
from pydantic import TypeAdapter, ValidationError

from adarena_protocol.errors import UserError, explain
from adarena_server.files import write_atomically
from adarena_server.grading.classlist import SHARED, Member
from adarena_server.grading.gradebook import IDENTIFYING
from adarena_server.spreadsheets import heading

FILE: Final = "students.json"
_MEMBERS: Final = TypeAdapter(list[Member])


def read_students(folder: Path) -> list[Member]:
    path = folder / FILE
    try:
        return _MEMBERS.validate_json(path.read_bytes()) if path.exists() else []
    except ValidationError as error:
        raise UserError(f"{path} is damaged: {explain(error)}") from None


def write_students(folder: Path, members: Sequence[Member]) -> None:
    write_atomically(folder / FILE, _MEMBERS.dump_json(list(members), indent=1), 0o600)


def add_students(folder: Path, members: Sequence[Member]) -> list[Member]:
    """A row replaces any earlier one of the same student. Returns those new to their entrant."""
    with FileLock(folder / ".students.lock"):
        before = read_students(folder)
        marks = partial(_marks, ignored=_repeating(before) | _repeating(members))
        listed = {mark for member in members for mark in marks(member)}
        write_students(folder, [*(m for m in before if listed.isdisjoint(marks(m))), *members])
    known = {(member.name, mark) for member in before for mark in marks(member)}
    return [m for m in members if known.isdisjoint((m.name, mark) for mark in marks(m))]


def _marks(member: Member, ignored: set[str]) -> set[tuple[str, ...]]:
    """Two rows that share any of these are one student's, even under another team."""
    ids = {pair for pair in _ids(member) if pair[0] not in ignored}
    if not member.in_team:
        return {("entrant", member.name), *ids}
    own = (cell for title, cell in member.cells.items() if heading(title) not in SHARED)
    return ids or {("row", member.name, *own)}


def _repeating(members: Sequence[Member]) -> set[str]:
    """The columns in which students share a value, such as a tutor's address."""
    counts = Counter(pair for member in members for pair in _ids(member))
    return {pair[0] for pair, count in counts.items() if count > 1}


def _ids(member: Member) -> set[tuple[str, ...]]:
    cells = ((heading(title), cell.casefold()) for title, cell in member.cells.items() if cell)
    personal = (pair for pair in cells if not pair[0].startswith((*SHARED, "section", "course")))
    return {(title, cell) for title, cell in personal if IDENTIFYING.search(title)}
