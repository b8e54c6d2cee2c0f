"""Which round comes next, who is in it, and how the site is told of that."""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Literal

from adarena_server.game.rules import Rules
from adarena_server.hosting.accounts import read_register
from adarena_server.hosting.competition import FILE, PlannedRound, load_competition
from adarena_server.hosting.round_book import RoundBook
from adarena_server.results.standings import round_standings
from adarena_server.results.store import Round, Store
from adarena_server.web.live import Live, ScheduledRound


class Agenda:
    """The planned rounds, set against those that have begun.

    Attributes:
        obstacles: What the round whose time has come still waits for, by its name.
    """

    def __init__(
        self,
        plans: Callable[[], Sequence[PlannedRound]],
        entrants: Callable[[], Collection[str]],
        book: RoundBook,
    ) -> None:
        self.obstacles: dict[str, str] = {}
        self._plans, self._entrants, self._book = plans, entrants, book
        self._rankings: dict[str, list[str]] = {}

    @property
    def next(self) -> PlannedRound | None:
        return next((plan for plan in self._plans() if plan.name not in self._book.rounds), None)

    def before(self, plan: PlannedRound) -> str | None:
        """The round before it. One that takes the best of that round passes over supplements."""
        plans = [e for e in self._plans() if e == plan or not (plan.best and e.is_supplement)]
        names = [None, *(each.name for each in plans)]
        return names[names.index(plan.name) - 1]

    def settle(self) -> None:
        """Rank the round that the next one takes its field from. This reads all of its results."""
        before = self.before(plan) if (plan := self.next) and plan.best else None
        if before and before not in self._rankings and not self._book.rounds[before].open:
            self._rankings[before] = self.ranking(before)

    def ranking(self, round: str) -> list[str]:
        """Those who have played in it, best first."""
        return [row.agent for row in round_standings(self._book.store, round) if row.played]

    def field(self, plan: PlannedRound) -> list[str] | None:
        """Who is to play. None if it is open to all, or if that is not yet settled."""
        names = self._rankings.get(str(self.before(plan))) if plan.best else plan.entrants
        if names is None:
            return None
        allowed = {*self._entrants()} & {*(plan.entrants or names)}
        return [name for name in dict.fromkeys(names) if name in allowed][: plan.best]

    def schedule(self) -> tuple[ScheduledRound, ...]:
        """The planned rounds, after whichever others are under way."""
        names, played = {plan.name for plan in self._plans()}, self._book.played
        others = [
            ScheduledRound(round.name, "running", None, played[round.name], round.games)
            for round in self._book.unfinished()
            if round.name not in names
        ]
        return (*others, *map(self._describe, self._plans()))

    def _describe(self, plan: PlannedRound) -> ScheduledRound:
        rounds, before = self._book.rounds, self.before(plan)
        round, after = rounds.get(plan.name), before if plan.best else None
        state: Literal["waiting", "running", "finished"] = (
            "waiting" if not round else "running" if round.open else "finished"
        )
        waits_for = self.obstacles.get(plan.name, "")
        if not round and before and (before not in rounds or rounds[before].open):
            waits_for = f"{before} to end"
        field = round.settings["entrants"] if round else self.field(plan)
        return ScheduledRound(
            plan.name,
            state,
            plan.starts or plan.closes,
            self._book.played[plan.name],
            round.games if round else None,
            _note(plan, round, self._book.rules)
            + f" for the best {plan.best} of {after}" * bool(after),
            after=after,
            entrants=None if field is None else tuple(field),
            waits_for=waits_for,
            is_supplement=plan.is_supplement,
        )


def _note(plan: PlannedRound, round: Round | None, rules: Rules) -> str:
    if not plan.submitted:
        return f"{plan.games} games each"
    rivals = " against the house" * plan.against_house
    if plan.same_markets_as:
        return f"Uploads play the markets of {plan.same_markets_as}{rivals}"
    each = round.settings["each"] if round else plan.games_each(plan.markets(rules), rules)
    return f"Uploads play {each} games each{rivals}"


def read_status(folder: Path) -> Live | None:
    """A competition as its folder has it, whether or not a server runs. None if it holds none."""
    if not (folder / FILE).is_file():
        return None
    competition, register = load_competition(folder), read_register(folder)
    with Store(folder) as store:
        book, entrants = RoundBook(store, competition.load_rules(folder)), register.secrets
        agenda = Agenda(lambda: competition.rounds, lambda: entrants, book)
        agenda.settle()
        return Live(
            title=competition.title,
            entrants=tuple(sorted(entrants)),
            schedule=agenda.schedule(),
            revoked=register.revoked,
            serving=False,
        )
