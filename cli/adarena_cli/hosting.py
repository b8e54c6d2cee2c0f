"""Commands: init, entrant and serve."""

import typer

app = typer.Typer()
