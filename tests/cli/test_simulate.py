import json
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
REFERENCE = ROOT / "tests" / "server" / "game" / "reference"


def test_json_is_shaped_like_the_reference_figures(adarena):
    result = adarena.json("simulate", REFERENCE / "rules-2009.json", "--games", 8, "--seed", 1)
    expected = json.loads((REFERENCE / "rules-2009.expected.json").read_text())
    assert (result["games"], result["seed"]) == (8, 1)
    for part in ("mean", "sd"):
        assert result[part].keys() == expected[part].keys()
        assert np.shape(list(result[part].values())) == (9, 8, 16)
    assert np.shape(result["users_by_day"]) == (60, 6)
    assert np.sum(result["mean"]["cost"]) == pytest.approx(np.sum(expected["mean"]["cost"]), 0.01)


@pytest.mark.parametrize(("games", "margin"), [(1, "-"), (5, "±")])
def test_the_table_has_a_row_for_each_seat(adarena, games, margin):
    lines = adarena("simulate", ROOT / "examples" / "scenario.json", "--games", games).stdout
    rows = [line.split() for line in lines.splitlines() if line.strip()[:1].isdigit()]
    assert [(row[0], row[-1][0]) for row in rows] == [(seat, margin) for seat in "012"]


def test_a_missing_file_is_named(adarena):
    assert "cannot read nowhere.json" in adarena.error("simulate", "nowhere.json")
