"""Deadlines and logs for agents that share the referee's process."""

import contextlib
import faulthandler
import io
import os
import signal
import threading
import time
import traceback
from collections import defaultdict
from collections.abc import Iterator
from typing import Final, TextIO, cast

from adarena import Report
from adarena.loading import Bidder, load_agent
from adarena.platforms import ALARM, interrupt_main_thread
from adarena.player import agents_frames
from adarena.printing import LabelledLines
from adarena_protocol.errors import UserError
from adarena_protocol.messages import DailyReport
from adarena_server.referee.agent_log import AgentLog
from adarena_server.referee.clock import LAG, PATIENCE, START_UP, FirstDayBank, tick_for
from adarena_server.referee.cpu_meter import CpuMeter
from adarena_server.referee.records import Miss
from adarena_server.referee.seats import LocalSeat, Reply

LAST_RESORT: Final = 10.0  # Seconds past a deadline after which the whole process exits.


class TimeIsUp(BaseException):
    """Raised inside an agent's code at its deadline."""


class TimedCall:
    """One call of an agent's code, which is the body of a `with` block."""

    __slots__ = ("_cpu", "_watchdog", "allowed", "charged", "log")

    def __init__(self, watchdog: "Watchdog", log: AgentLog, allowed: float) -> None:
        self._watchdog, self.log, self.allowed = watchdog, log, allowed
        self.charged = 0.0

    def __enter__(self) -> None:
        self._cpu = time.thread_time()
        self._watchdog.running = self

    def __exit__(self, *_: object) -> None:
        self._watchdog.running = None
        self.charged = max(self.charged, time.thread_time() - self._cpu)

    @property
    def late(self) -> bool:
        return self.charged > self.allowed


class Watchdog(io.TextIOBase):
    """Interrupts the running agent at its deadline, and sends what it prints to its log.

    Both need the main thread. On any other, such as Dask's, lateness is only found afterwards.
    """

    def __init__(self, deadline: float) -> None:
        self.deadline = deadline
        self.running: TimedCall | None = None
        self.banks: defaultdict[AgentLog, FirstDayBank] = defaultdict(FirstDayBank)

    def write(self, text: str) -> int:
        if call := self.running:
            call.log.output(text.encode(errors="replace"))
        return len(text)

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        previous, over = signal.signal(ALARM, self._interrupt), threading.Event()
        observer = threading.Thread(target=self._observe, args=[over], name="watchdog", daemon=True)
        self._put_off_last_resort()
        observer.start()
        try:
            labelled = cast(TextIO, LabelledLines(cast(TextIO, self)))
            with contextlib.redirect_stdout(labelled), contextlib.redirect_stderr(labelled):
                yield
        finally:
            over.set()
            observer.join()
            signal.signal(ALARM, previous)
            faulthandler.cancel_dump_traceback_later()

    def load(self, spec: str, log: AgentLog, owner: str = "") -> Bidder:
        """Load an agent, which may print, hang or change folder as it is imported."""
        allowed = START_UP + self.deadline
        with self.watching(), contextlib.chdir("."):
            try:
                with TimedCall(self, log, allowed):
                    return load_agent(spec, owner)
            except TimeIsUp:
                raise UserError(f"{spec} did not load within {allowed:g} s") from None

    def _observe(self, over: threading.Event) -> None:
        """Charge a call from the first tick that finds it running."""
        meter = CpuMeter(os.getpid, observer=threading.get_native_id())
        tick, followed, last = tick_for(self.deadline), None, time.monotonic()
        while not over.wait(tick):
            call, now = self.running, time.monotonic()
            watched, last = min(now - last, tick + LAG), now
            if call and call is followed:
                call.charged += meter.charge(watched)
            elif call:
                meter.charge(0)
            followed = call
            if call and call.late:
                interrupt_main_thread(ALARM)
            else:
                self._put_off_last_resort()

    def _put_off_last_resort(self) -> None:
        """For code that swallows the interrupt, or never returns to Python.

        The pool then plays the games again, and if need be seats the agents as processes.
        """
        faulthandler.dump_traceback_later(self.deadline + LAST_RESORT, exit=True, file=2)

    def _interrupt(self, *_: object) -> None:
        if self.running and self.running.late:
            raise TimeIsUp


class WatchedSeat(LocalSeat):
    """A local seat under a deadline."""

    def __init__(self, bidder: Bidder, watchdog: Watchdog, log: AgentLog, number: int) -> None:
        super().__init__(bidder, number=number)
        self._watchdog, self._log = watchdog, log
        self._strikes = 0

    def ask(self, report: DailyReport, reply: Reply) -> None:
        if self._strikes >= PATIENCE:
            reply(Miss("absent", f"it overran {PATIENCE} deadlines in a row"))
            return
        watchdog, where = self._watchdog, ""
        call = TimedCall(watchdog, self._log, watchdog.deadline)
        if bank := None if report.day else watchdog.banks[self._log]:
            call.allowed += bank.seconds(watchdog.deadline)
        try:
            with call:
                answer = self.answer(Report.from_message(report))
        except TimeIsUp as interrupt:
            watchdog.running = None
            frames = traceback.format_tb(agents_frames(interrupt))[:-1]  # All but `_interrupt`.
            where = f". It was at:\n{''.join(frames).rstrip()}"
        late = call.late
        if bank:
            bank.note(answered=not late)
        self._strikes = self._strikes + 1 if late else 0
        reply(Miss("late", f"no bundle within {watchdog.deadline:g} s{where}") if late else answer)

    def end(self, report: Report | None) -> str | None:
        watchdog = self._watchdog
        try:
            with TimedCall(watchdog, self._log, watchdog.deadline):
                return super().end(report)
        except TimeIsUp:
            watchdog.running = None
            return f"finish took over {watchdog.deadline:g} s"
