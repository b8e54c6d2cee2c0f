import asyncio
import multiprocessing
import os
import signal
import socket
import ssl
import subprocess
import sys
from urllib.parse import urlsplit

import httpx2
import pytest
from prometheus_client import CollectorRegistry, Gauge

from adarena_protocol.errors import UserError
from adarena_server.hosting.certificate import generate
from adarena_server.web import process
from adarena_server.web.live import Live
from adarena_server.web.process import serve_site

REFEREE = """
import asyncio, pathlib, sys
from prometheus_client import CollectorRegistry
from adarena_server.web.live import Live
from adarena_server.web.process import serve_site

async def main():
    folder = pathlib.Path(sys.argv[1])
    async with serve_site(folder, "127.0.0.1", 0, Live, CollectorRegistry()) as url:
        print(url, flush=True)
        await asyncio.sleep(200)

asyncio.run(main())
"""


async def until(client, path, text):
    async with asyncio.timeout(100):
        while text not in (await client.get(path)).text:
            await asyncio.sleep(0.1)


async def test_the_site_follows_the_referee_and_comes_back_if_it_dies(contest):
    registry, states = CollectorRegistry(), [Live("Spring")]
    gauge = Gauge("adarena_test", "A test.", registry=registry)
    others = set(multiprocessing.active_children())
    async with (
        serve_site(contest.folder, "127.0.0.1", 0, lambda: states[-1], registry) as url,
        httpx2.AsyncClient(base_url=url, trust_env=False, timeout=100) as client,
    ):
        await until(client, "/", "Spring")
        gauge.set(7)
        states.append(Live("Summer"))
        await until(client, "/metrics", "adarena_test 7")
        await until(client, "/", "Summer")

        [site] = set(multiprocessing.active_children()) - others
        os.kill(site.pid, signal.SIGKILL)
        async with httpx2.AsyncClient(base_url=url, trust_env=False, timeout=100) as fresh:
            while site in multiprocessing.active_children():
                await asyncio.sleep(0.05)
            await until(fresh, "/healthz", "ok")
    assert set(multiprocessing.active_children()) <= others


def test_the_site_frees_its_port_when_the_referee_is_killed(contest):
    command = [sys.executable, "-c", REFEREE, contest.folder]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as referee:
        try:
            url = referee.stdout.readline().strip()
            httpx2.get(f"{url}healthz", trust_env=False, timeout=100).raise_for_status()
        finally:
            referee.kill()
        referee.stdout.read()  # The site's process holds this pipe for as long as it lives.
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", urlsplit(url).port))


def test_a_silent_referee_is_a_problem():
    theirs, ours = multiprocessing.Pipe(duplex=False)
    ours.send((Live(), b""))
    follower = process._Follower(theirs)
    assert follower.live().problem is None
    follower.heard -= process.SILENCE + 1
    assert follower.live().problem == "the referee is not responding"


async def test_the_site_speaks_tls_with_the_certificate_it_is_given(contest, tmp_path):
    (pem := tmp_path / "site.pem").write_bytes(generate("127.0.0.1"))
    trust = ssl.create_default_context(cafile=pem)
    async with (
        serve_site(contest.folder, "127.0.0.1", 0, Live, CollectorRegistry(), (pem, pem)) as url,
        httpx2.AsyncClient(base_url=url, verify=trust, trust_env=False, timeout=100) as client,
    ):
        assert url.startswith("https://")
        assert (await client.get("/healthz")).json() == {"status": "ok"}


async def test_a_bad_certificate_is_explained_before_anything_starts(contest, tmp_path):
    (pem := tmp_path / "site.pem").write_text("not a certificate")
    with pytest.raises(UserError, match=r"cannot use .*site\.pem"):
        async with serve_site(
            contest.folder, "127.0.0.1", 0, Live, CollectorRegistry(), (pem, pem)
        ):
            pass
