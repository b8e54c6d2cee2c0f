"""Commands: simulate."""

import typer

app = typer.Typer()
