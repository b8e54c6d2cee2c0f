"""Commands: view."""

import contextlib
from pathlib import Path
from typing import Annotated

import typer

from adarena_cli.options import Json
from adarena_cli.output import print_json, stdout

app = typer.Typer()


@app.command()
def view(
    folder: Annotated[
        Path,
        typer.Argument(metavar="DIR", help="A tournament's or a competition's folder, or a store."),
    ],
    html: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write one self-contained report instead of serving."),
    ] = None,
    host: Annotated[
        str, typer.Option(help="The address to listen on. 0.0.0.0 lets other machines in.")
    ] = "127.0.0.1",
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help="Default: 8000, or else any free one."),
    ] = None,
    json: Json = False,
) -> None:
    """Browse the standings, the games and the agents, also while games are being played.

    Example: `adarena view runs/first`, or `adarena view runs/first --html first.html`
    """
    if html:
        _report(folder, html, json)
    else:
        _serve(folder, host, port, json)


def _report(folder: Path, path: Path, json: bool) -> None:
    from adarena_server.web.report import write_report

    report = write_report(folder, path)
    if json:
        print_json({"report": path, "games": report.games, "game_pages": report.game_pages})
    else:
        pages = f"{report.game_pages:,} of {report.games:,} games"
        stdout.print(f"Wrote {path}, with pages for {pages}.", soft_wrap=True)


def _serve(folder: Path, host: str, port: int | None, json: bool) -> None:
    from adarena_server.web.app import create_app
    from adarena_server.web.listener import address, listen, local_names, run

    with listen(host, port) as listener, contextlib.suppress(KeyboardInterrupt):
        site = create_app(folder, hosts=local_names(listener))
        if json:
            print_json({"url": address(listener)})
        else:
            stdout.print(f"{folder} is at {address(listener)} (Ctrl-C stops)", soft_wrap=True)
        run(site, listener)
