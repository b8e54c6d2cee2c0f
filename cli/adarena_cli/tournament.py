"""Commands: tournament, export and replay."""

import typer

app = typer.Typer()
