"""The engine against figures measured on the original server. See docs/game.md."""

import json
from pathlib import Path

import numpy as np
import pytest

from adarena_server.game.scenario import load_scenario
from adarena_server.game.simulation import simulate

REFERENCE = Path(__file__).with_name("reference")
NAMES = ["plain", "query-limits", "rules-2009", "sparse", "targeted-promoted", "total-limits"]
GAMES = 100


def compare(name, **changes):
    """Each cell's z; and our users by day, and the original's."""
    expected = json.loads((REFERENCE / f"{name}.expected.json").read_text())
    scenario = load_scenario(REFERENCE / f"{name}.json")
    result = simulate(scenario._replace(rules=scenario.rules.replace(**changes)), GAMES, seed=0)
    assert result.totals.keys() == expected["mean"].keys()
    z = []
    for key, ours in result.totals.items():
        mean, sd = np.array(expected["mean"][key]), np.array(expected["sd"][key])
        error = np.sqrt(sd**2 / expected["games"] + ours.sd**2 / GAMES)
        used = (mean != 0) | (ours.mean != 0)
        z += list(((ours.mean - mean) / np.maximum(error, 0.05))[used])
    error = result.users.sd * np.sqrt(1 / expected["games"] + 1 / GAMES)
    users = (result.users.mean - expected["users_by_day"]) / np.maximum(error, 0.05)
    return np.array(z), users


def matches(z):
    return np.sqrt(np.mean(z**2)) < 1.6 and np.abs(z).max() < 5


@pytest.mark.parametrize("name", NAMES)
def test_totals_and_users_match_the_original(name):
    totals, users = compare(name)
    assert matches(totals)
    assert matches(users)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("targeted-promoted", {"capacity_discount": 0.995}),
        ("targeted-promoted", {"targeting_effect": 0.45}),
        ("query-limits", {"position_samples": 0}),
    ],
    ids=str,
)
def test_the_comparison_notices_a_slightly_wrong_rule(name, change):
    totals, _ = compare(name, **change)
    assert not matches(totals)
