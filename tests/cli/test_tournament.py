import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from adarena_server.results.store import Store
from benchmarks._hosted import until
from tests.conftest import living

BARE_CLIENT = f"exec:{sys.executable} {Path(__file__).parents[2] / 'examples/bare_client.py'}"


def scores(folder):
    with Store(folder) as store:
        return store.results("tournament")


@pytest.fixture
def leaves_no_files(monkeypatch):
    """Not under `tmp_path`, which is too long for a socket's name."""
    with tempfile.TemporaryDirectory() as folder:
        monkeypatch.setenv("TMPDIR", folder)
        yield
        until(lambda: not any(Path(folder).iterdir()), "the scratch folders to go", 20)


@pytest.mark.usefixtures("leaves_no_files")
def test_the_default_field_gives_the_same_games_over_mqtt_and_in_process(adarena, tmp_path):
    command = ("tournament", "--games", 8, "--seed", 3)
    networked = adarena.json(*command, "--out", "a")
    local = adarena.json(*command, "--out", "b", "--in-process")
    assert networked["standings"] == local["standings"]
    assert scores(tmp_path / "a") == scores(tmp_path / "b")
    means = [row["mean"] for row in networked["standings"]]
    assert means == sorted(means, reverse=True)
    assert [(row["games"], row["missed"]) for row in networked["standings"]] == [(8, 0)] * 8
    assert adarena.json("replay", "a", 5)["confirmed"]
    assert "has games 1 to 8" in adarena.error("replay", "a", 9)
    assert "a/export/scores.parquet" in adarena.json("export", "a")["files"]


def test_a_client_without_the_sdk_plays_like_the_dummy_that_it_copies(adarena):
    command = ("tournament", "--games", 6, "--seed", 1, "--in-process", "--workers", 1)
    bare, built_in = (adarena.json(*command, f"x={agent}") for agent in (BARE_CLIENT, "dummy"))
    assert bare["standings"] == built_in["standings"]


@pytest.mark.usefixtures("leaves_no_files")
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_tournament_leaves_no_process_and_resumes_to_the_same_result(
    adarena, tmp_path, how
):
    """Without --seed, and with an agent whose own child would sleep on."""
    (tmp_path / "run.sh").write_text(f"sleep 600 &\n{BARE_CLIENT.removeprefix('exec:')}\n")
    command = ("tournament", "x=exec:sh run.sh", "--games", 24, "--workers", 1)
    line = adarena.line(*command, "--out", "a")
    with subprocess.Popen(line, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        assert "1/24" in process.stderr.readline()
        family = psutil.Process(process.pid).children(recursive=True)
        assert "sleep" in [child.name() for child in family]
        process.send_signal(how)
        assert "Traceback" not in process.stderr.read()
    assert living(family) == []
    assert 0 < len(scores(tmp_path / "a")) < 24 * 8

    resumed = adarena.json(*command, "--out", "a")
    whole = adarena.json(*command, "--out", "b", "--seed", resumed["seed"], "--in-process")
    assert resumed["standings"] == whole["standings"]


def test_a_folder_that_holds_another_tournament_is_refused(adarena, tmp_path):
    agent = tmp_path / "mine.py"
    agent.write_text("from adarena_agents.value import Value\n")
    command = ("tournament", "mine.py", "--games", 2, "--seed", 1, "--in-process", "--out", "a")
    assert "mine" in adarena(*command).stdout
    before = scores(tmp_path / "a")
    assert "its seed: 1" in adarena.error(*command, "--seed", 2)
    assert "its games: 2" in adarena.error(*command, "--games", 3)
    assert "rules" in adarena.error(*command, "--rules", "tac2009")
    agent.write_text("from adarena_agents.pacer import Pacer\n")
    assert "their files" in adarena.error(*command)
    assert scores(tmp_path / "a") == before


def test_more_agents_than_seats_play_equally_often_under_a_users_rules(adarena, tmp_path):
    (tmp_path / "small.toml").write_text("days = 10\nadvertisers = 4\nslots = 2\n")
    result = adarena.json(
        "tournament", *["value"] * 6, "--games", 5, "--rules", "small.toml", "--in-process"
    )
    assert result["games"] == 6
    assert [row["games"] for row in result["standings"]] == [4] * 6


@pytest.mark.parametrize(
    ("agents", "message"),
    [
        (["valeu"], "no agent 'valeu'"),
        (["a=value", "A=pacer"], "two agents are named A"),
        (["a/b=value"], "cannot be a name"),
        (["exec:no-such-program"], "no such program"),
        (["broken.py"], "SyntaxError"),
    ],
)
def test_an_agent_that_cannot_play_at_all_is_an_error(adarena, tmp_path, agents, message):
    (tmp_path / "broken.py").write_text("def (")
    (tmp_path / "two.toml").write_text("advertisers = 2\n")
    assert message in adarena.error("tournament", *agents, "--rules", "two.toml")
