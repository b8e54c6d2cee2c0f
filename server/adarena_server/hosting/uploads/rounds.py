"""Rounds that are played by uploads, with the code that `adarena grade` uses."""

import asyncio
import math
import time
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from adarena_server.game.seeds import new_seed
from adarena_server.grading.rounds import GradedRound, play_round
from adarena_server.hosting.competition import PlannedRound
from adarena_server.hosting.edits import CompetitionFile
from adarena_server.hosting.house import House
from adarena_server.hosting.round_book import RoundBook
from adarena_server.hosting.rounds import MAX_GAMES, PlanRefused
from adarena_server.hosting.telemetry import warn
from adarena_server.hosting.uploads.reports import write_reports
from adarena_server.hosting.uploads.validator import SECONDS_BETWEEN_LOOKS, Validator, in_thread
from adarena_server.hosting.uploads.versions import Version, Versions, round_logs
from adarena_server.progress import Progress
from adarena_server.results.store import Round

Entries = dict[str, dict[str, Any]]  # By entrant: the version, its hash, and whether it is late.


def choose_entries(
    versions: Versions, plan: PlannedRound, entrants: Collection[str], original: Round | None
) -> Entries:
    """The version with which each entrant plays. One who has no accepted version is left out.

    It is the one that played for her at her closing time. A later one is flagged as late, and
    plays if the plan accepts that, or if she had none in time. A round on the markets of an
    `original` repeats its versions too, except for those who have a new closing time, and
    for newcomers whom the plan names.
    """
    moments = {
        name: closes.timestamp() if (closes := plan.closes_for(name)) else math.inf
        for name in entrants
    }
    as_of = {moment: versions.playing(moment) for moment in {*moments.values(), math.inf}}
    before: Entries = original.settings["uploads"] if original else {}
    entries: Entries = {}
    for name, moment in moments.items():
        on_time, latest = as_of[moment].get(name), as_of[math.inf].get(name)
        if original and moment == math.inf and (name in before or not plan.entrants):
            entries |= {name: before[name]} if name in before else {}
        elif version := latest if plan.accept_late else on_time or latest:
            # The original's markets are public by now, so any newer code counts as late.
            late = version != on_time or bool(
                original and version.uploaded > original.settings["began"]
            )
            entries[name] = {"version": version.number, "hash": version.hash, "late": late}
    return entries


def why_left_out(newest: Version | None) -> str | None:
    """None if the entrant has uploaded nothing."""
    if newest and newest.state == "rejected":
        return f"Version {newest.number} was rejected. {newest.reason}"
    return None


class UploadRounds:
    """All that decides such a round is stored as it begins, so it resumes with the same results."""

    def __init__(
        self,
        folder: Path,
        file: CompetitionFile,
        book: RoundBook,
        house: House,
        validator: Validator,
        progress: Progress,
    ) -> None:
        self.validator, self._file = validator, file
        self._folder, self._book, self._house, self._progress = folder, book, house, progress
        self._versions = validator.versions

    def obstacle(self, entrants: Collection[str], due: float) -> str:
        """What a round that was `due` at this Unix time still waits for, if anything."""
        if not self.validator.sandbox:
            return "the host to repair the sandbox" if self.validator.fault else "the sandbox"
        if any(v.entrant in entrants and v.uploaded <= due for v in self._versions.pending()):
            return "the last uploads to be validated"
        return "" if self._versions.playing().keys() & entrants else "its first accepted upload"

    async def validated(self, due: float = 0.0) -> None:
        """Wait for the sandbox, and for a verdict on all that was uploaded by this Unix time."""
        while not self.validator.sandbox or any(
            v.uploaded <= due for v in self._versions.pending()
        ):
            await asyncio.sleep(SECONDS_BETWEEN_LOOKS)

    def begin(self, plan: PlannedRound, entrants: Collection[str], /, **settings: object) -> Round:
        book = self._book
        original = book.rounds[plan.same_markets_as] if plan.same_markets_as else None
        entries = choose_entries(self._versions, plan, entrants, original)
        newest = self._versions.newest()
        rules = original.rules if original else book.rules
        markets = original.settings["markets"] if original else plan.markets(rules)
        terms: dict[str, Any] = {
            **settings,
            "began": time.time(),
            "entrants": sorted(entries),
            "uploads": entries,
            "left_out": {n: why_left_out(newest.get(n)) for n in entrants if n not in entries},
            "markets": markets,
            "each": plan.games_each(markets, rules),
            "against_house": plan.against_house,
            "same_markets_as": plan.same_markets_as,
            "house_agents": original.settings["house_agents"] if original else self._house.agents,
            "first": 1,
        }
        round = Round(
            plan.name, rules, original.seed if original else new_seed(), None, settings=terms
        )
        if (games := self._graded(round).games) > MAX_GAMES:
            raise PlanRefused(
                f"{plan.name} would have {games:,} games, and a round has at most {MAX_GAMES:,}; "
                "ask for fewer"
            )
        if not entries:
            raise PlanRefused(
                f"no entrant of {plan.name} has an accepted upload; see adarena submit"
            )
        if left_out := sorted(terms["left_out"]):
            text = f"{plan.name} goes ahead without these, who have no accepted upload: "
            warn("uploads_missing", text + ", ".join(left_out), round=plan.name, entrants=left_out)
        return book.add(
            replace(round, games=games, settings=terms | {"first": book.reserve(games)})
        )

    def _graded(self, round: Round) -> GradedRound:
        settings = round.settings
        entries: Mapping[str, Any] = settings["uploads"]
        return GradedRound(
            round.name,
            {name: self._versions.snapshot(name, entry["hash"]) for name, entry in entries.items()},
            round.rules,
            round.seed,
            settings["markets"],
            settings["first"],
            [self._house.locate(agent) for agent in settings["house_agents"]],
            settings["against_house"],
        )

    async def play(self, round: Round) -> None:
        """Play whichever of its games are not stored yet, write the teams' reports, and end it."""
        assert round.games is not None
        book, loop = self._book, asyncio.get_running_loop()
        await self.validated()
        parallel = self.validator.parallel(round_logs(self._folder, round))
        round_logs(self._folder, round).mkdir(parents=True, exist_ok=True)
        with self._progress(round.name, round.games, book.announce(round)) as advance:

            def on_stored() -> None:
                book.played[round.name] += 1
                advance()

            def count() -> None:
                loop.call_soon_threadsafe(on_stored)

            graded = self._graded(round)
            await in_thread(lambda stop: play_round(book.store, graded, parallel, count, stop))
        starter = self._file.competition.starter
        await asyncio.to_thread(write_reports, self._folder, round, graded.teams, starter)
        book.end(round)
