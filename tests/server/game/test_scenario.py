import json
import re
from pathlib import Path

import numpy as np
import pytest

from adarena_protocol.errors import UserError
from adarena_server.game.scenario import load_scenario
from adarena_server.game.simulation import Moments, simulate

EXAMPLE = (Path(__file__).parents[3] / "examples" / "scenario.json").read_text()


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenario")
    (folder / "short.toml").write_text("days = 3\npopulation = 200")

    def load(text=None, first=None, **changes):
        content = json.loads(EXAMPLE) | {"rules": "short.toml"}
        content["advertisers"][0] |= first or {}
        (folder / "mine.json").write_bytes((text or json.dumps(content | changes)).encode())
        return load_scenario(folder / "mine.json")

    return load


def test_the_file_sets_the_seats_the_orders_and_the_rules(load):
    scenario = load(bursts=False, first={"ads": [["flat", None]] * 16})
    history = scenario.play(0)
    assert history.bid.shape == (3, 3, 16)
    assert history.bid[:, 2, 10].tolist() == [0, 2.5, 2.5]
    assert history.ad[1, :, 11].tolist() == [3, 0, 11]
    assert history.limit[2, 2, 10:12].tolist() == [np.inf, 150]
    assert history.total_limit[1].tolist() == [np.inf, 600, np.inf]
    assert not history.bursts.any()


def test_a_file_saved_on_windows_is_the_same(load):
    assert load("\ufeff" + EXAMPLE.replace("\n", "\r\n")) == load(EXAMPLE)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"text": "{"}, "not valid JSON"),
        ({"text": "[" * 100_000}, "not valid JSON: recursion limit"),
        ({"text": "[]"}, "should be a valid dictionary"),
        ({"text": "{}"}, "squashing: Field required"),
        ({"burst": False}, "did you mean bursts"),
        ({"rules": "tac2011"}, "no rules named"),
        ({"promoted_slots": 6}, "promoted_slots cannot exceed slots"),
        ({"advertisers": []}, "advertisers: Tuple should have at least 1 item"),
        ({"first": {"bids": [1] * 15}}, "advertisers.0.bids: Tuple should have at least 16"),
        (
            {"first": {"bids": [float("nan")] * 16}},
            "advertisers.0.bids.0: Input should be a finite",
        ),
        ({"first": {"total_limit": -1}}, "advertisers.0.total_limit: Input should be greater"),
        ({"first": {"ads": [["tv", "pg"]] * 16}}, "'lioneer', 'pg' or 'flat'"),
    ],
)
def test_a_mistake_is_named(load, changes, message):
    with pytest.raises(UserError, match=re.escape(message)):
        load(**changes)


def test_the_result_does_not_depend_on_the_number_of_workers(load):
    one, three = (simulate(load(), 300, seed=1, workers=workers) for workers in (1, 3))
    assert one.profit.count == 300
    assert np.array_equal(one.totals["cost"].sd, three.totals["cost"].sd)


def test_running_moments_are_the_sample_moments():
    moments, rows = Moments(), np.random.default_rng(0).normal(1e9, 1, (50, 3))
    for row in rows:
        moments.add(row)
    assert moments.mean - 1e9 == pytest.approx(rows.mean(axis=0) - 1e9, abs=1e-5)
    assert moments.sd == pytest.approx(rows.std(axis=0, ddof=1))
