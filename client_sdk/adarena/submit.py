"""Uploads an agent to a competition's site, and waits for its validation there."""

import asyncio
import base64
import contextlib
import dataclasses
import http.client
import logging
import ssl
import tempfile
import threading
import time
import urllib.error
import urllib.request
from concurrent.futures import Future
from pathlib import Path
from typing import Final, Literal, NamedTuple

from pydantic import BaseModel, ValidationError

from adarena.archives import MEGABYTE, Limits
from adarena.mqtt import Connection
from adarena.snapshot import freeze
from adarena.tls import tls_context
from adarena_protocol.address import Address, is_loopback
from adarena_protocol.errors import UserError
from adarena_protocol.frames import unpack_from_server
from adarena_protocol.messages import Welcome
from adarena_protocol.topics import SITE, site_login

API: Final = "/api/submissions"
TIMEOUT: Final = 60.0  # Seconds without a word from the server.
START_TIME: Final = 30.0  # Seconds for which a server that is not up is waited for.
RESTART_TIME: Final = 120.0  # Seconds for which a server that has the upload may be away.
LONGEST_PAUSE: Final = 1.0

log = logging.getLogger("adarena")


class UploadFinding(NamedTuple):
    """What validation saw. Only an error rejects the upload."""

    level: str
    text: str


class UploadTerms(BaseModel):
    """The answer to `GET /api/submissions`: the limits on what the entrant may upload now."""

    megabytes: int
    files: int


class Receipt(BaseModel):
    """The server's word on one upload.

    Attributes:
        hash: Of its files. None if they could not be unpacked.
        playing: The version that plays from now on, if any.
        late_for: Each round that had closed for the entrant, with the version that plays in it.
    """

    version: int
    hash: str | None
    state: Literal["pending", "accepted", "rejected"]
    findings: list[UploadFinding]
    log: str
    playing: int | None
    late_for: dict[str, int | None]

    @property
    def accepted(self) -> bool:
        return self.state == "accepted"


class _Refusal(BaseModel):
    error: str


class _NoAnswer(UserError):
    """The site may be restarting."""


def submit(agent: str | Path, url: str) -> Receipt:
    """Upload a file, folder or zip with an entrant's URL, and return once it is validated.

    Raises UserError if it cannot be uploaded. One that is uploaded and rejected is no error.
    """
    site = _find_site(Address.parse(url))
    terms = UploadTerms.model_validate_json(_get_with_retries(site, API, START_TIME))
    with tempfile.TemporaryDirectory() as store:
        archive = freeze(agent, Path(store), Limits(terms.megabytes * MEGABYTE, terms.files)).pack()
    receipt = Receipt.model_validate_json(_request(site, API, archive))
    log.info("Uploaded as version %d. The server is validating it", receipt.version)
    pause = 0.1
    while receipt.state == "pending":
        time.sleep(pause := min(1.3 * pause, LONGEST_PAUSE))
        try:
            answer = _get_with_retries(site, f"{API}/{receipt.version}", RESTART_TIME)
        except _NoAnswer as error:
            raise UserError(
                f"{error}. Version {receipt.version} is kept, and your page on the site will show "
                "whether it is accepted"
            ) from None
        receipt = Receipt.model_validate_json(answer)
    return receipt


def _get_with_retries(site: Address, path: str, seconds: float) -> bytes:
    """Ask again for this long, if the site is away."""
    end, told = time.monotonic() + seconds, False
    while True:
        try:
            return _request(site, path)
        except _NoAnswer as error:
            if time.monotonic() > end:
                raise
            if not told:
                log.warning("%s; trying again", error)
            told = True
        time.sleep(LONGEST_PAUSE)


def _find_site(address: Address) -> Address:
    """The entrant's URL in its WebSocket form, which gives the site's address and certificate."""
    if address.is_websocket:
        return address
    if address.scheme == "tact":
        raise UserError("uploads need the mqtt:// or ws:// form of your URL, not tact://")
    scheme, _, rest = _announced_site(address).partition("://")
    site = Address.parse(f"{scheme}://name:password@{rest}")
    if address.encrypted and not site.encrypted and not is_loopback(site.host):
        raise UserError(
            f"the site at {site.place} has no TLS, so your password would travel unprotected; "
            f"to upload all the same, use ws://{address.name}:PASSWORD@{site.place}{site.path}"
        )
    return dataclasses.replace(site, name=address.name, password=address.password)


def _announced_site(address: Address) -> str:
    """On a thread of its own, since the caller's may be running a loop, as a notebook's is."""
    answer: Future[str] = Future()

    def ask() -> None:
        try:
            answer.set_result(asyncio.run(_ask_broker(address)))
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=ask, daemon=True).start()
    return answer.result()


async def _ask_broker(address: Address) -> str:
    heard: asyncio.Future[str] = asyncio.get_running_loop().create_future()

    def on_frame(_: str, frame: bytes) -> None:
        for message in unpack_from_server(frame):
            if isinstance(message, Welcome) and message.text and not heard.done():
                heard.set_result(message.text)

    login = dataclasses.replace(address, name=site_login(address.name))
    listening = asyncio.create_task(Connection(login, [SITE], on_frame, lambda _: None).run())
    heard.add_done_callback(lambda _: listening.cancel())
    await asyncio.wait([listening], timeout=START_TIME)
    listening.cancel()
    try:
        with contextlib.suppress(asyncio.CancelledError):
            await listening
    except UserError as error:
        raise UserError(str(error).replace(login.name, address.name)) from None
    if not heard.done():
        raise UserError(f"no competition answers at {address.place}; is its server running?")
    return heard.result()


def _request(site: Address, path: str, archive: bytes | None = None) -> bytes:
    request = urllib.request.Request(f"{site.site_url}{path}", archive)
    login = base64.b64encode(f"{site.name}:{site.password}".encode()).decode()
    request.add_unredirected_header("Authorization", f"Basic {login}")
    request.add_header("Content-Type", "application/zip")
    try:
        with urllib.request.urlopen(request, timeout=TIMEOUT, context=tls_context(site)) as answer:
            return bytes(answer.read())
    except urllib.error.HTTPError as error:
        try:
            raise UserError(_Refusal.model_validate_json(error.read()).error) from None
        except ValidationError:  # A proxy's own page.
            failure = _NoAnswer if error.code >= 500 else UserError
            raise failure(f"{site.site_url} answers {error.code} {error.reason}") from None
    except (OSError, http.client.HTTPException) as error:
        cause = getattr(error, "reason", None) or error
        if isinstance(cause, ssl.SSLCertVerificationError):
            raise UserError(f"{site.place} is not the server that the URL names: {cause}") from None
        raise _NoAnswer(f"cannot reach the site at {site.site_url}: {cause}") from None
