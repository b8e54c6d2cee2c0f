import shlex
import sys

import pytest

CONNECT = f"classic:{shlex.quote(sys.executable)} -m adarena_cli connect {{}} --url "
URL = "tact://{name}:{password}@{host}:{port}"


def classic(agent):
    return CONNECT.format(agent) + URL


@pytest.fixture
def options(tmp_path):
    (tmp_path / "short.toml").write_text('base = "tac2009"\ndays = 8\n')
    return "--rules", "short.toml", "--games", 4, "--seed", 5, "--workers", 1, "--deadline", 60


def scores(result):
    return {row["agent"]: (row["mean"], row["missed"]) for row in result["standings"]}


def test_classic_seats_beside_mqtt_ones_score_as_they_do_in_process(adarena, options):
    mixed = f"a={classic('value')}", f"b={classic('margin')}", "pacer"
    here = "a=value", "b=margin", "pacer", "--in-process"
    result = scores(adarena.json("tournament", *mixed, *options))
    assert result == scores(adarena.json("tournament", *here, *options))
    assert result["a"][0] > 0
    assert result["a"][1] == 0


def test_client_that_exits_after_each_game_misses_nothing(adarena, options, tmp_path):
    """As QuakTAC does, with the settings that it comes with."""
    (tmp_path / "once.py").write_text(
        "import os\n"
        "from adarena import Agent, Bids\n"
        "class Once(Agent):\n"
        "    def bid(self, report): return Bids(bid=1.0)\n"
        "    def finish(self, report): os._exit(1)\n"
    )
    result = adarena.json("tournament", f"once={classic('once.py')}", *options)
    assert scores(result)["once"][1] == 0
