"""Commands: connect."""

import typer

app = typer.Typer()
