"""A row for each student: the class list's own columns, and then the grade of their team."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, fields
from typing import Final

from adarena_server.grading.classlist import Member, without_secrets
from adarena_server.grading.grades import Grade
from adarena_server.spreadsheets import heading, to_csv

# The headings of the columns that say who a student is, as `heading` spells them.
IDENTIFYING: Final = re.compile(r"(id|mail|mailaddress|login|username|studentnumber)$")


def find_teams(members: Sequence[Member], teams: Mapping[str, Collection[str]]) -> list[str | None]:
    """Each student's team. A student who could be in either of two teams is given neither.

    `teams` has the IDs, addresses and names under which each team handed in.
    """
    owners: dict[str, set[str]] = defaultdict(set)
    for team, aliases in teams.items():
        for alias in aliases:
            owners[heading(alias)].add(team)
    named: dict[str, set[str]] = defaultdict(set)
    for team in teams:
        named[heading(team)].add(team)

    def only(keys: Iterable[str], *among: Mapping[str, set[str]]) -> str | None:
        found = {t for key in map(heading, keys) if key for one in among for t in one.get(key, ())}
        return found.pop() if len(found) == 1 else None

    found = []
    namesakes: dict[str, list[int]] = defaultdict(list)
    for row, member in enumerate(members):
        ids = [cell for title, cell in member.cells.items() if IDENTIFYING.search(heading(title))]
        # A folder may be named by a student's login, unless the list gives the teams' names.
        found.append(only(ids, owners) or (None if member.in_team else only(ids, named)))
        namesakes[member.name].append(row)

    claimed, listed = set(found), set(map(heading, namesakes))
    for name, rows in namesakes.items():
        (first, _, rest), (front, _, last) = name.partition("-"), name.rpartition("-")
        # The family name may come first or last, but Wei Li's work is not Li Wei's.
        turned = {heading(rest + first), heading(last + front)} - listed
        match = (
            name if name in teams else only([name], named, owners) or only(turned, named, owners)
        )
        if members[rows[0]].in_team and name:  # One of its students may hand in for all.
            handed_in = {found[row] for row in rows} - {None}
            match = match or (handed_in.pop() if len(handed_in) == 1 else None)
        elif len(rows) > 1 or match in claimed:
            continue  # The name alone cannot say whose work this is.
        for row in rows:
            found[row] = found[row] or match
    return found


def gradebook_csv(
    grades: Sequence[Grade],
    members: Sequence[Member] | None = None,
    teams: Sequence[str | None] | None = None,
) -> bytes:
    """In the list's order. A team that has no student there gets a row of its own at the end.

    `teams` has each member's team. By default it is the member's `name`.
    """
    members, by_team = members or [], {grade.agent: grade for grade in grades}
    teams = teams or [member.name for member in members]
    titles = list(without_secrets(members)[0].cells) if members else []
    taken = {heading(title) for title in titles}
    ours = ["status", *(field.name for field in fields(Grade))]
    header = [*titles, *(f"adarena_{name}" if heading(name) in taken else name for name in ours)]

    rows = [
        ([m.cells.get(title) for title in titles], t) for m, t in zip(members, teams, strict=True)
    ]
    rows += [([""] * len(titles), team) for team in by_team if team not in teams]
    return to_csv([header, *([*own, *_cells(by_team.get(team or ""))] for own, team in rows)])


def _cells(grade: Grade | None) -> list[object]:
    if not grade:
        return ["no submission", *[None] * len(fields(Grade))]
    unranked = "not in this round" if grade.house_mean is None else "house only"
    status = "rejected" if grade.reason else "graded" if grade.games else unranked
    figures = asdict(grade).values()
    return [status, *(round(each, 2) if isinstance(each, float) else each for each in figures)]
