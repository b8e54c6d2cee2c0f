"""A round's gradebook, with the students of the class lists that were registered."""

import functools
import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from adarena_server.grading.classlist import Member
from adarena_server.grading.gradebook import gradebook_csv
from adarena_server.grading.grades import Grade, read_grades
from adarena_server.grading.students import read_students
from adarena_server.hosting.accounts import current_register
from adarena_server.hosting.uploads.versions import round_logs
from adarena_server.results.standings import is_house, round_standings
from adarena_server.results.store import Round, Store


def ended_rounds(store: Store) -> list[str]:
    """Those that have a gradebook. A supplement's scores are in that of the round it adds to."""
    rounds = store.rounds().values()
    return [each.name for each in rounds if not (each.open or each.is_ladder or each.supplements)]


def round_grades(store: Store, round: Round) -> list[Grade]:
    """Entrants only, best first. Games against the house on the same markets are joined in."""
    if "uploads" not in round.settings:
        return [
            Grade(
                row.agent,
                row.rank,
                games=row.games,
                mean=row.mean,
                ci95=row.ci95,
                missed=row.missed,
            )
            for row in round_standings(store, round.name)
            if not is_house(row.agent)
        ]
    main = store.rounds()[round.supplements or round.name]
    alone = [
        each
        for each in store.rounds().values()
        if each.supplements == main.name and (not each.open or each.name == round.name)
    ]
    rejected = {name: why for name, why in main.settings["left_out"].items() if why}
    grades = read_grades(store, main.name, None, [each.name for each in alone], rejected)
    late = {
        name
        for each in (main, *alone)
        for name, entry in each.settings["uploads"].items()
        if entry["late"]
    }
    return [replace(grade, late=grade.agent in late) for grade in grades]


@functools.lru_cache(4)
def _settled_grades(folder: Path, name: str, _ended: tuple[int, ...]) -> list[Grade]:
    """They change only when another round ends, and the host's page asks again and again."""
    with Store(folder) as store:
        return round_grades(store, store.rounds()[name])


def read_gradebook(folder: Path, name: str) -> bytes:
    """As CSV: a row for each student, and one for each entrant who was on no class list."""
    with Store(folder) as store:
        rounds = store.rounds()
    ended = tuple(each.seed for each in rounds.values() if not (each.open or each.is_ladder))
    round, grades = rounds[name], _settled_grades(folder, name, ended)
    members, entrants = read_students(folder), current_register(folder).accounts
    if unlisted := sorted(entrants.keys() - {member.name for member in members}):
        members += [Member(entrant, "") for entrant in unlisted]
        members = [replace(m, cells={"entrant": m.name, **m.cells}) for m in members]
    blank = dict.fromkeys((title for member in members for title in member.cells), "")
    in_round = {grade.agent for grade in grades} | {*round.settings.get("left_out", ())}
    return gradebook_csv(
        [*grades, *(Grade(entrant) for entrant in entrants if entrant not in in_round)],
        [replace(member, cells=blank | dict(member.cells)) for member in members],
    )


def report_file(folder: Path, rounds: Mapping[str, Round], round: Round, entrant: str) -> Path:
    """A round and its supplements share one report."""
    return round_logs(folder, rounds[round.supplements or round.name]) / f"{entrant}.report"


def similar_file(folder: Path, round: Round) -> Path:
    return round_logs(folder, round) / "similar.json"


def read_similar(folder: Path, round: Round) -> list[dict[str, Any]]:
    """The `SimilarPair`s of a round of uploads that has ended."""
    path = similar_file(folder, round) if "uploads" in round.settings else None
    return json.loads(path.read_bytes()) if path and path.exists() else []
