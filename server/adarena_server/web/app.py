"""The site as an ASGI application."""

from collections.abc import Callable
from pathlib import Path

from prometheus_client import CONTENT_TYPE_LATEST
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from adarena_server.web.live import Live


def create_app(
    folder: Path,
    live: Callable[[], Live] | None = None,
    metrics: Callable[[], bytes] | None = None,
) -> Starlette:
    """The site for the results in `folder`. `metrics` gives Prometheus's text format."""

    async def health(_: Request) -> Response:
        problem = live().problem if live else None
        return JSONResponse({"status": problem or "ok"}, 503 if problem else 200)

    async def prometheus(_: Request) -> Response:
        return Response(metrics() if metrics else b"", media_type=CONTENT_TYPE_LATEST)

    return Starlette(routes=[Route("/healthz", health), Route("/metrics", prometheus)])
