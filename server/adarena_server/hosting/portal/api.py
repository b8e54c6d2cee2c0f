"""The HTTP side of `adarena submit`."""

import tempfile
from collections.abc import Awaitable, Callable
from typing import BinaryIO, cast

from pydantic import BaseModel
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from adarena.submit import API, Receipt, UploadTerms
from adarena_server.hosting.portal.context import PRIVATE, PortalContext
from adarena_server.hosting.uploads.intake import UploadRefused
from adarena_server.hosting.uploads.versions import Version

Handler = Callable[[Request, str], Awaitable[BaseModel]]


class UploadApi:
    """Cookies count for nothing here, so no other site can make a browser upload."""

    def __init__(self, context: PortalContext) -> None:
        self._context = context
        self.routes = [
            self._route(API, "GET", self._terms),
            self._route(API, "POST", self._upload),
            self._route(API + "/{number}", "GET", self._look_up),
        ]

    def _route(self, path: str, method: str, handler: Handler) -> Route:
        async def endpoint(request: Request) -> Response:
            try:
                if not (entrant := self._context.sessions.basic(request)):
                    raise UploadRefused(401, "The name or password is wrong, or is revoked.")
                answer = await handler(request, entrant)
            except UploadRefused as refusal:
                return JSONResponse({"error": str(refusal)}, refusal.status, PRIVATE)
            return Response(answer.model_dump_json(), 200, PRIVATE, "application/json")

        return Route(path, endpoint, methods=[method])

    async def _terms(self, _: Request, entrant: str) -> UploadTerms:
        self._context.check_upload(entrant)
        settings = self._context.state.competition.submissions
        return UploadTerms(megabytes=settings.megabytes, files=settings.files)

    async def _upload(self, request: Request, entrant: str) -> Receipt:
        async with self._context.upload_arrives(request, entrant):
            with tempfile.TemporaryFile(dir=self._context.versions.folder) as file:
                async for chunk in request.stream():
                    file.write(chunk)
                file.seek(0)
                return self._receipt(await self._context.keep(entrant, cast(BinaryIO, file)))

    async def _look_up(self, request: Request, entrant: str) -> Receipt:
        number = request.path_params["number"]
        if not (version := self._context.version(entrant, number)):
            raise UploadRefused(404, f"{entrant} has no such version.")
        return self._receipt(version)

    def _receipt(self, version: Version) -> Receipt:
        versions = self._context.versions
        playing = versions.playing().get(version.entrant)
        return Receipt(
            version=version.number,
            hash=version.hash,
            state=version.state,
            findings=list(version.findings),
            log=versions.log(version),
            playing=playing.number if playing else None,
            late_for=self._context.plays_in(version, self._context.site.cache.store.rounds()),
        )
