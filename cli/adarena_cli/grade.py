"""Command: grade."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Final

import typer
from rich import box
from rich.table import Table

from adarena_cli.options import Cluster, Json, Seed, Workers, new_run_folder, refuse_nan
from adarena_cli.output import print_json, progress, stderr, stdout
from adarena_cli.sandbox_options import Environment, Memory, checked_sandbox
from adarena_protocol.errors import UserError

if TYPE_CHECKING:
    from adarena_server.grading.assignment import GradedClass, Team
    from adarena_server.grading.forecast import Forecast
    from adarena_server.grading.grades import Grade

app = typer.Typer()

LONG: Final = 600  # Seconds, beyond which shorter runs are offered.
PAIRS_SHOWN: Final = 10


@app.command()
def grade(
    folder: Annotated[
        Path,
        typer.Argument(
            help="A folder or a zip for each team, or a download from Canvas or Gradescope."
        ),
    ],
    games: Annotated[
        int | None,
        typer.Option(min=1, max=20_000, help="For each team. Default: 640, to settle the ranks."),
    ] = None,
    seed: Seed = None,
    rules: Annotated[
        str | None, typer.Option(help="tac2009 or a rule file. Default: tac2010.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="For all the results. Default: a new folder in runs/."),
    ] = None,
    class_list: Annotated[
        Path | None, typer.Option(metavar="CSV", help="Gives the gradebook its students.")
    ] = None,
    column: Annotated[
        str | None, typer.Option(help="The class list's column that names each student's team.")
    ] = None,
    late: Annotated[
        bool,
        typer.Option("--late", help="Add new or repaired teams to --out, against the house alone."),
    ] = False,
    check: Annotated[
        bool, typer.Option("--check", help="Only validate, and say how long grading would take.")
    ] = False,
    deadline: Annotated[
        float | None,
        typer.Option(
            min=0.01, max=3600, callback=refuse_nan, help="CPU seconds for each day. Default: 10."
        ),
    ] = None,
    environment: Environment = None,
    memory: Memory = None,
    cluster: Cluster = None,
    workers: Workers = None,
    json: Json = False,
) -> None:
    """Grade a class's agents in the sandbox, and write a gradebook and a report for each team.

    Every team plays every seat of every market, and then plays alone among fixed house bidders.
    To resume, run the same command with its `--out`.

    Example: `adarena grade submissions --class-list class.csv --out grades`
    """
    from adarena.platforms import require_linux
    from adarena_server.game.rules import load_rules
    from adarena_server.grading.assignment import GRADEBOOK, REPORTS, SNAPSHOTS, Assignment
    from adarena_server.grading.classlist import read_class_list
    from adarena_server.grading.forecast import forecast
    from adarena_server.grading.handins import collect
    from adarena_server.grading.rounds import play_round
    from adarena_server.grading.students import read_students, write_students
    from adarena_server.processes.reaper import scratch_folder
    from adarena_server.results.store import Store
    from adarena_server.running.parallel import Parallel

    require_linux("the sandbox")
    if not folder.exists():
        raise UserError(f"there is no {folder}")
    rule_set = load_rules(rules, run_code=True) if rules else None
    members = read_class_list(class_list, column, lenient=True) if class_list else None
    if out and out.resolve() == folder.resolve():
        raise UserError(f"{out} holds the teams; choose another --out")
    out = out or (scratch_folder() / "check" if check else new_run_folder())
    if not out.is_file():
        out.mkdir(0o700, parents=True, exist_ok=True)  # It will hold every team's code.
    with Store(out, write=True) as store:
        assignment = Assignment(
            store,
            rules=rule_set,
            games=games,
            seed=seed,
            deadline=deadline,
            environment=environment,
            memory=memory,
        )
        sandbox = checked_sandbox(list(assignment.environment), assignment.memory, folder, out)
        parallel = Parallel(workers, True, assignment.deadline, cluster, out / "logs", sandbox)
        assignment.admit(collect(folder, out / SNAPSHOTS), parallel, late, progress)
        _print_findings(assignment.teams)
        rounds, done = assignment.rounds, len(store.numbers())
        verdicts = {name: team.verdict for name, team in assignment.teams.items()}
        total = sum(round.games for round in rounds)
        expected = forecast(store, rounds, verdicts, parallel)
        if done < total:
            _print_forecast(expected, shorter=not done, shared=bool(cluster and not workers))
        rejected = [{"agent": name, "reason": why} for name, why in assignment.rejected.items()]
        counts = {"games": rounds[0].games, "house_games": total - rounds[0].games}
        summary = {**counts, "rejected": rejected}
        if check:
            if json:
                print_json({**summary, "seconds": expected.seconds})
            return
        assignment.begin()
        if members:
            write_students(out, members)
        try:
            with progress("Games", total, done) as advance:
                for round in rounds:
                    play_round(store, round, parallel, advance)
        except KeyboardInterrupt:
            stderr.print(f"Stopped. To resume, run it again with --out {out}", soft_wrap=True)
            raise
        outcome = assignment.write(read_students(out))

    scored = [each for each in outcome.grades if not each.reason]
    if json:
        similar = [asdict(pair) for pair in outcome.similar]
        table = [asdict(each) for each in scored]
        summary |= {"seed": assignment.seed, "out": str(out)}
        print_json({**summary, "standings": table, "similar": similar})
    else:
        each = assignment.markets * assignment.rules.advertisers
        _print_grades(scored, f"{each:,} games each, seed {assignment.seed}")
        stdout.print(f"Gradebook: {out / GRADEBOOK}", soft_wrap=True)
        stdout.print(f"A private report for each team: {out / REPORTS}", soft_wrap=True)
    _print_doubts(outcome, out)


def _print_findings(teams: Mapping[str, "Team"]) -> None:
    table = Table("Team", "Result", "Why", box=box.SIMPLE_HEAD)
    for column in table.columns:
        column.overflow = "fold"
    for name, team in teams.items():
        if team.verdict.reason:
            table.add_row(name, "rejected", team.verdict.reason)
    rejected = table.row_count
    for name, team in teams.items():
        if team.verdict.accepted and team.verdict.findings:
            table.add_row(name, "plays", " ".join(each.text for each in team.verdict.findings))
    if table.row_count:
        stderr.print(table)
    stderr.print(f"{len(teams) - rejected} of {len(teams)} teams are accepted.")


def _print_forecast(expected: "Forecast", *, shorter: bool, shared: bool) -> None:
    where = ", divided by the cluster's number of workers" * shared
    stderr.print(f"{expected.games:,} games will take about {_duration(expected.seconds)}{where}.")
    if shorter and expected.seconds > LONG:
        table = Table("--games", "Time", "Margins", box=box.SIMPLE_HEAD)
        for games, seconds, widening in expected.shorter:
            table.add_row(str(games), _duration(seconds), f"{widening:.1f} times as wide")
        if table.row_count:
            stderr.print("Shorter runs tell teams apart less well:", table)
        slowest = ", ".join(f"{name} ({each:.1f} s)" for name, each in expected.slowest)
        stderr.print(f"The slowest in a game: {slowest}. --deadline limits the time for a day.")


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(round(seconds, -1), 10):.0f} seconds"
    return f"{seconds / 60:.0f} minutes" if seconds < 6000 else f"{seconds / 3600:,.1f} hours"


def _print_grades(grades: Sequence["Grade"], title: str) -> None:
    table = Table(title=title, title_justify="left", box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in ("#", "Tier", "Team", "Mean", "Lead", "± 95%", "House", "Missed"):
        table.add_column(heading, justify="left" if heading == "Team" else "right", overflow="fold")

    def cell(figure: float | None, sign: str = "") -> str:
        return "" if figure is None else f"{figure:{sign}z,.0f}"

    for each in grades:
        places = cell(each.rank), cell(each.tier), each.agent + " (late)" * each.late
        scores = cell(each.mean), cell(each.lead, "+"), cell(each.lead_ci95), cell(each.house_mean)
        table.add_row(*places, *scores, cell(each.missed))
    stdout.print(table)


def _print_doubts(outcome: "GradedClass", out: Path) -> None:
    from adarena_server.grading.assignment import SIMILAR

    if pairs := outcome.similar:
        stderr.print(f"Nearly alike, and worth a look ({out / SIMILAR}):", soft_wrap=True)
        for pair in pairs[:PAIRS_SHOWN]:
            stderr.print(f"  {pair.agent} and {pair.other}: {pair.kind}, {pair.likeness:.0%}")
        if len(pairs) > PAIRS_SHOWN:
            stderr.print(f"  and {len(pairs) - PAIRS_SHOWN:,} more")
    if outcome.unmatched:
        stderr.print(
            f"No student on the class list was matched to: {', '.join(outcome.unmatched)}. "
            "Their rows are at the end of the gradebook. --column names the column of teams."
        )
