import json
import os
import shutil
import subprocess
import sys
import time

import psutil
import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def program(*names):
    """The first of these programs that is installed. Its absence fails in CI, and else skips."""
    path = os.pathsep.join([os.environ["PATH"], "/usr/sbin", "/usr/local/sbin"])
    for name in names:
        if found := shutil.which(name, path=path):
            return found
    return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{names[0]} is not installed")


@pytest.fixture(scope="session")
def mosquitto_path():
    return program("mosquitto")


@pytest.fixture(scope="session")
def chromium_path():
    return program("chromium", "chromium-browser", "google-chrome")


def living(processes):
    """The command lines of those that are still running after a fair while."""

    def alive(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    give_up = time.monotonic() + 20
    while any(map(alive, processes)) and time.monotonic() < give_up:
        time.sleep(0.05)
    return [process.cmdline() for process in processes if alive(process)]


class Command:
    """Runs `adarena` as a user does, in a folder of the test's own."""

    def __init__(self, folder):
        self.folder = folder

    def line(self, *arguments):
        return [sys.executable, "-P", "-m", "adarena_cli", *map(str, arguments)]

    def __call__(self, *arguments, check=True):
        done = subprocess.run(
            self.line(*arguments), cwd=self.folder, capture_output=True, text=True, check=False
        )
        assert not check or done.returncode == 0, done.stderr
        return done

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json").stdout)

    def error(self, *arguments):
        """The message of a command that must fail without a traceback."""
        done = self(*arguments, check=False)
        assert done.returncode != 0
        assert "Traceback" not in done.stderr
        return done.stderr


@pytest.fixture
def adarena(tmp_path):
    return Command(tmp_path)


def pytest_xdist_setupnodes():
    """Compile the engine once, before each worker would do so for itself."""
    from adarena_server.game.game import Game
    from adarena_server.game.rules import Rules

    Game(Rules(advertisers=1), seed=0).step([None])
