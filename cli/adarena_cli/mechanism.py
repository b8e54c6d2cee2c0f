"""Commands: mechanism."""

import typer

app = typer.Typer()
