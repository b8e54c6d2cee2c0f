import json
import re
import subprocess
import time
from pathlib import Path

import psutil
import pytest
from distributed import LocalCluster

from adarena_agents.evolved import Genome
from adarena_cli.evolve import _ranges
from adarena_lab.evolution.recipe import Recipe
from adarena_lab.evolution.runs import Venue, evolve
from adarena_lab.evolution.studies import recipes, thesis
from adarena_lab.evolution.studies.study import Study
from adarena_protocol.errors import UserError
from adarena_server.game.rules import Rules

RULES = Rules(days=12, population=2000)
RECIPE = Recipe.of("wide", seed=5, rules=RULES, generations=12, population=8, opponents=["value"])
OPTIONS = ("--rules", "short.toml", "--generations", 12, "--population", 8, "--against", "value")
OPTIONS += ("--encoding", "wide")
HERE = Venue(in_process=True, workers=1, deadline=60)


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    return evolve(RECIPE, tmp_path_factory.mktemp("expected"), HERE, origin="<b>origin</b>")


def journal(folder):
    path = folder / "generations.jsonl"
    return path.read_bytes() if path.exists() else b""


def wait_for_generations(process, folder, count):
    while journal(folder).count(b"\n") < count:
        assert process.poll() is None
        time.sleep(0.01)


def is_agent(process):
    """Built-in bidders are forks of one parent, or else have interpreters of their own."""
    last = "".join(process.cmdline()[-1:])
    return ("forkserver" in last or last == "evolved") and not process.children()


def test_deaths_of_agents_and_of_the_command_change_nothing(adarena, tmp_path, expected):
    """Spawned clients play the first generations, and the rest are played in-process."""
    (tmp_path / "short.toml").write_text("days = 12\npopulation = 2000\n")
    command = ("evolve", *OPTIONS, "--out", "run", "--deadline", 60, "--workers", 1)
    with subprocess.Popen(adarena.line(*command, "--seed", 5), cwd=tmp_path) as process:
        try:
            wait_for_generations(process, tmp_path / "run", 1)
            family = psutil.Process(process.pid).children(recursive=True)
            agents = [child for child in family if is_agent(child)]
            assert agents
            for agent in agents:
                agent.kill()
            wait_for_generations(process, tmp_path / "run", 4)
        finally:
            process.kill()
    assert not (tmp_path / "run" / "best.json").exists()

    result = adarena.json(*command, "--in-process")
    assert (result["generations"], result["games"], result["seed"]) == (12, 120, 5)
    assert journal(tmp_path / "run") == journal(expected.folder)
    best = Genome.parse(json.loads((tmp_path / result["best"]).read_text()))
    assert best.genes == expected.outcome.genes
    assert best.origin.startswith("adarena evolve --rules short.toml --seed 5 --generations 12")
    assert "differs in generations" in adarena.error(*command, "--generations", 11)


def test_a_cluster_that_loses_a_worker_gives_the_same_run(adarena, tmp_path, expected):
    (tmp_path / "short.toml").write_text("days = 12\npopulation = 2000\n")
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster:
        where = ("--in-process", "--deadline", 60, "--cluster", cluster.scheduler_address)
        line = adarena.line("evolve", *OPTIONS, "--seed", 5, "--out", "run", *where)
        with subprocess.Popen(line, cwd=tmp_path) as process:
            wait_for_generations(process, tmp_path / "run", 2)
            psutil.Process(cluster.workers[0].pid).kill()
    assert process.returncode == 0
    assert journal(tmp_path / "run") == journal(expected.folder)
    assert json.loads((tmp_path / "run/best.json").read_text())["genes"] == expected.outcome.genes


def test_the_report_has_its_pictures_and_keeps_text_as_text(expected):
    page = expected.report.read_text()
    assert re.findall(r'<img alt="([^"]+)" src="data:image/png;base64,iVBOR', page) == [
        "Fitness and held-out score by generation",
        "The genes as a heat map",
    ]
    assert "None: no pair of genes reached" in page  # Twelve generations learn nothing of the kind.
    assert "&lt;b&gt;origin" in page


def test_a_finished_run_plays_nothing_and_restores_its_winner(expected):
    before = expected.best.read_bytes()
    expected.best.unlink()
    assert evolve(RECIPE, expected.folder, venue=object()).best.read_bytes() == before


def test_tuning_prints_an_agent_and_notices_an_edit(adarena, tmp_path):
    source = (
        "from adarena import Agent, Bids\n"
        "print('hello')\n"
        "class Flat(Agent):\n"
        "    price = 1.0\n"
        "    def bid(self, report): return Bids(bid=self.price)\n"
    )
    (tmp_path / "flat.py").write_text(source)
    command = ("evolve", "--agent", "flat.py", "--tune", "price=0.5:2", "--out", "run")
    command += ("--generations", 1, "--population", 4, "--in-process", "--workers", 1)
    result = adarena.json(*command)
    price = json.loads((tmp_path / result["best"]).read_text())["settings"]["price"]
    assert result["agent"] == f"flat.py@price={price}"
    assert "heat map" not in (tmp_path / result["report"]).read_text()
    (tmp_path / "flat.py").write_text(source.replace("self.price", "2 * self.price"))
    assert "agent's file" in adarena.error(*command)


