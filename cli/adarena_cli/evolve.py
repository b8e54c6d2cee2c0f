"""Commands: evolve."""

import typer

app = typer.Typer()
