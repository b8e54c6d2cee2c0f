"""The agent's side of the protocol, whatever carries it. It does no I/O and starts no thread."""

import logging
import secrets
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

from adarena.loading import Bidder
from adarena.players import Players
from adarena_protocol.messages import (
    MAX_GAMES,
    AgentMessage,
    Answer,
    DailyReport,
    Done,
    Failure,
    GameEnd,
    GameStart,
    Goodbye,
    Hello,
    Notice,
    ServerMessage,
    Welcome,
)

log = logging.getLogger("adarena")


@dataclass(slots=True)
class OpenGame:
    next_day: int = 0
    answer: Answer | None = None  # The latest, in case the server asks again.


Job = DailyReport | GameEnd


class Accepted(NamedTuple):
    jobs: list[Job]  # For `Session.play`.
    repeats: list[Answer]  # What the server has asked for again.


class Session:
    """Plays any number of games for one bidder, and outlives any one connection.

    Each report reaches the agent once and in order, however often it arrives. Only `play` runs the
    agent's code, and it may be on another thread than the rest.

    Args:
        obey_params: Let the server change the agent's settings. Only for a server that started
            this process.
    """

    def __init__(self, bidder: Bidder, *, obey_params: bool = False) -> None:
        self.id = secrets.token_hex(8)
        self.welcome: Welcome | None = None
        self.goodbye: Goodbye | None = None
        self._bidder = bidder
        self._players = Players(bidder)
        self._obey_params = obey_params
        self._games: dict[int, OpenGame] = {}
        self._ended: deque[int] = deque(maxlen=1024)

    def hello(self) -> Hello:
        """Says what has arrived so far, so that the server can repeat the rest."""
        return Hello(
            session=self.id,
            max_games=MAX_GAMES if self._bidder.interleaves else 1,
            games=[(id, game.next_day) for id, game in self._games.items()],
        )

    def accept(self, messages: Iterable[ServerMessage]) -> Accepted:
        jobs, repeats = accepted = Accepted([], [])
        games = self._games
        for message in messages:
            match message:
                case DailyReport() if game := games.get(message.game):
                    if message.day == game.next_day:
                        game.next_day += 1
                        jobs.append(message)
                    elif game.answer and game.answer.day == message.day:
                        repeats.append(game.answer)
                case GameStart() if message.game not in games and message.game not in self._ended:
                    params = message.params if self._obey_params else None
                    self._players.start(message.game, message.info, params, message.number)
                    games[message.game] = OpenGame()
                case GameEnd() if games.pop(message.game, None):
                    self._ended.append(message.game)
                    jobs.append(message)
                case Welcome():
                    if message.text and message != self.welcome:
                        log.info("%s", message.text)
                    self.welcome = message
                case Notice():
                    log.warning("%s", message.text)
                case Goodbye() if message.session in (None, self.id):
                    self.goodbye = message
        return accepted

    def play(self, jobs: Iterable[Job]) -> Iterator[Sequence[AgentMessage]]:
        """Run the agent. Yields what to send after each call of its code."""
        games = self._games
        for kind, run in groupby(jobs, type):
            alike: list[Any] = list(run)
            if kind is GameEnd:
                yield from self._end(alike)
                continue
            # Once a game is over its late reports are skipped, since other games are waiting.
            for answers in self._players.answer(alike, games.__contains__):
                for answer in answers:
                    if game := games.get(answer.game):
                        game.answer = answer
                    if type(answer) is Failure:
                        log.warning("No bundle on day %d: %s", answer.day, answer.reason)
                yield answers

    def _end(self, ends: Iterable[GameEnd]) -> Iterator[list[Done]]:
        for end in ends:
            if fault := self._players.end(end.game, end.report):
                log.error("%s", fault)
            if end.report:
                log.info("%s", _outcome(end, end.report.balance))
                yield [Done(game=end.game, error=fault or "")]


def _outcome(end: GameEnd, score: float) -> str:
    if not (result := end.result):
        return f"Game over, with a score of {score:.2f}"
    link = f": {result.url}" if result.url else ""
    place = f"place {result.place} of {result.players}"
    return f"Game {result.number} is over, with a score of {score:.2f} and {place}{link}"
