"""An entrant's own page: her versions, her results, her errors and her logs."""

import itertools
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Final
from urllib.parse import urlencode

from starlette.datastructures import FormData, UploadFile
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from adarena_server.hosting import gradebooks
from adarena_server.hosting.portal.context import EXPIRED, PRIVATE, SMALL_FORM, PortalContext
from adarena_server.hosting.portal.records import OwnSeat, own_seats, summarise
from adarena_server.hosting.portal.sessions import HOST
from adarena_server.hosting.uploads.intake import UploadRefused
from adarena_server.hosting.uploads.versions import Version, ladder_logs, round_logs
from adarena_server.referee.records import Fault
from adarena_server.results.store import Round
from adarena_server.web.pages import NotFound

SHOWN_GAMES: Final = 12
SHOWN_ERRORS: Final = 5
SEARCHED_FOR_ERRORS: Final = 200  # How many of the entrant's latest games are searched.
SHOWN_ROUNDS: Final = 12

Handler = Callable[[Request, str], Awaitable[Response]]


class EntrantPages:
    """The host may read each of them too, by adding `?entrant=NAME`."""

    def __init__(self, context: PortalContext) -> None:
        self._context, self._versions = context, context.versions
        self.routes = [
            self._route("/me", self._show),
            self._route("/me/upload", self._upload, "POST"),
            self._route("/me/choose", self._choose, "POST", SMALL_FORM),
            self._route("/me/versions/{number}/validation.txt", self._validation_log),
            self._route("/me/versions/{number}/ladder.txt", self._ladder_log),
            self._route("/me/rounds/{name}/log.txt", self._round_log),
            self._route("/me/rounds/{name}/report.txt", self._report),
        ]

    def _route(
        self, path: str, handler: Handler, method: str = "GET", size: int | None = None
    ) -> Route:
        context = self._context

        async def endpoint(request: Request) -> Response:
            name = context.sessions.signed_in(request)
            if name == HOST:
                name, state = request.query_params.get("entrant"), context.state
                if method != "GET" or name not in {*state.entrants, *state.revoked}:
                    return context.redirect(request, "host")
            if not name:
                return context.redirect(request, "sign-in")
            context.site.cache.refresh()
            return await handler(request, name)

        return Route(path, endpoint, methods=[method], max_body_size=size)

    async def _show(
        self, request: Request, entrant: str, status: int = 200, refusal: str = ""
    ) -> Response:
        context, state = self._context, self._context.state
        store, versions = context.site.cache.store, self._versions.of(entrant)
        seats, rounds = own_seats(store, entrant), store.rounds()
        by_round = summarise(seats, lambda seat: (seat.round, seat.agent), state.rules)
        playing = self._versions.playing().get(entrant)
        is_own = context.sessions.signed_in(request) == entrant
        return context.page(
            request,
            entrant,
            "me.html",
            status,
            entrant=entrant,
            is_own=is_own,
            whose="" if is_own else "?" + urlencode({"entrant": entrant}),
            form=context.sessions.form(request),
            refusal=refusal,
            versions=versions,
            playing=playing,
            plays_in=context.plays_in(playing, rounds) if playing else {},
            late={version.number: context.late_for(version, rounds) for version in versions},
            ladder=summarise(seats, lambda seat: seat.agent, state.rules),
            results=list(itertools.islice(by_round.items(), SHOWN_ROUNDS)),
            rounds=rounds,
            games=seats[:SHOWN_GAMES],
            errors=_distinct_errors(seats[:SEARCHED_FOR_ERRORS]),
            without_paths=self._versions.without_paths,
            deadlines=[
                (plan.name, closes)
                for plan in state.competition.rounds
                if plan.name not in rounds and (closes := plan.closes_for(entrant))
            ],
        )

    async def _upload(self, request: Request, entrant: str) -> Response:
        context = self._context
        try:
            async with (
                context.upload_arrives(request, entrant),
                request.form(max_files=1, max_fields=4) as fields,
            ):
                self._check_token(request, fields)
                file = fields.get("agent")
                if not isinstance(file, UploadFile) or not file.filename:
                    raise UploadRefused(400, "Choose a .zip or a .py file first.")
                is_python = file.filename.lower().endswith(".py")
                await context.keep(entrant, file.file, is_python=is_python)
        except UploadRefused as refusal:
            return await self._show(request, entrant, refusal.status, str(refusal))
        return context.redirect(request, "me")

    async def _choose(self, request: Request, entrant: str) -> Response:
        try:
            async with request.form(max_files=0) as fields:
                self._check_token(request, fields)
                version = self._version(entrant, str(fields.get("version")))
            if version.state != "accepted":
                raise UploadRefused(409, "Only an accepted version can play.")
        except UploadRefused as refusal:
            return await self._show(request, entrant, refusal.status, str(refusal))
        if version != self._versions.playing().get(entrant):
            self._versions.choose(version)
        return self._context.redirect(request, "me")

    def _check_token(self, request: Request, fields: FormData) -> None:
        if not self._context.sessions.form(request, fields).validate():
            raise UploadRefused(403, EXPIRED)

    def _version(self, entrant: str, number: str) -> Version:
        if not (version := self._context.version(entrant, number)):
            raise NotFound(f"{entrant} has no version {number}.")
        return version

    def _round(self, request: Request, entrant: str) -> Round:
        round = self._context.site.cache.store.rounds().get(request.path_params["name"])
        if not round or entrant not in round.settings.get("uploads", ()):
            raise NotFound(f"No upload of {entrant} has played in that round.")
        return round

    async def _validation_log(self, request: Request, entrant: str) -> Response:
        return _text(self._versions.log(self._version(entrant, request.path_params["number"])))

    async def _ladder_log(self, request: Request, entrant: str) -> Response:
        version = self._version(entrant, request.path_params["number"])
        return self._log(ladder_logs(self._context.folder) / f"{version.agent}.log")

    async def _round_log(self, request: Request, entrant: str) -> Response:
        logs = round_logs(self._context.folder, self._round(request, entrant))
        return self._log(logs / f"{entrant}.log")

    async def _report(self, request: Request, entrant: str) -> Response:
        if (round := self._round(request, entrant)).open:
            raise NotFound(f"{round.name} has not ended.")
        folder, rounds = self._context.folder, self._context.site.cache.store.rounds()
        return self._log(gradebooks.report_file(folder, rounds, round, entrant))

    def _log(self, path: Path) -> Response:
        text = path.read_text("utf-8", "replace") if path.is_file() else ""
        return _text(self._versions.without_paths(text))


def _distinct_errors(seats: list[OwnSeat]) -> list[tuple[OwnSeat, Fault]]:
    """The latest time that each reason made the entrant miss a day."""
    found: dict[str, tuple[OwnSeat, Fault]] = {}
    for seat in seats:
        for fault in seat.faults:
            found.setdefault(fault.reason, (seat, fault))
    return list(found.values())[:SHOWN_ERRORS]


def _text(text: str) -> Response:
    return PlainTextResponse(text or "Nothing was printed.\n", headers=PRIVATE)
