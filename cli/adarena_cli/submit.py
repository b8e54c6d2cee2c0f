"""Commands: submit. The light install has it too, so it imports the SDK alone."""

from typing import Annotated

import typer

from adarena_cli.options import Json
from adarena_cli.output import print_json, stderr, stdout

app = typer.Typer()

LOG_LINES = 20  # Of a rejected agent's log. Her page on the site has all of it.


@app.command()
def submit(
    agent: Annotated[str, typer.Argument(help="A folder, a zip, file.py[:Class] or pipe:COMMAND.")],
    url: Annotated[
        str, typer.Option(envvar="ADARENA_URL", help="Your own, from the host, in either form.")
    ],
    json: Json = False,
) -> None:
    """Upload an agent, for the host to run. Waits for its validation, and fails if it is rejected.

    The latest accepted version plays. A rejected one never replaces it.

    Example: `adarena submit my_agent --url mqtt://ada:secret@localhost:1883`
    """
    import logging

    from adarena.submit import submit as upload

    logging.basicConfig(level=logging.INFO, format="%(message)s")
    receipt = upload(agent, url)
    if json:
        findings = [finding._asdict() for finding in receipt.findings]
        facts = receipt.model_dump(exclude={"state", "findings"})
        print_json({"accepted": receipt.accepted, **facts, "findings": findings})
    else:
        if not receipt.accepted and receipt.log.strip():
            tail = "\n".join(receipt.log.splitlines()[-LOG_LINES:])
            stderr.print(f"The end of its log:\n{tail}\n", style="dim", soft_wrap=True)
        for level, text in receipt.findings:
            colour = "red" if level == "error" else "yellow"
            stdout.print(f"{level}: {text}", style=colour, soft_wrap=True)
        if receipt.accepted:
            stdout.print(f"Version {receipt.version} ({str(receipt.hash)[:8]}) is accepted.")
        else:
            stdout.print(f"Version {receipt.version} is rejected.")
        plays = f"Version {receipt.playing} plays from now on."
        stdout.print(plays if receipt.playing else "None is accepted yet.")
        for name, number in receipt.late_for.items():
            there = f"version {number} plays there" if number else "you have no part in it"
            text = f"This upload came after {name} closed, and {there}."
            stdout.print(text, style="yellow", soft_wrap=True)
    raise typer.Exit(0 if receipt.accepted else 1)
