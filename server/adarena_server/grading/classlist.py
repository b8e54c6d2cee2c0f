"""Reads a class list: who the students are, and under which name each plays."""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Final

from adarena_protocol.errors import UserError
from adarena_protocol.topics import MAX_NAME, VOWEL_MARKS, fold
from adarena_server.spreadsheets import TOO_MANY_CELLS, Sheet, heading, read_sheet

MAX_MEGABYTES: Final = 5
MAX_ROWS: Final = 10_000
WORKBOOKS: Final = (".xls", ".xlsx", ".xlsm", ".ods", ".numbers")
# The first of these that a list has names the entrants. Names are public, so addresses never do.
NAMING: Final = (
    ("team",),
    ("teamname",),
    ("entrant",),
    ("agent",),
    ("username",),
    ("login",),
    ("fullname",),
    ("firstname", "lastname"),
    ("firstname", "surname"),
    ("givenname", "familyname"),
    ("name",),
    ("studentname",),
    ("student",),
)
SHARED: Final = ("team", "teamname", "group", "groupname")  # Several rows may give one such name.
EMAIL: Final = ("email", "emailaddress", "mail")
NOT_STUDENTS: Final = ("pointspossible", "studenttest")  # Rows that Canvas adds to a gradebook.
# Headings, and cells, such as those of the sheet that `adarena entrant add` writes.
SECRET_HEADING: Final = re.compile(r"pass(word|wd|code|phrase)|secret|token|^(pwd|pin|url)$")
SECRET_CELL: Final = re.compile(r"://[^/\s]*:[^/\s]*@")


@dataclass(frozen=True)
class Member:
    name: str  # The entrant's or the team's.
    email: str
    cells: Mapping[str, str] = field(default_factory=dict, compare=False)  # Its row, by heading.
    in_team: bool = field(default=False, compare=False)  # Its name is a team's.


def read_class_list(
    path: Path, column: str | None = None, *, lenient: bool = False
) -> list[Member]:
    """A member for each row. The entrants are named from `column`, or from a usual heading.

    A column of passwords is left out, so that it is neither stored nor handed on.
    A `lenient` reading is for a gradebook, where a name may be empty, repeated or an address.
    """
    if path.suffix.lower() in WORKBOOKS:
        raise UserError(f"{path} is a workbook; save the class list as CSV")
    choices: tuple[tuple[str, ...], ...] = ((heading(column),),) if column else NAMING
    if lenient and not column:
        choices += tuple((key,) for key in (*EMAIL, "id"))
    known = {*EMAIL, *(part for choice in choices for part in choice)}
    sheet = read_sheet(path, known, MAX_MEGABYTES)
    headings = [heading(name) for name in sheet.names] if sheet else []
    naming = next((choice for choice in choices if set(choice) <= set(headings)), None)
    if not sheet or not naming:
        wanted = repr(column) if column else "name, team or username"
        raise UserError(f"{path} has no column headed {wanted}; add one, or choose with --column")
    if twice := [part for part in naming if headings.count(part) > 1]:
        raise UserError(f"{path}, line {sheet.line}: two columns are headed {twice[0]}")

    in_team = naming[0] in SHARED or bool(lenient and column)
    members: list[Member] = []
    first: dict[str, tuple[int, str]] = {}
    for line, cells in _rows(path, sheet):
        row = dict(zip(headings, cells, strict=True))
        repeats_header = [heading(cell) for cell in cells] == headings  # As on a printed page.
        if repeats_header or _is_not_a_student(row):
            continue
        written = " ".join(row[part] for part in naming).strip()
        name = plain_name(written) if lenient else _to_name(written, f"{path}, line {line}")
        earlier, name = first.setdefault(fold(name), (line, name))
        if earlier != line and not (in_team or lenient):
            raise UserError(f"{path}: lines {earlier} and {line} would both be named {name}")
        own = {title: cell for title, cell in zip(sheet.names, cells, strict=True) if title}
        email = next((row[key] for key in EMAIL if key in row), "")
        members.append(Member(name, email, own, in_team))
    if not members:
        raise UserError(f"{path} has no names below its header")
    return without_secrets(members)


def without_secrets(members: Sequence[Member]) -> list[Member]:
    """The same rows, less each column that holds passwords."""
    cells = [pair for member in members for pair in member.cells.items()]
    secret = {title for title in dict(cells) if SECRET_HEADING.search(heading(title))}
    secret |= {title for title, cell in cells if SECRET_CELL.search(cell)}
    return [
        replace(member, cells={t: cell for t, cell in member.cells.items() if t not in secret})
        for member in members
    ]


def _rows(path: Path, sheet: Sheet) -> Iterator[tuple[int, list[str]]]:
    """Each row that has anything in it, with its line."""
    import polars as pl

    try:
        rows = sheet.cells.fill_null("").with_row_index("line", sheet.line + 1)
        filled = rows.filter(pl.concat_str(pl.exclude("line")).str.strip_chars() != "").collect()
    except pl.exceptions.PolarsError as error:
        raise UserError(f"{path} is damaged: {str(error).splitlines()[0][:200]}") from None
    if filled.height > MAX_ROWS:
        raise UserError(f"{path} has more than the limit of {MAX_ROWS:,} rows")
    for line, *cells, surplus in filled.iter_rows():
        if surplus.strip():
            raise UserError(f"{path}, line {line}: {TOO_MANY_CELLS}")
        yield line, [re.sub(r'^"(.*)"$', r"\1", cell.strip()) for cell in cells]


def _is_not_a_student(row: Mapping[str, str]) -> bool:
    """Below its header a Canvas gradebook has rows about the assignments, with no student's ID."""
    if "student" not in row:
        return False
    return heading(row["student"]) in NOT_STUDENTS or (not row["student"] and row.get("id") == "")


def plain_name(written: str) -> str:
    """`Zoë O'Neil` plays as `Zoë-ONeil`. The result may be empty, or too long for a name."""
    text = re.sub("['’]", "", unicodedata.normalize("NFC", written))
    # Marks that a script can do without, such as Arabic's short vowels, are dropped.
    kept = (c for c in text if unicodedata.category(c)[0] != "M" or re.match(f"[{VOWEL_MARKS}]", c))
    name = re.sub(rf"[^\w.{VOWEL_MARKS}]+", "-", "".join(kept))
    return re.sub(r"^[\W_]+", "", name).rstrip("_.-")


def _to_name(written: str, place: str) -> str:
    if "\n" in written:
        raise UserError(f"{place}: the name runs on to the next line; is a quote left open?")
    if "@" in written:
        raise UserError(
            f"{place}: names are public, so {written[:80]!r} cannot be one; "
            "choose another column with --column"
        )
    if not (name := plain_name(written)):
        raise UserError(f"{place}: this row has no name")
    if len(name) > MAX_NAME:
        raise UserError(f"{place}: {written[:80]!r} is longer than {MAX_NAME} characters")
    return name
