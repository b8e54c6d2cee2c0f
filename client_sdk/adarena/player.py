"""One agent in one game: whatever its code does, out comes a bundle or the reason for none."""

import asyncio
import contextlib
import threading
import traceback
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager
from inspect import isawaitable
from types import TracebackType
from typing import Any, TypeVar

from adarena import printing
from adarena.agent import Agent
from adarena.bidder import Bidder, PrivateClass, Scope
from adarena.bids import Bids
from adarena.report import Report
from adarena_protocol.messages import MAX_TEXT, Answer, Bundle, Failure, GameInfo, as_bundle
from adarena_protocol.tracebacks import shortened

T = TypeVar("T")


class RefusedBids(ValueError):
    """What `bid` returned is not a valid bundle."""


class Player:
    """Runs an agent's code, the same way in the referee's process and behind a connection.

    It borrows a private copy of the agent from its first day until `finish` or its own end.

    Args:
        game: The id that its answers carry.
        number: The game's number on the lines that it prints. Default: `game`.
        catch: If False, the agent's exceptions and `RefusedBids` reach the caller.
    """

    def __init__(
        self,
        bidder: Bidder,
        info: GameInfo,
        params: Mapping[str, Any] | None = None,
        *,
        game: int = 0,
        number: int | None = None,
        catch: bool = True,
    ) -> None:
        self._bidder, self._info, self._params = bidder, info, {**bidder.params, **(params or {})}
        self._cls, self._name = bidder.cls, bidder.cls.__name__
        self._game, self._number = game, game if number is None else number
        self._borrowed: AbstractContextManager[PrivateClass] | None = None
        self._scopes: list[Scope] = []
        self._caught = (Exception, SystemExit, asyncio.CancelledError) if catch else ()
        self.agent: Agent | None = None

    def answer(self, report: Report) -> Answer:
        day = report.day
        try:
            fields = self.ask(report)
            fields["game"], fields["day"] = self._game, day
            return self.check(fields)
        except self._caught as error:
            return Failure(game=self._game, day=day, reason=_describe(error))

    def ask(self, report: Report) -> dict[str, Any]:
        """The first half of `answer`: the fields of a bundle, unchecked. Catches nothing."""
        if self._borrowed is None:
            borrowed = self._bidder.borrow(self._info.seed)
            self._cls, self._scopes = borrowed.__enter__()
            self._borrowed = borrowed
        printing.now = self._number, report.day
        bids = _within(self._scopes, self._bid, report) if self._scopes else self._bid(report)
        try:
            return bids.fields()
        except (TypeError, ValueError) as error:  # Its traceback has none of the author's lines.
            raise RefusedBids(f"{self._name} gave unreadable Bids: {error}") from None

    def _bid(self, report: Report) -> Bids:
        if self.agent is None:
            self.agent = self._cls.create(self._info, self._params)
        bids = self.agent.bid(report)
        return bids if isinstance(bids, Bids) else self._awaited(bids)

    def check(self, fields: Mapping[str, Any]) -> Bundle:
        """The second half: the bundle, or `RefusedBids`."""
        try:
            return as_bundle(fields)
        except ValueError as error:
            raise RefusedBids(f"{self._name} gave {error}") from None

    def finish(self, report: Report) -> str | None:
        """Show the agent the final report. Returns the traceback, if it raises."""
        printing.now = self._number, report.day
        try:
            if self.agent is not None:
                _within(self._scopes, self.agent.finish, report)
        except self._caught as error:
            return _describe(error)
        finally:
            self.close()
        return None

    def close(self) -> None:
        """Give back the copy of the agent, for the next game to use."""
        borrowed, self._borrowed, printing.now = self._borrowed, None, None
        if borrowed:
            borrowed.__exit__(None, None, None)

    def _awaited(self, result: object) -> Bids:
        if isawaitable(result):
            result, error = _run(self._cls, _outcome(result))
            if error:
                raise error
        if not isinstance(result, Bids):
            raise RefusedBids(f"{self._name}.bid returned {type(result).__name__}, not Bids")
        return result


def _within(scopes: Sequence[Scope], call: Callable[[Report], T], report: Report) -> T:
    if not scopes:
        return call(report)
    with scopes[0]:
        return _within(scopes[1:], call, report)


def agents_frames(error: BaseException) -> TracebackType | None:
    """The part of a traceback that an author wants: from where a player called their code."""
    start = step = error.__traceback__
    while step:
        if step.tb_frame.f_globals is globals():
            start = step.tb_next
        step = step.tb_next
    return start


def _describe(error: BaseException) -> str:
    start = agents_frames(error)
    refused = isinstance(error, RefusedBids)
    lines = [str(error)] if refused else traceback.format_exception(type(error), error, start)
    return shortened("".join(lines).rstrip().encode(errors="replace").decode(), MAX_TEXT)


async def _outcome(result: Awaitable[object]) -> tuple[object, SystemExit | None]:
    try:
        return await result, None
    except SystemExit as error:  # Left alone, it would stop the loop.
        return None, error


_loops: dict[type[Agent], asyncio.AbstractEventLoop] = {}


def _run(cls: type[Agent], work: Coroutine[None, None, T]) -> T:
    """Run an `async def bid` on its class's own loop, so that one which blocks holds up nobody.

    That is on this thread, which loaded the agent, unless another loop is running here.
    """
    loop = _loops.pop(cls, None) or asyncio.new_event_loop()  # One that is interrupted is dropped.
    if not _in_a_loop():
        result = loop.run_until_complete(work)
    else:
        future: Future[T] = Future()
        threading.Thread(target=_run_aside, args=(loop, work, future), daemon=True).start()
        result = future.result()
    _loops[cls] = loop
    return result


def _in_a_loop() -> bool:
    with contextlib.suppress(RuntimeError):
        return bool(asyncio.get_running_loop())
    return False


def _run_aside(
    loop: asyncio.AbstractEventLoop, work: Coroutine[None, None, T], future: Future[T]
) -> None:
    try:
        future.set_result(loop.run_until_complete(work))
    except BaseException as error:
        future.set_exception(error)
