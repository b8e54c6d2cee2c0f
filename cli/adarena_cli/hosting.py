"""Commands: init, entrant, serve and gradebook."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from adarena_cli.options import Json, Rules
from adarena_cli.output import print_json, progress, stderr, stdout
from adarena_protocol.errors import UserError

if TYPE_CHECKING:
    from adarena_server.results.store import Store

app = typer.Typer()
entrant = typer.Typer(
    help="Add, list and revoke entrants, also while the server runs.\n\n"
    "Example: `adarena entrant add course ada`",
    no_args_is_help=True,
)
app.add_typer(entrant, name="entrant")

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The competition's folder.")]


@app.command()
def init(
    folder: Folder,
    address: Annotated[
        str,
        typer.Option(
            metavar="HOST",
            help="This machine, as entrants know it. Any but loopback opens it to all, with TLS.",
        ),
    ] = "127.0.0.1",
    broker_port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="For agents. Default: a free one.")
    ] = None,
    title: Annotated[str | None, typer.Option(help="Default: the folder's name.")] = None,
    rules: Rules = "tac2010",
    deadline: Annotated[float, typer.Option(help="Seconds that an agent has for each day.")] = 2.0,
    json: Json = False,
) -> None:
    """Start a competition for other people's agents, by writing its commented competition.toml.

    Example: `adarena init course --address arena.example.edu`
    """
    from adarena_server.hosting.competition import create_competition

    path = create_competition(
        folder, title=title, rules=rules, deadline=deadline, address=address, port=broker_port
    )
    if json:
        print_json({"file": path})
    else:
        steps = f"  adarena entrant add {folder} NAME\n  adarena serve {folder}"
        stdout.print(f"Wrote {path}. Read it over, and then:\n{steps}", soft_wrap=True)


@entrant.command()
def add(
    folder: Folder,
    name: Annotated[
        str | None, typer.Argument(help="The entrant's public name, or a class list's .csv file.")
    ] = None,
    csv: Annotated[Path | None, typer.Option(metavar="FILE", help="A class list.")] = None,
    column: Annotated[
        str | None,
        typer.Option(help="The list's column of names. Default: team, username or name."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write a list's URLs to this CSV, for a mail merge."),
    ] = None,
    renew: Annotated[
        bool, typer.Option("--renew", help="Give a registered name a new URL, voiding its old one.")
    ] = False,
    json: Json = False,
) -> None:
    """Register an entrant or a class list, and print the one URL that each needs.

    A URL holds a password that is stored only as a hash, so it cannot be shown again. Names on a
    list that are registered already are left as they are.

    Example: `adarena entrant add course ada`, or `adarena entrant add course class.csv --out
    urls.csv`
    """
    from collections.abc import Mapping
    from dataclasses import replace

    from adarena_protocol.topics import fold
    from adarena_server.grading.classlist import WORKBOOKS, Member, read_class_list
    from adarena_server.grading.students import add_students
    from adarena_server.hosting.accounts import add_entrants, read_register
    from adarena_server.hosting.url_sheet import write_urls

    suffix = Path(csv or name or "").suffix.lower()
    if name and not csv and suffix in (".csv", ".tsv", ".txt", *WORKBOOKS):
        csv, name = Path(name), None
    if (name is None) == (csv is None):
        raise UserError("give either one NAME or one class list")
    members = read_class_list(csv, column) if csv else [Member(name or "", "")]
    names = list(dict.fromkeys(member.name for member in members))

    def deliver(urls: Mapping[str, str]) -> None:
        if out and urls:
            write_urls(out, members, urls)

    before = read_register(folder).accounts
    urls = add_entrants(
        folder, names, known="renew" if renew else "skip" if csv else "refuse", deliver=deliver
    )
    registered = {fold(each): each for each in (*before, *urls)}
    try:
        listed = [replace(each, name=registered[fold(each.name)]) for each in members if csv]
        newcomers = add_students(folder, listed) if listed else []
        _await_server(folder)
    finally:  # Even on Ctrl-C, since there is no other copy.
        if json:
            added = [{"name": name, "url": url} for name, url in urls.items()]
            print_json({"entrants": added} if csv else added[0])
        elif not out:
            for name, url in urls.items():
                print(f"{name}\t{url}" if csv else url)
    if csv or out or renew:
        renewed = len(urls.keys() & before.keys())
        where = f"; their URLs are in {out}" if out and urls else ""
        kept = f" {len(names) - len(urls)} were registered already." * (len(urls) < len(names))
        stderr.print(
            f"{len(urls) - renewed} added, {renewed} renewed{where}.{kept}", soft_wrap=True
        )
    if joined := sorted({each.name for each in newcomers if each.in_team} - urls.keys()):
        text = "New students join these teams, and need their team's URL from a teammate"
        stderr.print(f"{text}: {', '.join(joined)}", soft_wrap=True)


@entrant.command("list")
def list_entrants(folder: Folder, json: Json = False) -> None:
    """Show who is registered.

    Example: `adarena entrant list course`
    """
    from rich.table import Table

    from adarena_server.hosting.accounts import read_register
    from adarena_server.hosting.competition import load_competition

    load_competition(folder)
    accounts = sorted(read_register(folder).accounts.items())
    if json:
        rows = [{"name": n, "issued": a.issued, "revoked": not a.secret} for n, a in accounts]
        print_json({"entrants": rows})
        return
    table = Table("Entrant", "URL issued", "State", box=None, pad_edge=False)
    for name, account in accounts:
        issued = f"{account.issued.astimezone():%Y-%m-%d %H:%M}"
        table.add_row(name, issued, "active" if account.secret else "revoked")
    stdout.print(table if accounts else "There are no entrants yet.")


@entrant.command()
def revoke(
    folder: Folder, name: Annotated[str, typer.Argument(help="The entrant.")], json: Json = False
) -> None:
    """Void an entrant's URL and disconnect it. Its results stay, and `add --renew` lets it back.

    Example: `adarena entrant revoke course ada`
    """
    from adarena_server.hosting.accounts import revoke_entrant

    name = revoke_entrant(folder, name)
    _await_server(folder)
    if json:
        print_json({"name": name, "revoked": True})
    else:
        stdout.print(f"Revoked {name}.")


def _await_server(folder: Path) -> None:
    from adarena_server.hosting.accounts import await_server
    from adarena_server.hosting.telemetry import LOG

    if not await_server(folder):
        text = f"The change is saved, but the running server has yet to take it; see {folder / LOG}"
        stderr.print(text, style="yellow", soft_wrap=True)


@app.command()
def serve(
    folder: Folder,
    games: Annotated[
        int | None,
        typer.Option(
            min=1,
            max=100_000,
            help="Wait briefly for the entrants, play this many games each, and end.",
        ),
    ] = None,
    submitted: Annotated[
        bool,
        typer.Option("--submitted", help="Play one round with the entrants' uploads, and end."),
    ] = False,
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help="The web site's. Agents use the one in their URLs."),
    ] = None,
    stay: Annotated[
        bool, typer.Option("--stay", help="After one round, keep the site up.")
    ] = False,
    json: Json = False,
) -> None:
    """Run a competition: its Mosquitto, its ladder and rounds, and its web site.

    Stop it at any time. The same command goes on from the last finished game.

    Example: `adarena serve course`, or `adarena serve course --games 40 --submitted`
    """
    import asyncio
    import logging
    import os

    from adarena_server.hosting.server import serving

    os.umask(0o077)  # The store holds the seeds and bids of open rounds.
    console = logging.StreamHandler(stderr.file)
    console.setLevel(logging.INFO)
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%b %d %X", handlers=[console])
    logging.getLogger("adarena").setLevel(logging.CRITICAL)  # Or each entrant tells of an outage.

    one_round = games or submitted

    async def run() -> None:
        async with serving(
            folder, games=games, submitted=submitted, site_port=port, progress=progress
        ) as server:
            while True:
                try:
                    await server.timetable.run()
                except asyncio.CancelledError:
                    if not one_round:  # A ladder has no other end.
                        _print_round(server.store, server.timetable.latest, json)
                    raise
                _print_round(server.store, server.timetable.latest, json)
                if one_round and not stay:
                    return
                stderr.print(f"The site stays at {server.site} until Ctrl-C.", soft_wrap=True)
                await server.timetable.more_games()

    try:
        asyncio.run(run())
    except KeyboardInterrupt:
        stderr.print("Stopped. The same command goes on from here.")
        raise


@app.command()
def gradebook(
    folder: Folder,
    round: Annotated[str | None, typer.Option(help="Default: the last that has ended.")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Default: DIR/gradebook-ROUND.csv.")
    ] = None,
    json: Json = False,
) -> None:
    """Write a hosted round's grades as CSV, with a row for each student of the class list.

    Example: `adarena gradebook course --round final`
    """
    from adarena_server.files import write_atomically
    from adarena_server.hosting.gradebooks import ended_rounds, read_gradebook, read_similar
    from adarena_server.results.store import Store

    with Store(folder) as store:
        ended, rounds = ended_rounds(store), store.rounds()
    if not ended:
        raise UserError(f"no round has ended in {folder} yet")
    if round and round not in ended:
        raise UserError(f"{round} has no gradebook; these rounds have: {', '.join(ended)}")
    round = round or ended[-1]
    out = out or folder / f"gradebook-{round}.csv"
    write_atomically(out, read_gradebook(folder, round), 0o600)
    similar = read_similar(folder, rounds[round])
    if json:
        print_json({"round": round, "file": out, "similar": similar})
        return
    stdout.print(f"Wrote {out}.", soft_wrap=True)
    for pair in similar:
        stdout.print("The code of {agent} and {other} is {likeness:.0%} alike.".format_map(pair))


def _print_round(store: "Store", name: str | None, json: bool) -> None:
    from adarena_cli.standings import print_standings, standings_json
    from adarena_server.results.standings import round_standings

    table, games = (round_standings(store, name), len(store.numbers(name))) if name else ([], 0)
    if json:
        print_json({"round": name, "games": games, "standings": standings_json(table)})
    elif name and table:
        print_standings(table, f"{name}: {games} games" + " so far" * store.rounds()[name].open)
