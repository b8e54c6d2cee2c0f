"""What is played when, and what entrants and spectators are told about it."""

import asyncio
from datetime import UTC, datetime
from typing import Literal

from adarena_server.hosting.competition import INSTANT, Competition, PlannedRound
from adarena_server.hosting.ladder import Practice
from adarena_server.hosting.lobby import Lobby
from adarena_server.hosting.rounds import Book, Rounds
from adarena_server.hosting.telemetry import tell, warn
from adarena_server.standings import standings
from adarena_server.web.live import ScheduledRound


class Programme:
    """The competition file's rounds and ladder or, given `games`, one round of that many each."""

    def __init__(
        self,
        competition: Competition,
        games: int | None,
        book: Book,
        lobby: Lobby,
        rounds: Rounds,
        practice: Practice,
    ) -> None:
        self._competition, self._instant, self._book = competition, games, book
        self._lobby, self._rounds, self._practice = lobby, rounds, practice
        lobby.greeting = self.greeting

    @property
    def latest(self) -> str | None:
        """The round whose standings matter most just now."""
        return self._rounds.latest or next(reversed(self._book.rounds), None)

    async def run(self) -> None:
        """Returns when no games are left, which with an open ladder is never."""
        await (self._play_instant(self._instant) if self._instant else self._play_file())
        await self._lobby.dismiss("The competition is over: there are no more games.")

    async def _play_file(self) -> None:
        planned = self._competition.rounds
        for round in self._book.unfinished():
            if round.games:
                if self._book.played[round.name] < round.games and round.settings["entrants"]:
                    await self._await_first(round.name, round.settings["entrants"])
                await self._rounds.play(round)
        for before, plan in zip((None, *planned), planned, strict=False):
            if plan.name not in self._book.rounds:
                await self._play_planned(plan, before)
        if self._competition.ladder.open:
            await self._practice.run(until=lambda: False)

    async def _play_planned(self, plan: PlannedRound, before: PlannedRound | None) -> None:
        if plan.starts:
            starts = plan.starts
            await self._practice.run(until=lambda: datetime.now(UTC) >= starts)
        field = await self._qualified(plan, before)
        await self._await_first(plan.name, field)
        self._practice.end()
        entrants = [name for name in self._lobby.guests if field is None or name in field]
        await self._rounds.play(self._rounds.begin(plan.name, entrants, plan.games))

    async def _qualified(self, plan: PlannedRound, before: PlannedRound | None) -> list[str] | None:
        """None if the round is open to all."""
        if not (before and plan.best):
            return None
        results = self._book.store.results(before.name)
        table = await asyncio.to_thread(standings, results)
        eligible = self._book.took_part(before.name) & self._lobby.guests.keys()
        return [row.agent for row in table if row.agent in eligible][: plan.best]

    async def _await_first(self, round: str, field: list[str] | None) -> None:
        """With nobody there the fault is likely the host's, and a round cannot be played twice."""

        def anyone() -> bool:
            return any(not field or guest.name in field for guest in self._lobby.online)

        if not anyone():
            tell("round_awaits", f"{round} waits for its first entrant", round=round)
            await self._practice.run(until=anyone)
        self._lobby.renew_patience()

    async def _play_instant(self, games: int) -> None:
        """Play one round now, or finish the one that was interrupted."""
        block = len(self._book.rules.capacities)
        if games % block:
            warn("unbalanced", f"Capacities are equal only in a multiple of {block} games")
        planned = {plan.name for plan in self._competition.rounds}
        chosen = None
        for round in self._book.unfinished():
            if round.games and round.name not in planned:
                if round.settings["each"] == games and not chosen:
                    chosen = round
                else:
                    self._book.end(round)
        if not chosen:
            await self._lobby.gather()
            chosen = self._rounds.begin(self._book.new_name(INSTANT), [*self._lobby.guests], games)
        elif self._book.played[chosen.name] != chosen.games and (
            field := [*self._book.took_part(chosen.name) & self._lobby.guests.keys()]
        ):
            await self._await_first(chosen.name, field)
        await self._rounds.play(chosen)

    def greeting(self, name: str) -> str:
        """The answer to an arrival, early, on time or late."""
        if current := self._rounds.current:
            if name not in current.settings["entrants"]:
                return f"{current.name} is under way, and {name} is not in it. {self._outlook()}"
            text = f"{current.name} is under way, with {current.settings['each']} games for {name}."
            if lost := self._rounds.forfeited[name]:
                text += f" You are late: {lost} of them went ahead without you, and count."
            return text
        if self._instant:
            return "You are early. The round starts when the other entrants have had time to come."
        return self._outlook()

    def _outlook(self) -> str:
        coming = [plan for plan in self._competition.rounds if plan.name not in self._book.rounds]
        parts = []
        if coming and not self._instant:
            when = f"at {coming[0].starts:%Y-%m-%d %H:%M %Z}" if coming[0].starts else "next"
            parts.append(f"{coming[0].name} starts {when}; stay connected for it.")
        if self._competition.ladder.open and not self._instant:
            every = self._competition.ladder.every
            parts.append(f"Between rounds, the ladder has games for you every {every:g} s.")
        return " ".join(parts) or "No more rounds are planned."

    def timetable(self) -> tuple[ScheduledRound, ...]:
        """The planned rounds, after whichever others are under way."""
        planned, book = self._competition.rounds, self._book
        names = {plan.name for plan in planned}
        rows = [
            ScheduledRound(round.name, "running", None, book.played[round.name], round.games)
            for round in book.unfinished()
            if round.name not in names
        ]
        for before, plan in zip((None, *planned), planned, strict=False):
            round = book.rounds.get(plan.name)
            state: Literal["waiting", "running", "finished"] = (
                "waiting" if not round else "running" if round.open else "finished"
            )
            note = f"{plan.games} games each"
            if before and plan.best:
                note += f" for the best {plan.best} of {before.name}"
            games = round.games if round else None
            rows.append(
                ScheduledRound(plan.name, state, plan.starts, book.played[plan.name], games, note)
            )
        return tuple(rows)
