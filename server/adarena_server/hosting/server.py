"""Puts a competition's parts together, and takes them down again."""

import asyncio
import contextlib
import gc
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Final
from urllib.parse import urlsplit

from adarena_protocol.errors import UserError
from adarena_server.game.game import Game
from adarena_server.game.rules import Rules
from adarena_server.hosting.accounts import (
    ADMITTED,
    HOST_SECRET,
    current_register,
    host_secret,
    public_site,
    serving_lock,
)
from adarena_server.hosting.broker import Broker
from adarena_server.hosting.certificate import load_certificate
from adarena_server.hosting.competition import INSTANT, PlannedRound, load_competition
from adarena_server.hosting.dispatcher import Dispatcher
from adarena_server.hosting.edits import CompetitionFile
from adarena_server.hosting.house import House
from adarena_server.hosting.ladder import Ladder
from adarena_server.hosting.presence import Presence
from adarena_server.hosting.round_book import RoundBook
from adarena_server.hosting.rounds import Rounds
from adarena_server.hosting.state import HostedState
from adarena_server.hosting.telemetry import Metrics, logging_to, tell
from adarena_server.hosting.timetable import Timetable
from adarena_server.hosting.uploads.rounds import UploadRounds
from adarena_server.hosting.uploads.validator import Validator
from adarena_server.progress import Progress, silent
from adarena_server.results.store import Store
from adarena_server.transport.classic.gateway import ClassicGateway
from adarena_server.web.live import RunningGame
from adarena_server.web.process import serve_site

PORTAL: Final = "adarena_server.hosting.portal.app:Portal"


@dataclass(frozen=True)
class Server:
    """Entrants can connect to it. `await timetable.run()` plays the games."""

    timetable: Timetable
    presence: Presence
    store: Store
    site: str


class _Stop(Exception):
    """Ends a task group whose tasks would go on for ever."""


@contextlib.asynccontextmanager
async def serving(
    folder: Path,
    *,
    games: int | None = None,
    submitted: bool = False,
    site_port: int | None = None,
    progress: Progress = silent,
) -> AsyncIterator[Server]:
    """Run the broker, the site and the referee during the block.

    With `games` or `submitted`, it plays one round at once, and not those of the competition file.
    Games that are unfinished when it ends are called off, and are played afresh by the next server.
    """
    competition = load_competition(folder)
    folder = folder.absolute()  # House bidders change the working folder, under every thread.
    rules, house = competition.load_rules(folder), House(folder, competition.house)
    with (
        Store(folder, write=True) as store,
        ThreadPoolExecutor(1, "store") as writer,
        serving_lock(folder),
        logging_to(folder),
    ):
        (folder / ADMITTED).unlink(missing_ok=True)
        metrics, book = Metrics(), RoundBook(store, rules)
        book.show_bids(competition.site.show_bids)
        file = CompetitionFile(folder, book)
        broker = Broker(folder, competition, metrics)
        presence = Presence(folder, competition, broker, metrics)
        dispatcher = Dispatcher(competition, presence, house, store, writer, metrics)
        validator = Validator(folder, file, required=submitted)
        _warm_up(rules)

        def live() -> HostedState:
            online = frozenset(connection.name for connection in presence.online)
            metrics.entrants.set(len(presence.connections))
            metrics.online.set(len(online))
            metrics.running.set(len(dispatcher.running))
            metrics.waiting.set(len(dispatcher.waiting))
            metrics.broker_up.set(broker.up)
            running = [
                RunningGame(t.fixture.number, t.day, t.rules.days) for t in dispatcher.running
            ]
            return HostedState(
                title=file.competition.title,
                entrants=tuple(sorted(presence.connections)),
                online=online,
                running=tuple(sorted(running, key=lambda game: game.number)),
                schedule=timetable.agenda.schedule(),
                problem=None if broker.up else "the broker does not answer",
                revoked=_revoked(folder),
                competition=file.competition,
                rules=file.rules,
                websocket_url=broker.site,
                no_uploads=validator.refusal,
                notices=tuple(filter(None, [file.fault, file.restart_notice, validator.fault])),
            )

        async with _background() as tasks, contextlib.AsyncExitStack() as stack:
            ladder = Ladder(file, book, presence, dispatcher, house, validator, tasks)
            rounds = Rounds(book, dispatcher, house, progress)
            uploads = UploadRounds(folder, file, book, house, validator, progress)
            instant = None
            if games or submitted:
                instant = PlannedRound(name=INSTANT, games=games, submitted=submitted)
            timetable = Timetable(file, instant, book, presence, rounds, uploads, ladder)
            site = competition.site
            tls = None
            if site.encrypted:
                certificate = load_certificate(folder, competition)
                tls = certificate.chain, certificate.key
            port = site.port if site_port is None else site_port
            url = await stack.enter_async_context(
                serve_site(
                    folder,
                    site.listen,
                    port,
                    live,
                    metrics.registry,
                    tls=tls,
                    private=PORTAL,
                    broker=broker.inner,
                )
            )
            broker.site = public_site(folder, competition, urlsplit(url).port)
            await presence.start(tasks)
            if classic := competition.classic:
                gateway = ClassicGateway(presence.authenticate, classic.listen, classic.port)
                await stack.enter_async_context(gateway)
            tasks.create_task(dispatcher.run())
            tasks.create_task(file.follow())
            tasks.create_task(validator.run())
            host_secret(folder)
            tell("serving", f"The site is at {url}", site=url, entrants=len(presence.connections))
            tell("host_page", f"Sign in at {url}host with the secret in {folder / HOST_SECRET}")
            yield Server(timetable, presence, store, url)


@contextlib.asynccontextmanager
async def _background() -> AsyncIterator[asyncio.TaskGroup]:
    """Tasks that last as long as the block. A fault that the host can put right ends both."""
    fault: BaseException | None = None
    try:
        async with asyncio.TaskGroup() as tasks:
            yield tasks
            raise _Stop
    except* _Stop:
        pass
    except* (UserError, OSError) as faults:
        fault = faults
    while isinstance(fault, ExceptionGroup):
        fault = fault.exceptions[0]
    if fault:
        raise fault


def _revoked(folder: Path) -> frozenset[str]:
    try:
        return current_register(folder).revoked
    except (UserError, OSError):  # Presence tells the host of it.
        return frozenset()


def _warm_up(rules: Rules) -> None:
    """Compile the game before anyone waits on it."""
    Game(rules, seed=0).finish([None] * rules.advertisers)
    gc.freeze()
