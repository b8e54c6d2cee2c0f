"""Commands: view."""

import typer

app = typer.Typer()
