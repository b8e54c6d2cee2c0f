"""What the server tells its operator: a log of events, and Prometheus metrics."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import Final

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from pydantic_core import to_json

LOG: Final = Path("logs", "server.jsonl")
LOG_BYTES: Final = 20_000_000
OLD_LOGS: Final = 4

log = logging.getLogger("adarena.hosting")


def detail(event: str, **fields: object) -> None:
    """An event for the log file alone."""
    log.debug("", extra={"fields": {"event": event, **fields}})


def tell(event: str, text: str, **fields: object) -> None:
    log.info("%s", text, extra={"fields": {"event": event, **fields}})


def warn(event: str, text: str, **fields: object) -> None:
    log.warning("%s", text, extra={"fields": {"event": event, **fields}})


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            **getattr(record, "fields", {}),
        }
        if text := record.getMessage():
            line["text"] = text
        return to_json(line, inf_nan_mode="null").decode()


class _LogFile(RotatingFileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """A full disk is for the store to report, once and without a traceback."""
        if not isinstance(sys.exception(), OSError):
            super().handleError(record)


@contextmanager
def logging_to(folder: Path) -> Iterator[None]:
    """Keep every event in the competition's folder, as one JSON object to a line."""
    (folder / LOG).parent.mkdir(exist_ok=True)
    handler = _LogFile(folder / LOG, "a", LOG_BYTES, OLD_LOGS, "utf-8")
    handler.setFormatter(_JsonLines())
    log.setLevel(logging.DEBUG)
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)
        with suppress(OSError):
            handler.close()


class Metrics:
    """Anyone may read these, so none names an entrant: that would tell who sits in a game."""

    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def gauge(name: str, text: str) -> Gauge:
            return Gauge(f"adarena_{name}", text, registry=registry)

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(f"adarena_{name}", text, labels, registry=registry)

        def seconds(name: str, text: str, *buckets: float) -> Histogram:
            return Histogram(f"adarena_{name}_seconds", text, registry=registry, buckets=buckets)

        self.entrants = gauge("entrants", "Entrants who may log in.")
        self.online = gauge("entrants_online", "Entrants who are connected.")
        self.running = gauge("games_running", "Games being played.")
        self.waiting = gauge("games_waiting", "Games that are drawn and not yet started.")
        self.broker_up = gauge("broker_up", "1 while the broker answers.")
        self.games = counter("games", "Games finished and stored.")
        self.missed = counter("missed_days", "Days without a valid bundle in time.", "kind")
        self.outages = counter("broker_outages", "Times that the broker was lost.")
        self.cut_offs = counter("cut_offs", "Times that an entrant broke the rate limit.")
        self.game_time = seconds("game", "The length of a game.", 0.3, 1, 3, 10, 30, 100, 300)
        self.response = seconds("response", "A seat's longest answer.", 0.01, 0.1, 0.3, 1, 3, 10)
        self.round_trip = seconds("broker_echo", "A trip to the broker.", 0.003, 0.01, 0.1, 0.3, 1)
