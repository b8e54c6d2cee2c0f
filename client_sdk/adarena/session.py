"""The agent's side of the protocol, whatever carries it."""

import asyncio
import contextlib
import logging
import secrets
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Final, Self

from adarena.loading import Bidder
from adarena.player import Player
from adarena.report import Report
from adarena_protocol.errors import UserError
from adarena_protocol.messages import (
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

LAST_WORK: Final = 5.0
LINGER: Final = 0.02  # Seconds that a finished answer may wait for others to share its frame.


@dataclass(slots=True)
class _Game:
    player: Player
    next_day: int = 0
    over: bool = False
    answer: Answer | None = None  # The latest, in case the server asks again.


Job = tuple[_Game, DailyReport | GameEnd]


class Session:
    """Plays any number of games for one bidder, and outlives any one connection.

    Each report reaches the agent once and in order, however often it arrives. The agent runs on a
    thread of its own, one call at a time, so a slow `bid` never stalls the connection. Use it as a
    context manager, inside an event loop.

    Args:
        send: Called on the loop with each answer.
        obey_params: Let the server change the agent's settings. Only for a server that started
            this process.
    """

    def __init__(
        self, bidder: Bidder, send: Callable[[AgentMessage], None], *, obey_params: bool = False
    ) -> None:
        self.id = secrets.token_hex(8)
        self.welcome: Welcome | None = None
        self.goodbye: Goodbye | None = None
        self._bidder = bidder
        self._send = send
        self._obey_params = obey_params
        self._loop = asyncio.get_running_loop()
        self._games: dict[int, _Game] = {}
        self._ended: deque[int] = deque(maxlen=1024)
        self._jobs: SimpleQueue[list[Job] | None] = SimpleQueue()
        self._answers: deque[AgentMessage] = deque()
        self._busy = 0  # Lists of jobs that the thread has yet to finish.
        self._timer: asyncio.TimerHandle | None = None
        self._closed = False
        self._idle = asyncio.Event()
        self._idle.set()

    def __enter__(self) -> Self:
        threading.Thread(target=self._work, name="bids", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed = True
        self._jobs.put(None)
        if self._timer:
            self._timer.cancel()

    def hello(self) -> Hello:
        """Says what has arrived so far, so that the server can repeat the rest."""
        return Hello(session=self.id, games=[(id, g.next_day) for id, g in self._games.items()])

    async def conclude(self) -> None:
        """After a goodbye, let the agent see its last reports. Raises UserError for a refusal."""
        assert self.goodbye is not None
        if self.goodbye.error:
            raise UserError(self.goodbye.text)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(LAST_WORK):
                await self.idle()
        log.info("%s", self.goodbye.text)

    async def idle(self) -> None:
        """Wait until the agent has seen everything that has arrived."""
        await self._idle.wait()

    def receive(self, messages: Iterable[ServerMessage]) -> None:
        jobs = [job for message in messages if (job := self._accept(message))]
        if jobs:
            self._busy += 1
            self._idle.clear()
            self._jobs.put(jobs)
            self._timer = self._timer or self._loop.call_later(LINGER, self._linger)

    def _accept(self, message: ServerMessage) -> Job | None:
        match message:
            case DailyReport() if game := self._games.get(message.game):
                if message.day == game.next_day:
                    game.next_day += 1
                    return game, message
                if game.answer and game.answer.day == message.day:
                    self._send(game.answer)
            case GameStart() if message.game not in self._games and message.game not in self._ended:
                params = message.params if self._obey_params else None
                player = Player(self._bidder, message.info, params, game=message.game)
                self._games[message.game] = _Game(player)
            case GameEnd() if message.game in self._games:
                self._ended.append(message.game)
                game = self._games.pop(message.game)
                game.over = True
                return game, message
            case Welcome():
                if message.text and message != self.welcome:
                    log.info("%s", message.text)
                self.welcome = message
            case Notice():
                log.warning("%s", message.text)
            case Goodbye() if message.session in (None, self.id):
                self.goodbye = message
        return None

    def _flush(self) -> None:
        while self._answers:
            self._send(self._answers.popleft())

    def _linger(self) -> None:
        self._flush()
        self._timer = self._loop.call_later(LINGER, self._linger) if self._busy else None

    def _finished(self) -> None:
        self._flush()
        self._busy -= 1
        if not self._busy:
            self._idle.set()

    def _work(self) -> None:
        try:
            self._work_through_jobs()
        except BaseException as error:  # Or the agent would stay connected, and never answer.
            farewell = Goodbye(text=f"the agent stopped on {error!r}", error=True)
            self._loop.call_soon_threadsafe(self.receive, [farewell])
            raise

    def _work_through_jobs(self) -> None:
        while (jobs := self._jobs.get()) is not None:
            for game, message in jobs:
                start = time.monotonic()
                self._play(game, message)
                if self._closed:
                    return
                if time.monotonic() - start > LINGER:
                    # The next call may hold the GIL throughout, so let this answer leave first.
                    self._loop.call_soon_threadsafe(self._flush)
                    time.sleep(LINGER / 4)
            self._loop.call_soon_threadsafe(self._finished)

    def _play(self, game: _Game, message: DailyReport | GameEnd) -> None:
        if isinstance(message, DailyReport):
            if game.over:  # It has fallen behind, and other games are waiting.
                return
            answer = game.answer = game.player.answer(Report.from_message(message))
            self._answers.append(answer)
            if isinstance(answer, Failure):
                log.warning("No bundle on day %d: %s", answer.day, answer.reason)
        elif message.report:
            if fault := game.player.finish(Report.from_message(message.report)):
                log.error("%s", fault)
            log.info("Game over, with a score of %.2f", message.report.balance)
            self._answers.append(Done(game=message.game))
