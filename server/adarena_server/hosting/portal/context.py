"""What the private pages share."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import AsyncIterator, Mapping
from typing import Any, BinaryIO, Final

from starlette.requests import ClientDisconnect, Request
from starlette.responses import RedirectResponse, Response

from adarena_server.hosting.portal.sessions import Sessions
from adarena_server.hosting.state import HostedState
from adarena_server.hosting.uploads.intake import UploadRefused, check_allowance, receive
from adarena_server.hosting.uploads.rounds import choose_entries
from adarena_server.hosting.uploads.versions import Version, Versions
from adarena_server.results.store import Round
from adarena_server.web.app import HEADERS, Site
from adarena_server.web.markup import render
from adarena_server.web.pages import WebPage

PRIVATE: Final = HEADERS | {"Cache-Control": "no-store"}
SMALL_FORM: Final = 10_000  # Bytes.
EXPIRED: Final = "The form had expired, or did not come from this site. Try again."
UPLOAD_TIME: Final = 900  # Seconds in which an upload must arrive.
AT_ONCE: Final = 3  # Uploads of one entrant that may be on their way.


class PortalContext:
    def __init__(self, site: Site) -> None:
        self.site, self.folder = site, site.folder
        self.versions = Versions(site.folder)
        self.sessions = Sessions(site.folder, https=self.state.competition.site.is_https)
        self._arriving = Counter[str]()
        self._unpacking = asyncio.Lock()

    @property
    def state(self) -> HostedState:
        state = self.site.live()
        assert isinstance(state, HostedState)
        return state

    def page(
        self, request: Request, title: str, template: str, status: int = 200, /, **context: Any
    ) -> Response:
        html = render(f"private/{template}", href=self.site.pages.href, state=self.state, **context)
        response = self.site.respond(request, WebPage(title, html), status)
        response.headers.update(PRIVATE)
        return response

    def redirect(self, request: Request, page: str) -> Response:
        """By a relative address, so that a proxy can serve the site under any prefix."""
        up = "../" * (request.scope["raw_path"].count(b"/") - 1) or "./"
        return RedirectResponse(up + page, 303, PRIVATE)

    def check_upload(self, entrant: str, size: int = 0) -> None:
        if reason := self.state.no_uploads:
            raise UploadRefused(403, reason)
        check_allowance(self.versions, self.state.competition.submissions, entrant, size)

    @contextlib.asynccontextmanager
    async def upload_arrives(self, request: Request, entrant: str) -> AsyncIterator[None]:
        """Read the request's body in this block. Raises UploadRefused, if it can before that."""
        # The HTTP server reads no more than this length, unless the body comes in chunks.
        length = request.headers.get("content-length", "")
        if "transfer-encoding" in request.headers or not length.isdecimal():
            raise UploadRefused(411, "An upload must state its length.")
        self.check_upload(entrant, int(length))
        if self._arriving[entrant] >= AT_ONCE:
            raise UploadRefused(429, f"{AT_ONCE} of your uploads are still on their way.")
        self._arriving[entrant] += 1
        try:
            async with asyncio.timeout(UPLOAD_TIME):
                yield
        except (TimeoutError, ClientDisconnect):
            raise UploadRefused(408, "The upload did not arrive whole. Try again.") from None
        except OSError as error:
            raise UploadRefused(507, f"The server cannot keep it: {error.strerror}.") from None
        finally:
            self._arriving[entrant] -= 1

    async def keep(self, entrant: str, file: BinaryIO, *, is_python: bool = False) -> Version:
        async with self._unpacking:
            self.check_upload(entrant)  # Another upload may have arrived meanwhile.
            settings = self.state.competition.submissions
            return await asyncio.to_thread(
                receive, self.versions, settings, entrant, file, is_python
            )

    def version(self, entrant: str, number: str) -> Version | None:
        """By its number as a request spells it."""
        is_number = number.isdecimal() and len(number) < 10
        return self.versions.get(entrant, int(number)) if is_number else None

    def late_for(self, version: Version, begun: Mapping[str, Round]) -> list[str]:
        """The rounds that had closed when it came, and that it could still have been meant for."""
        late = []
        for plan in self.state.competition.rounds:
            closes, round = plan.closes_for(version.entrant), begun.get(plan.name)
            chosen = not plan.entrants or version.entrant in plan.entrants
            matters = (
                not round
                or version.uploaded < round.settings.get("began", 0)
                or version.entrant in round.settings.get("left_out", ())
            )
            if closes and chosen and closes.timestamp() < version.uploaded and matters:
                late.append(plan.name)
        return late

    def plays_in(self, version: Version, begun: Mapping[str, Round]) -> dict[str, int | None]:
        """For each round that it is late for, the number of the version that plays there."""
        found, late, entrant = {}, self.late_for(version, begun), version.entrant
        for plan in (plan for plan in self.state.competition.rounds if plan.name in late):
            if plan.name in begun:
                entries = begun[plan.name].settings["uploads"]
            else:
                original = begun.get(plan.same_markets_as or "")
                entries = choose_entries(self.versions, plan, [entrant], original)
            found[plan.name] = entries[entrant]["version"] if entrant in entries else None
        return found
