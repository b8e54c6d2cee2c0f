"""Edits to the competition file: the future may change at any time, and the past may not."""

import asyncio
import json
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Final

from adarena_protocol.errors import UserError, suggest
from adarena_server.hosting import accounts
from adarena_server.hosting.accounts import current_register
from adarena_server.hosting.competition import FILE, OWN_NAME, PlannedRound, load_competition
from adarena_server.hosting.round_book import RoundBook
from adarena_server.hosting.telemetry import tell, warn
from adarena_server.results.store import Round

# The other settings shape the broker, the site and the connections, which start only once.
TAKEN_AT_ONCE: Final = frozenset({"title", "rules", "starter", "ladder", "submissions", "rounds"})
SECONDS_BETWEEN_LOOKS: Final = 0.25


class CompetitionFile:
    """The competition as the host last wrote it without a mistake.

    Attributes:
        fault: Why the file as it now stands was refused. No round begins meanwhile, since the
            refused edit may have been meant to postpone it.
        unapplied: Changed settings that need a restart.
    """

    def __init__(self, folder: Path, book: RoundBook) -> None:
        self.fault: str | None = None
        self.unapplied: list[str] = []
        self._folder, self._book = folder, book
        self._text = self._read(FILE)
        self._registered: bytes | None = None  # The accounts, while they may cure a `fault`.
        self._at_start = load_competition(folder)
        self._load()

    async def follow(self) -> None:
        while True:
            await asyncio.sleep(SECONDS_BETWEEN_LOOKS)
            self.refresh()

    def refresh(self) -> None:
        text, registered = self._read(FILE), self._read(accounts.FILE) if self.fault else None
        if text == self._text and registered == self._registered:
            return
        edited, self._text, self._registered = text != self._text, text, registered
        try:
            self._load()
        except (UserError, OSError) as error:
            if edited or str(error) != self.fault:
                self.refuse(error)
            return
        self.fault = self._registered = None
        tell("edit_taken", f"{FILE} has changed, and is in effect")
        if self.restart_notice:
            warn("edit_needs_restart", self.restart_notice, settings=self.unapplied)

    def refuse(self, error: Exception) -> None:
        """Hold the rounds until the file or the accounts change."""
        self.fault, self._registered = str(error), self._read(accounts.FILE)
        warn("edit_refused", f"No round begins until this is put right: {error}")

    @property
    def restart_notice(self) -> str | None:
        return f"Only a restart changes {', '.join(self.unapplied)}" if self.unapplied else None

    def _read(self, name: str) -> bytes | None:
        try:
            return (self._folder / name).read_bytes()
        except OSError:  # Some editors remove the file for a moment as they save it.
            return None

    def _check_names(self, plan: PlannedRound) -> None:
        """A misspelt name would cost somebody a place or an extension, and nobody would see it."""
        known = current_register(self._folder).accounts
        for name in (*(plan.entrants or ()), *plan.extensions):
            if name not in known:
                advice = suggest(name, known, "add them with: adarena entrant add")
                raise UserError(f"{plan.name} names {name}, who is not registered; {advice}")
        source = plan.same_markets_as
        of_uploads = [
            name for name, each in self._book.rounds.items() if "uploads" in each.settings
        ]
        if source and OWN_NAME.fullmatch(source) and source not in of_uploads:
            raise UserError(f"{plan.name} cannot replay {source}: no such round of uploads")

    def _load(self) -> None:
        written = load_competition(self._folder)
        rules = written.load_rules(self._folder)
        try:
            renamed = check_past(written.rounds, list(self._book.rounds.values()))
            for plan in written.rounds:
                if plan.name not in self._book.rounds and plan.was not in self._book.rounds:
                    self._check_names(plan)
        except UserError as error:
            raise UserError(f"{self._folder / FILE}: {error}") from None
        for old, new in renamed.items():
            self._book.rename(old, new)
        self.rules = self._book.rules = rules
        self.competition = self._at_start.model_copy(
            update={key: getattr(written, key) for key in TAKEN_AT_ONCE}
        )
        self.unapplied = [key for key, value in written if value != getattr(self.competition, key)]


def check_past(plans: Sequence[PlannedRound], stored: Sequence[Round]) -> dict[str, str]:
    """Raise UserError unless the plans agree with the rounds that have begun.

    Returns the new name of each such round that a plan renames with `was`.
    """
    begun = {round.name: round for round in stored if not OWN_NAME.fullmatch(round.name)}
    renamed = {
        plan.was: plan.name for plan in plans if plan.was in begun and plan.name not in begun
    }
    for old in renamed:
        if begun[old].open:
            raise UserError(f"{old} is being played, and can be renamed once it has ended")
    begun = {renamed.get(name, name): round for name, round in begun.items()}
    names = [plan.name for plan in plans]

    # The first release recorded no plans, and let a host drop or reorder rounds that were over.
    recorded = [name for name, round in begun.items() if "plan" in round.settings]
    for place, (name, round) in enumerate(begun.items()):
        successors = [plan for plan in plans[place : place + 1] if plan.name not in begun]
        looks_renamed = any(plan.games == round.settings.get("each") for plan in successors)
        if name not in names and (name in recorded or looks_renamed):
            raise UserError(
                f"{name} has begun, so it must stay among the rounds. To rename it, give it the "
                f'new name and add: was = "{name}"'
            )
    past = [name for name in names if name in recorded or name not in begun][: len(recorded)]
    for expected, found in zip(recorded, past, strict=True):
        if expected != found:
            raise UserError(
                f"rounds are played in order, and {expected} has begun: list {found} after it"
            )
    for plan in plans:
        if plan.name in begun:
            _check_unchanged(plan, begun[plan.name])
    return renamed


def _check_unchanged(plan: PlannedRound, round: Round) -> None:
    if plan.starts and plan.starts > datetime.now(UTC):
        raise UserError(f"{plan.name} has begun, so it cannot be postponed; plan another round")
    played = round.settings.get("plan") or {"games": round.settings.get("each", plan.games)}
    for key, value in plan.terms().items():
        if value != played.get(key, value):
            had = f"with {key} = {json.dumps(played[key])}" if played[key] else f"without {key}"
            raise UserError(
                f"{plan.name} has begun {had}, which cannot change now; put that back, and plan "
                "another round"
            )
