import re
from pathlib import Path

import numpy as np

import adarena
import adarena_agents.pacer
from adarena.snapshot import freeze
from adarena_server.grading.grades import compare
from adarena_server.grading.similarity import similar_code
from adarena_server.results.estimates import estimate

STARTER = Path(adarena.__file__).parent / "starters/python/agent.py.template"
OWN = """
def plan(history, target):
    best, lowest = None, float("inf")
    for step, (sold, spent) in enumerate(history[-10:]):
        if sold > 0 and abs(sold - target) / max(spent, 1) < lowest:
            best, lowest = step, abs(sold - target) / max(spent, 1)
        elif not sold:
            continue
    while best is not None and history[best][1] > 2 * target:
        best = best - 1 if best else None
    return {"step": best, "error": [lowest**2, -lowest]}
"""


def compared(levels, rng, markets=32):
    luck = rng.normal(0, 50, markets)  # Shared by all, and far larger than any gap.
    means = [estimate(level + luck + rng.normal(0, 4, markets)) for level in levels]
    return compare(sorted(means, key=lambda each: -each.mean))


def test_teams_that_cannot_be_told_apart_share_a_tier():
    rows = compared([20, 20, 10, 0, 0, 0], np.random.default_rng(1))
    assert [row["tier"] for row in rows] == [1, 1, 2, 3, 3, 3]
    assert (rows[2]["best_rank"], rows[2]["worst_rank"]) == (3, 3)
    assert (rows[0]["best_rank"], rows[0]["worst_rank"]) == (1, 2)


def test_equal_teams_are_seldom_parted_and_the_leads_interval_covers():
    rng = np.random.default_rng(2)
    runs = [compared([0] * 6, rng) for _ in range(300)]
    assert np.mean([rows[-1]["tier"] > 1 for rows in runs]) < 0.05
    assert 0.93 < np.mean([abs(r["lead"]) < r["lead_ci95"] for rows in runs for r in rows]) < 0.97


def test_disguised_copies_are_flagged_and_the_starter_is_not(tmp_path):
    starter = STARTER.read_text().replace("{{ cls }}", "Ours")
    disguised = re.sub("history|lowest", lambda name: name[0][::-1], OWN).replace("10", "12")
    sources = {
        "ada": starter + OWN,
        "bob": "# All our own work.\n" + disguised + starter,
        "cy": starter,
        "cy's twin": starter,
        "di": starter.replace("1.2", "1.3"),
        "eve": Path(adarena_agents.pacer.__file__).read_text().replace("Pacer", "Ours"),
    }
    teams = {}
    for name, source in sources.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "agent.py").write_text(source)
        teams[name] = freeze(tmp_path / name, tmp_path / "snapshots")
    flagged = {(pair.agent, pair.other) for pair in similar_code(teams)}
    assert flagged == {("ada", "bob"), ("eve", "built-in pacer")}
    handed_out = [tmp_path / "ada" / "agent.py"]
    assert [pair.agent for pair in similar_code(teams | {"al": teams["ada"]}, handed_out)] == [
        "eve"
    ]
