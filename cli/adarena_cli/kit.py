"""Commands: new, check, compare and analyze."""

import typer

app = typer.Typer()
