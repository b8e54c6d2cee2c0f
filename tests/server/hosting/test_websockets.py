"""MQTT on the site's own port. Run as a script, this file hosts a round on a campus network."""

import asyncio
import contextlib
import json
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import aiomqtt
import pytest

from adarena.client import connect
from adarena.tls import tls_context
from adarena_protocol.address import Address
from adarena_protocol.errors import UserError
from adarena_protocol.frames import MAX_FRAME, pack, unpack_from_server
from adarena_protocol.messages import Hello, Welcome
from adarena_protocol.topics import to_agent, to_server
from adarena_server.hosting import server as server_module
from adarena_server.hosting.accounts import add_entrants
from adarena_server.hosting.certificate import load_certificate
from adarena_server.hosting.competition import load_competition
from adarena_server.web.process import serve_site
from benchmarks._hosted import events, until
from tests.conftest import program

COMPETITION = """
rules = "rules.toml"
deadline = 30
wait = 200
house = ["dummy"]
[broker]
tls = true
[site]
port = 8000
url = "https://10.9.0.1/course/"
"""
# As docs/protocol.md gives it, with the paths that an ordinary user can write to.
NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
http {{
    access_log off; client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
    uwsgi_temp_path .; scgi_temp_path .;
    server {{
        listen 443 ssl; ssl_certificate {0.chain}; ssl_certificate_key {0.key};
        location /course/ {{
            proxy_pass http://127.0.0.1:8000/;
            proxy_http_version 1.1;
            proxy_set_header Upgrade $http_upgrade;
            proxy_set_header Connection $http_connection;
        }}
    }}
}}
"""


async def test_a_websocket_has_the_brokers_logins_topics_and_limits(host, monkeypatch):
    monkeypatch.setattr(server_module, "serve_site", serve_site)
    host.create("ada", "eve", broker={"tls": True}, site={"tls": True})
    async with host.serve() as server:
        port = Address.parse(server.site.replace("https://", "wss://a:b@")).port
        eve = host.address("eve", scheme="wss", port=port)
        for wrong, text in ({"password": "x"}, "refused the login"), ({"pin": "0" * 64}, "the pin"):
            with pytest.raises(UserError, match=text):
                await connect("dummy", replace(eve, **wrong).url)

        hello, links = next(pack([Hello()])), server.presence.connections
        with pytest.raises(aiomqtt.MqttError, match="Disconnected"):
            async with aiomqtt.Client(
                eve.host,
                eve.port,
                username=eve.name,
                password=eve.password,
                transport="websockets",
                websocket_path=eve.path,
                tls_context=tls_context(eve),
            ) as client:
                await client.subscribe("#")
                await client.publish(to_server("ada"), hello)
                await client.publish(to_server("eve"), hello)
                first = await anext(client.messages)
                assert str(first.topic) == to_agent("eve")
                assert isinstance(unpack_from_server(first.payload)[0], Welcome)
                assert not links["ada"].link.online
                await client.publish(to_server("eve"), bytes(MAX_FRAME + 2048))
                async with asyncio.timeout(60):
                    await anext(client.messages)


def test_an_entrant_that_reaches_only_port_443_plays_through_nginx(tmp_path, mosquitto_path):
    own_network = [
        program("unshare"),
        "--map-user=1000",
        "--map-group=1000",
        "--keep-caps",
        "--net",
    ]
    tools = program("nginx"), program("ip")
    if subprocess.run([*own_network, "true"], check=False).returncode:
        program("unprivileged network namespaces")
    done = subprocess.run(
        [*own_network, sys.executable, "-m", __name__, tmp_path, *tools],
        cwd=Path(__file__).parents[3],
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    [ada] = [row for row in json.loads(done.stdout)["standings"] if row["agent"] == "ada"]
    assert (ada["games"], ada["missed"]) == (4, 0)
    told = r"Game (\d) is over, .* place \d of 8: https://10.9.0.1(?::443)?/course/games/\1"
    assert sorted(re.findall(told, done.stderr)) == ["1", "2", "3", "4"]


def host_a_round(folder, nginx, ip):
    (folder / "competition.toml").write_text(COMPETITION)
    (folder / "rules.toml").write_text("days = 8")
    issued = Address.parse(add_entrants(folder, ["ada"])["ada"])
    url = replace(issued, scheme="wss", host="10.9.0.1", port=443, prefix="/course").url
    (folder / "nginx.conf").write_text(
        NGINX.format(load_certificate(folder, load_competition(folder)))
    )
    adarena = [sys.executable, "-P", "-m", "adarena_cli"]
    with contextlib.ExitStack() as stack:

        def start(*command, **options):
            process = stack.enter_context(subprocess.Popen(command, text=True, **options))
            stack.callback(process.kill)
            return process

        plug_in = f"{ip} address add 10.9.0.2/24 dev laptop && {ip} link set laptop up"
        script = f'echo; read cable; {plug_in} && exec "$@"'
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        command = [*adarena, "connect", "pacer", "--url", url]
        laptop = start("unshare", "--net", "sh", "-c", script, "sh", *command, **pipes)
        laptop.stdout.readline()
        for step in (
            "link set lo up",
            f"link add campus type veth peer name laptop netns {laptop.pid}",
            "address add 10.9.0.1/24 dev campus",
            "link set campus up",
        ):
            subprocess.run([ip, *step.split()], check=True)
        start(nginx, "-p", folder, "-c", "nginx.conf", "-e", "stderr")
        server = start(*adarena, "serve", folder, "--games", "4", "--json")
        until(lambda: events(folder, "serving"), "the server")
        laptop.communicate("\n", timeout=200)
        sys.exit(laptop.returncode or server.wait(60))


if __name__ == "__main__":
    host_a_round(Path(sys.argv[1]), *sys.argv[2:])
