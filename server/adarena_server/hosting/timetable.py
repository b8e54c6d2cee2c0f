"""What is played when."""

import asyncio
import time
from datetime import UTC, datetime

from adarena_server.hosting import greetings
from adarena_server.hosting.competition import FILE, INSTANT, PlannedRound
from adarena_server.hosting.edits import CompetitionFile
from adarena_server.hosting.ladder import Ladder
from adarena_server.hosting.presence import TICK, Presence
from adarena_server.hosting.round_book import RoundBook
from adarena_server.hosting.rounds import PlanRefused, Rounds
from adarena_server.hosting.status import Agenda
from adarena_server.hosting.telemetry import tell, warn
from adarena_server.hosting.uploads.rounds import UploadRounds
from adarena_server.results.store import Round, latest_round


class Timetable:
    """The competition file's rounds and ladder or, given an `instant` plan, that round alone."""

    def __init__(
        self,
        file: CompetitionFile,
        instant: PlannedRound | None,
        book: RoundBook,
        presence: Presence,
        rounds: Rounds,
        uploads: UploadRounds,
        ladder: Ladder,
    ) -> None:
        self._file, self._instant, self._book = file, instant, book
        self._uploads = uploads
        self._current: Round | None = None
        self._presence, self._rounds, self._ladder = presence, rounds, ladder
        self.agenda = Agenda(lambda: file.competition.rounds, lambda: presence.connections, book)
        self._due = 0.0  # When the next round's time came, as Unix time.
        self._instant_name: str | None = None
        presence.greeting = self.greeting

    @property
    def latest(self) -> str | None:
        """The round whose standings matter most just now."""
        return self._instant_name or latest_round(self._book.rounds.values())

    @property
    def _has_games(self) -> bool:
        return bool(self.agenda.next or self._file.competition.ladder.open)

    async def run(self) -> None:
        """Returns when no games are left, which with an open ladder is never."""
        self._presence.farewell = None
        await (self._play_instant(self._instant) if self._instant else self._play_file())
        await self._presence.dismiss(greetings.OVER)

    async def more_games(self) -> None:
        """After `run`, wait until the host plans another round or opens the ladder."""
        while self._instant or not self._has_games:
            await asyncio.sleep(TICK)

    async def _play_file(self) -> None:
        for round in self._book.unfinished():
            if round.games:
                await self._resume(round, round.settings["entrants"])
        while self._has_games:
            if plan := await self._await_turn():
                await self._play_planned(plan)
        self._ladder.review()

    async def _await_turn(self) -> PlannedRound | None:
        """Run the ladder until the next round can begin. None if the file is edited first."""
        seen, plan = self._file.competition, self.agenda.next
        self._due = 0.0
        if plan and plan.earliest:
            tell("round_planned", f"{plan.name} starts {greetings.when(plan)}", round=plan.name)
        await asyncio.to_thread(self.agenda.settle)

        def stop() -> bool:
            self._file.refresh()
            return self._file.competition is not seen or bool(plan and self._can_begin(plan))

        await self._ladder.run(until=stop)
        return plan if self._file.competition is seen else None

    def _can_begin(self, plan: PlannedRound) -> bool:
        now = datetime.now(UTC)
        if plan.earliest and now < plan.earliest:
            overdue = (plan.starts or plan.closes or plan.earliest) < now
            self._note_wait(plan.name, "the last extension" if overdue else "")
            return False
        if self._file.fault:
            return self._note_wait(plan.name, f"the host to correct {FILE}")
        if plan.submitted:
            self._due = self._due or time.time()
            return self._note_wait(
                plan.name, self._uploads.obstacle(self._entrants(plan), self._due)
            )
        return self._anyone_here(plan.name, self.agenda.field(plan))

    def _entrants(self, plan: PlannedRound) -> list[str]:
        field = self.agenda.field(plan)
        return [*self._presence.connections] if field is None else field

    def _anyone_here(self, round: str, field: list[str] | None) -> bool:
        """With nobody there the fault is likely the host's, and a round cannot be played twice."""
        online = {connection.name for connection in self._presence.online}
        if field is None:
            here = bool(online)
        else:
            left = self._presence.connections.keys() & field
            here = not left or bool(left & online)
        return self._note_wait(round, "" if here else "its first entrant")

    def _note_wait(self, round: str, obstacle: str) -> bool:
        """Whether nothing is in the round's way. The console hears of each obstacle once."""
        if obstacle and obstacle != self.agenda.obstacles.get(round):
            tell("round_awaits", f"{round} waits for {obstacle}", round=round)
        self.agenda.obstacles = {round: obstacle}
        return not obstacle

    async def _play_planned(self, plan: PlannedRound) -> None:
        entrants = self._entrants(plan)
        terms = {"plan": plan.terms(), "after": self.agenda.before(plan) if plan.best else None}
        try:
            round = self._begin(plan, entrants, **terms)
        except PlanRefused as error:
            self._file.refuse(error)
            return
        self._presence.renew_patience()
        self._ladder.end()
        if not plan.submitted and (absent := self._absent(entrants)):
            text = f"{plan.name} begins, and these are not connected: {', '.join(absent)}"
            tell("entrants_awaited", text, round=plan.name, entrants=absent)
        await self._play(round)

    def _begin(self, plan: PlannedRound, entrants: list[str], /, **settings: object) -> Round:
        if plan.submitted:
            return self._uploads.begin(plan, entrants, **settings)
        assert plan.games
        return self._rounds.begin(plan.name, entrants, plan.games, **settings)

    async def _play(self, round: Round) -> None:
        self._current = round
        await (self._uploads if "uploads" in round.settings else self._rounds).play(round)
        self._current = None

    def _absent(self, entrants: list[str]) -> list[str]:
        return sorted({*entrants} - {connection.name for connection in self._presence.online})

    async def _resume(self, round: Round, awaited: list[str]) -> None:
        self._current = round
        if "uploads" not in round.settings and self._book.played[round.name] != round.games:
            await self._ladder.run(until=lambda: self._anyone_here(round.name, awaited))
            self._presence.renew_patience()
        await self._play(round)

    async def _play_instant(self, plan: PlannedRound) -> None:
        """Play one round now, or finish the one that was interrupted."""
        block = len(self._book.rules.capacities)
        if plan.games and plan.games % block and not plan.submitted:
            warn("unbalanced", f"Capacities are equal only in a multiple of {block} games")
        planned = {each.name for each in self._file.competition.rounds}
        chosen = None
        for round in self._book.unfinished():
            if round.games and round.name not in planned:
                games = round.settings.get("asked", round.settings["each"])
                same_kind = ("uploads" in round.settings) == plan.submitted
                if games == plan.games and same_kind and not chosen:
                    chosen = round
                else:
                    self._book.end(round)
        if chosen:
            self._instant_name = chosen.name
            await self._resume(chosen, await asyncio.to_thread(self.agenda.ranking, chosen.name))
        else:
            await (self._gather_uploads() if plan.submitted else self._gather())
            plan = plan.model_copy(update={"name": self._book.new_name(INSTANT)})
            round = self._begin(plan, [*self._presence.connections], asked=plan.games)
            self._instant_name = round.name
            await self._play(round)

    async def _gather_uploads(self) -> None:
        """Those with no accepted upload get `wait` seconds, renewed by each that is accepted."""
        versions, wait = self._uploads.validator.versions, self._file.competition.wait

        def missing() -> set[str]:
            return self._presence.connections.keys() - versions.playing().keys()

        if awaited := missing():
            text = f"Waiting up to {wait:g} s for {len(awaited)} of the entrants to upload"
            tell("uploads_awaited", text, entrants=sorted(awaited))
        end = time.time() + wait
        while awaited and time.time() < end:
            await asyncio.sleep(TICK)
            if (still := missing()) != awaited:
                awaited, end = still, time.time() + wait
        await self._uploads.validated(time.time())

    async def _gather(self) -> None:
        entrants, wait = self._presence.connections, self._file.competition.wait
        if entrants:
            tell("entrants_awaited", f"Waiting up to {wait:g} s for the entrants to connect")
        await self._presence.gather()
        if not entrants:
            text = "Nobody is registered, so house bidders play alone. See: adarena entrant add"
            warn("entrants_absent", text, entrants=[])
        elif absent := self._absent([*entrants]):
            text = (
                f"The round goes ahead with {len(absent)} of {len(entrants)} entrants absent, "
                f"such as {absent[0]}. To give them longer, raise wait in {FILE}"
            )
            warn("entrants_absent", text, entrants=absent)

    def greeting(self, name: str) -> str:
        current, plan = self._current, self.agenda.next
        if self._instant and not self._instant_name:
            return greetings.EARLY
        parts = [greetings.missed(name, self._book)]
        if current:
            parts.append(greetings.during(current, name, self._book))
            if name in current.settings["entrants"]:
                return " ".join(filter(None, parts))
        outlook = [
            greetings.coming(plan, name, self.agenda.field(plan)) if plan else "",
            greetings.practice(self._file.competition.ladder, self._ladder.paused),
        ]
        if self._instant or not any(outlook):
            outlook = [greetings.NOTHING_PLANNED]
        return " ".join(filter(None, parts + outlook))
