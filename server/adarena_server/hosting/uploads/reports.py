"""What is written once a round of uploads is played: the teams' reports, and who is alike."""

import contextlib
import tempfile
from collections.abc import Mapping
from pathlib import Path

from pydantic_core import to_json

from adarena.archives import extract
from adarena.snapshot import Snapshot
from adarena_protocol.errors import UserError
from adarena_server.files import write_atomically
from adarena_server.grading.reports import team_reports
from adarena_server.grading.similarity import similar_code
from adarena_server.hosting.gradebooks import report_file, round_grades, similar_file
from adarena_server.results.store import Round, Store


def write_reports(
    folder: Path, round: Round, teams: Mapping[str, Snapshot], starter: Path | None
) -> None:
    """A supplement changes others' house ranks too, so every team's report is written again."""
    with Store(folder) as store:
        rounds = store.rounds()
        reports = team_reports(store, round.supplements or round.name, round_grades(store, round))
    for team, text in reports.items():
        write_atomically(report_file(folder, rounds, round, team), text)
    with tempfile.TemporaryDirectory() as handed_out:
        if starter:
            with contextlib.suppress(UserError, OSError):  # Then its code counts as the teams'.
                extract(folder / starter, Path(handed_out, "starter"))
        files = [path for path in Path(handed_out).rglob("*") if path.is_file()]
        pairs = sorted(similar_code(teams, files), key=lambda pair: -pair.likeness)
    write_atomically(similar_file(folder, round), to_json(pairs))
