"""Scheduled rounds: equal games and balanced capacities, carried over any restart."""

import asyncio
import itertools
from collections.abc import Sequence
from typing import Final

from adarena_protocol.errors import UserError
from adarena_server.hosting.dispatcher import Dispatcher
from adarena_server.hosting.house import House
from adarena_server.hosting.round_book import RoundBook
from adarena_server.hosting.telemetry import warn
from adarena_server.progress import Progress
from adarena_server.referee.records import GameRecord
from adarena_server.results.store import Round
from adarena_server.running.schedule import schedule

MAX_GAMES: Final = 100_000  # In one round, whose schedule is held in memory.


class PlanRefused(UserError):
    """A round cannot be played as planned, with the entrants that there are when it is due."""


def field_size(entrants: int, games: int, seats: int) -> int:
    """The smallest field that holds the entrants and gives each agent exactly `games`."""
    return next(size for size in itertools.count(max(entrants, seats)) if size * games % seats == 0)


class Rounds:
    """Plays rounds with the entrants' connected agents."""

    def __init__(
        self, book: RoundBook, dispatcher: Dispatcher, house: House, progress: Progress
    ) -> None:
        self._book, self._dispatcher = book, dispatcher
        self._house, self._progress = house, progress

    def begin(self, name: str, entrants: Sequence[str], each: int, **settings: object) -> Round:
        """Fix the field. House bidders fill it up, and the schedule follows from the seed."""
        seats = self._book.rules.advertisers
        size = field_size(len(entrants), each, seats)
        games = size * each // seats
        if games > MAX_GAMES:
            raise PlanRefused(
                f"{each:,} games for each of {size} agents make {games:,} in {name}, and a round "
                f"has at most {MAX_GAMES:,}; ask for fewer"
            )
        house, first = self._house.take(size - len(entrants)), self._book.reserve(games)
        return self._book.begin(
            name, games, first=first, each=each, entrants=sorted(entrants), house=house, **settings
        )

    async def play(self, round: Round) -> None:
        """Play whichever of its games are not stored yet, and end it."""
        assert round.games is not None
        book, settings = self._book, round.settings
        forfeits = book.forfeits(round.name)
        self._house.recall(settings["house"])
        names = [*settings["entrants"], *settings["house"]]
        done = set(book.store.numbers(round.name))
        drawn = schedule(
            names, round.rules, round.games, round.seed, first=settings["first"], round=round.name
        )
        fixtures = await asyncio.to_thread(lambda: [f for f in drawn if f.number not in done])
        with self._progress(round.name, round.games, book.announce(round)) as advance:

            def on_stored(record: GameRecord) -> None:
                book.played[round.name] += 1
                forfeits.update(s.agent for s in record.seats if s.response_max is None)
                advance()

            await self._dispatcher.play(round.rules, fixtures, on_stored)
        if lost := {name: forfeits[name] for name in settings["entrants"] if forfeits[name]}:
            names = [f"{name} ({games} of {settings['each']})" for name, games in lost.items()]
            text = f"Games of {round.name} went ahead without {', '.join(names)}"
            warn("games_forfeited", text, round=round.name, entrants=lost)
        book.end(round)
