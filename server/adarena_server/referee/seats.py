"""A seat is all that the referee knows of an agent. Here is the kind that runs in its process."""

import time
from collections.abc import Callable, Mapping
from typing import Any, Protocol

from adarena import GameInfo, Report
from adarena.loading import Bidder
from adarena.player import Player
from adarena_protocol.messages import Bundle, DailyReport
from adarena_server.referee.records import Miss

Reply = Callable[[Bundle | Miss], None]


class Seat(Protocol):
    """One agent's place in one game."""

    game: int  # The id that its reports carry.
    response_times: list[float]

    def start(self, info: GameInfo, params: Mapping[str, Any]) -> None: ...

    def ask(self, report: DailyReport, reply: Reply) -> None:
        """Call `reply` exactly once, now or later, with a valid bundle or the reason for none."""

    def end(self, report: Report | None) -> str | None:
        """The game is over, or with None, called off. Returns any fault that the end caused."""


class LocalSeat:
    """Calls the agent directly, with no deadline. With `catch=False` its exceptions propagate."""

    game = 0

    def __init__(self, bidder: Bidder, *, catch: bool = True, number: int = 0) -> None:
        self.response_times: list[float] = []
        self._bidder = bidder
        self._catch, self._number = catch, number

    def start(self, info: GameInfo, params: Mapping[str, Any]) -> None:
        self.player = Player(self._bidder, info, params, number=self._number, catch=self._catch)

    def answer(self, report: Report) -> Bundle | Miss:
        start = time.perf_counter()
        answer = self.player.answer(report)
        self.response_times.append(time.perf_counter() - start)
        return answer if isinstance(answer, Bundle) else Miss("error", answer.reason)

    def ask(self, report: DailyReport, reply: Reply) -> None:
        reply(self.answer(Report.from_message(report)))

    def end(self, report: Report | None) -> str | None:
        if report:
            return self.player.finish(report)
        self.player.close()
        return None
