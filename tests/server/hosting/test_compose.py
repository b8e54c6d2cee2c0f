"""docker-compose.yml without Docker: its own commands, mounts and settings, run as processes."""

import json
import os
import re
import shutil
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest
import yaml

from adarena_protocol.address import Address
from adarena_server.hosting.competition import quiet_port
from benchmarks._hosted import until

ROOT = Path(__file__).parents[3]
SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
BIDDERS = [name for name, service in SERVICES.items() if "entrypoint" in service]


def mounts(service):
    """Source, subpath and target of each."""
    for mount in service.get("volumes", []):
        if isinstance(mount, str):
            source, target = mount.split(":")[:2]
            yield source, "", target
        else:
            yield mount["source"], mount["volume"]["subpath"], mount["target"]


class Stack:
    """Volumes become folders, every address becomes loopback, and ports become free ones."""

    def __init__(self, folder, mosquitto_path, **variables):
        self.folder, self.variables, self.processes = folder, variables, {}
        self.ports = {"8883": str(quiet_port()), "8000": str(quiet_port())}
        programs = [Path(sys.executable).parent, Path(mosquitto_path).parent, os.environ["PATH"]]
        self.path = os.pathsep.join(map(str, programs))

    def translate(self, service, text):
        text = re.sub(r"\$\{(\w+):-(.*?)\}", lambda v: self.variables.get(v[1], v[2]), text)
        for source, subpath, target in mounts(service):
            if not source.startswith("."):
                place = self.folder / source / subpath
                place.mkdir(exist_ok=True) if not subpath else place.stat()
                text = re.sub(rf"(?<![\w/]){target}\b", str(place), text)
        return re.sub("8883|8000", lambda port: self.ports[port[0]], text).replace("$$", "$")

    def start(self, name, *more):
        service = SERVICES[name]
        for source, _, target in mounts(service):
            if source.startswith("."):
                text = re.sub('"broker"|"0.0.0.0"', '"127.0.0.1"', (ROOT / source).read_text())
                Path(self.translate(service, target)).write_text(self.translate({}, text))
        words = [*service.get("entrypoint", []), *service["command"], *more]
        with (self.folder / f"{name}.log").open("w") as log:
            self.processes[name] = subprocess.Popen(
                [self.translate(service, word) for word in words],
                cwd=self.translate(service, service.get("working_dir", ".")),
                env={**os.environ, **service.get("environment", {}), "PATH": self.path},
                stdout=log,
                stderr=log,
            )
        return self.processes[name]

    def healthy(self, name):
        kind, *words = SERVICES[name]["healthcheck"]["test"]
        assert kind == "CMD"
        command = [self.translate({}, word) for word in words]
        check = subprocess.run(command, env={"PATH": self.path}, input=b"", capture_output=True)
        return check.returncode == 0


@pytest.fixture
def stack(tmp_path, mosquitto_path):
    yield (stack := Stack(tmp_path, mosquitto_path, GAMES="1"))
    for process in stack.processes.values():
        process.terminate()
        process.wait(60)


def test_the_services_play_a_tournament(stack, tmp_path):
    assert stack.start("setup").wait() == 0
    urls = {name: (tmp_path / "credentials" / name / "url").read_text() for name in BIDDERS}
    for name, url in urls.items():
        assert (Address.parse(url).name, Address.parse(url).scheme) == (name, "mqtts")
    assert stack.start("setup").wait() == 0
    assert urls == {name: (tmp_path / "credentials" / name / "url").read_text() for name in BIDDERS}

    broker, server = stack.start("broker"), stack.start("server")
    until(lambda: "broker is up" in (tmp_path / "server.log").read_text(), "the server")
    until(lambda: stack.healthy("server"), "the server's health")
    assert not shutil.which("nc") or stack.healthy("broker")
    bidders = [stack.start(name) for name in BIDDERS]
    until(lambda: server.poll() or None not in [b.poll() for b in bidders], "the bidders", 240)
    assert [bidder.poll() for bidder in bidders] == [0] * len(BIDDERS)

    with urllib.request.urlopen(f"http://127.0.0.1:{stack.ports['8000']}/api/standings") as page:
        table = {row["agent"]: row for row in json.load(page)["standings"]}
    assert all((table[name]["games"], table[name]["missed"]) == (1, 0) for name in BIDDERS)

    late = [sys.executable, "-m", "adarena_cli", "entrant", "add", tmp_path / "competition", "late"]
    url = subprocess.run(late, capture_output=True, text=True, check=True).stdout
    arrival = [*late[:3], "connect", "dummy", "--url", url]
    said = subprocess.run(arrival, capture_output=True, text=True, check=True, timeout=60).stderr
    assert "The competition is over" in said
    assert broker.poll() is server.poll() is None


def test_each_service_is_confined():
    assert SERVICES["setup"]["environment"]["ENTRANTS"].split() == BIDDERS
    for name in BIDDERS:
        assert list(mounts(SERVICES[name])) == [("credentials", name, "/credential")]
        assert set(SERVICES[name]["networks"]).isdisjoint(
            SERVICES["server"].get("networks", ["default"])
        )
    assert list(mounts(SERVICES["broker"])) == [("competition", "broker", "/broker")]
    ports = [port for service in SERVICES.values() for port in service.get("ports", [])]
    assert all(port.startswith("127.0.0.1:") for port in ports)

    dockerfile = (ROOT / "Dockerfile").read_text()
    assert f"\nUSER {SERVICES['broker']['user']}\n" in dockerfile
    for image in [SERVICES["broker"]["image"], *re.findall(r"FROM (\S+)", dockerfile)]:
        assert re.search(r":\d+\.\d+\.\d+", image)


def test_the_evolution_profile_evolves(stack, tmp_path):
    stack.variables["GENERATIONS"] = "1"
    small = ["--population", "4", "--games-each", "1", "--in-process", "--workers", "1"]
    assert stack.start("evolution", *small).wait() == 0, (tmp_path / "evolution.log").read_text()
    assert (tmp_path / "runs" / "evolution" / "best.json").is_file()