@pytest.mark.parametrize(
    ("tune", "message"),
    [
        (["pace"], "KEY=LOW:HIGH"),
        (["pace=1,5:2"], "KEY=LOW:HIGH"),
        (["pace=2:1"], "must rise"),
        (["pace=0:inf"], "finite"),
        (["pace=0:1", "pace=1:2"], "twice"),
        ([], "needs an agent and a range"),
    ],
)
def test_bad_ranges_are_explained(tune, message):
    with pytest.raises(UserError, match=message):
        Recipe.of(seed=1, agent="pacer", ranges=_ranges(tune))


def test_the_thesis_study_makes_every_figure_and_table(tmp_path):
    study = Study(tmp_path, repeats=1, seed=1, venue=HERE)
    with study.claim():
        study.publish(findings := thesis.reproduce(study, generations=1, games=4))
    assert sorted(path.name for path in tmp_path.glob("*.png")) == [
        f"figure-6.{number}.png" for number in (1, 2, 3)
    ]
    assert all(f"## Table 6.{n}" in (tmp_path / "study.md").read_text() for n in (2, 3, 4))
    *shares, both = (share.mean for share in findings.figures["revenue_share"].values())
    assert (sum(shares), both) == pytest.approx((100, shares[-1] + shares[-2]))
    assert any(1 <= place.mean <= 5 for place in findings.figures["position"].values())


def test_the_optimisers_are_compared_at_equal_games(tmp_path):
    study = Study(tmp_path, repeats=1, seed=1, venue=HERE)
    findings = recipes.optimisers(study, RECIPE.model_copy(update={"generations": 1}), games=2)
    assert list(findings.figures["score"]) == ["marleda", "independent", "ga", "cmaes"]
    assert findings.figures["games_per_run"] == 8 + 24


def test_the_open_questions_are_set_against_the_thesis(tmp_path):
    study = Study(tmp_path, repeats=1, seed=1, venue=HERE)
    findings = recipes.open_questions(study, generations=1, games=2)
    score, gap = findings.figures["score"], findings.figures["gap"]
    assert gap["ga"].mean == 0  # The first generation is drawn alike.
    assert gap["roi-position"].mean == score["roi-position"].mean - score["thesis"].mean != 0


def test_a_users_own_optimiser_and_encoding_plug_in(adarena, tmp_path):
    (tmp_path / "short.toml").write_text("days = 12\npopulation = 2000\n")
    (tmp_path / "mine.py").write_text(
        "from adarena import Agent, Bids\n"
        "from adarena_lab.evolution.optimisers import Optimiser\n"
        "class Flat(Agent):\n"
        "    genes = [0.9, 0.9]\n"
        "    def bid(self, report): return Bids(bid=10 * (1 + self.genes[0]))\n"
        "class Climb(Optimiser):\n"
        "    best = 0.9\n"
        "    def propose(self, rng): return rng.normal(self.best, 0.3, (4, 2))\n"
        "    def learn(self, ranked, rng): self.best = ranked[0]\n"
        "    def best_guess(self): return self.best\n"
    )
    own = ("--encoding", "mine:Flat", "--optimiser", "mine:Climb", "--rules", "short.toml")
    small = ("--generations", 8, "--population", 4, "--seed", 1, "--in-process", "--workers", 1)
    result = adarena.json("evolve", *own, *small, "--out", "run")
    source, _, genes = result["agent"].partition("@genes=")
    assert (source, json.loads(genes)[0] < 0) == ("mine:Flat", True)
    mine = tmp_path / "mine.py"
    mine.write_text(mine.read_text().replace("(4, 2)", "(2, 4)"))
    assert "or of the optimiser" in adarena.error("evolve", *own, *small, "--out", "run")
    assert "must give (4, 2)" in adarena.error("evolve", *own, *small, "--out", "other")


def test_a_study_keeps_out_of_a_folder_with_other_files(adarena, tmp_path):
    Path(tmp_path, "study.md").write_text("mine")
    assert "other files" in adarena.error("study", "thesis", "--out", tmp_path)


def test_the_landscapes_study(adarena):
    results = adarena.json("study", "landscapes", "--runs", 1)["results"]
    found = {(r["optimiser"], r["group"]): (r["found"], r["coupled"]) for r in results}
    assert (found["marleda", 2], found["independent", 2]) == ((6, 6), (0, 6))
