import json
import re
import shutil
from collections import Counter
from contextlib import nullcontext
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from adarena.loading import load_agent
from adarena_agents.evolved import Genome, shipped
from adarena_lab.evolution import trials
from adarena_lab.evolution.coordinator import Coordinator
from adarena_lab.evolution.journal import GENERATIONS, Journal, Run
from adarena_lab.evolution.recipe import Recipe
from adarena_lab.evolution.subjects import TunedSettings
from adarena_lab.evolution.trainer import CANDIDATE
from adarena_lab.evolution.trials import Rival
from adarena_protocol.errors import UserError
from adarena_server.game.rules import Rules
from adarena_server.referee.records import Fault, GameRecord, SeatResult
from adarena_server.referee.runner import play_here

STORED = Path(__file__).parent / "data" / "run"
BLANK = SeatResult("", 0, 0, 450, "pg", "tv", 1, 1, 1, 0, 0, (), None, None, ())


class Pretend:
    """Games in which a seat earns its `skill`, plus a great deal of luck. They end out of order."""

    def __init__(self):
        self.played = []

    def __call__(self, fixtures):
        self.played += fixtures
        return [self.record(fixture) for fixture in reversed(fixtures)]

    def record(self, fixture):
        luck = np.random.default_rng(fixture.seed).normal(0, 1000, 8)
        seats = [
            BLANK._replace(agent=name, score=params.get("skill", 0) + lucky)
            for name, params, lucky in zip(fixture.agents, fixture.params, luck, strict=True)
        ]
        return GameRecord(fixture, None, seats, None)


class Spoiling(Pretend):
    """The agent fails in the first few games."""

    def __init__(self, agent, kind, games):
        super().__init__()
        self.agent, self.fault, self.games = agent, Fault(3, 9, kind, "signal 9"), games

    def record(self, fixture):
        record = super().record(fixture)
        self.games -= 1
        spoilt = {"score": -1e6, "faults": (self.fault,)} if self.games >= 0 else {}
        seats = [s._replace(**spoilt) if s.agent == self.agent else s for s in record.seats]
        return replace(record, seats=seats)


def some_trials(count=4, seats=1, seed=0):
    return trials.draw_trials(Rules(), count, seed, "me", seats, [Rival("rival", {})])


def skills(count):
    return [{"skill": skill} for skill in range(count)]


def finish(recipe, folder, play, on_generation=lambda: None):
    coordinator, journal = Coordinator(recipe), Journal(folder)
    with journal.claim(Run(version=1, origin="", recipe=recipe, agents=[])) as run:
        outcome = coordinator.finish(run, journal, play, lambda *_: nullcontext(on_generation))
    return coordinator, outcome


def real(recipe):
    specs = {entry.name: entry.spec for entry in Coordinator(recipe).roster}
    load = cache(lambda name: load_agent(specs[name]))
    return lambda fixtures: [
        play_here(recipe.rules, each, [*map(load, each.agents)]) for each in fixtures
    ]


def test_shared_seeds_cancel_luck_exactly():
    fitness = trials.paired_fitness(Pretend(), some_trials(), skills(6))
    assert fitness - fitness[0] == pytest.approx(range(6))


@given(candidates=st.integers(8, 40), seats=st.integers(2, 4), seed=st.integers(0, 99))
def test_no_seat_is_luckier_than_another(candidates, seats, seed):
    fitness = trials.paired_fitness(Pretend(), some_trials(2, seats, seed), [{}] * candidates, seed)
    assert len(fitness) == candidates
    assert np.ptp(fitness) < 1e-6


def test_every_open_seat_has_each_capacity_in_a_block():
    block = some_trials(seats=4)
    for place in range(4):
        had = [trial.fixture.capacities[trial.seats[place]] for trial in block]
        assert sorted(had) == [300, 450, 450, 600]


def test_a_race_halves_the_field_and_finds_the_best():
    play, heats = Pretend(), [some_trials(seed=seed) for seed in range(3)]
    field, played = [{"skill": s} for s in (3, 1, 0, 5, 2, 7, 6, 4)], []
    assert trials.race(play, heats, field, lambda: played.append(len(play.played))) == 5
    assert played == [4 * 8, 4 * (8 + 4), 4 * (8 + 4 + 2)]


@pytest.mark.parametrize("agent", ["me", "rival"])
@pytest.mark.parametrize("kind", ["died", "late", "absent"])
def test_a_disturbed_game_is_played_again_and_never_scored(agent, kind):
    play = Spoiling(agent, kind, games=3)
    fitness = trials.paired_fitness(play, some_trials(), skills(2))
    assert fitness.tolist() == trials.paired_fitness(Pretend(), some_trials(), skills(2)).tolist()
    assert len(play.played) == 8 + 3


def test_a_candidate_is_scored_for_its_own_errors():
    play = Spoiling("me", "error", games=1)
    assert trials.paired_fitness(play, some_trials(), skills(2)).min() < -1e5
    assert len(play.played) == 8


def test_a_candidate_that_always_dies_stops_the_run_but_a_rival_does_not(caplog):
    with pytest.raises(UserError, match=r"me failed in all 4 tries.*signal 9"):
        trials.paired_fitness(Spoiling("me", "died", 99), some_trials(), skills(2))
    fitness = trials.paired_fitness(Spoiling("rival", "died", 99), some_trials(), skills(2))
    assert fitness[1] > fitness[0]
    assert "rival failed" in caplog.text


def test_the_thesis_preset_plays_nine_games_of_eight_genomes(tmp_path):
    assert Recipe.of("thesis", seed=1).training_games == 3600
    play = Pretend()
    coordinator, outcome = finish(Recipe.of("thesis", seed=1, generations=1), tmp_path, play)
    training = play.played[:9]
    assert {fixture.agents for fixture in training} == {(CANDIDATE,) * 8}
    assert len({fixture.seed for fixture in training}) == coordinator.games == 9
    scores = Counter()
    for record in Pretend()(training):
        for params, score in zip(record.fixture.params, record.scores, strict=True):
            scores[tuple(Genome.parse(params["genome"]).genes)] += score / 3
    assert sorted(coordinator.fitness[0]) == pytest.approx(sorted(scores.values()))
    assert tuple(outcome.genes) == scores.most_common(1)[0][0]


@pytest.mark.parametrize("preset", ["wide", "thesis"])
def test_the_reported_games_are_those_played_and_held_out_seeds_stay_so(tmp_path, preset):
    play = Pretend()
    run, _ = finish(Recipe.of(preset, seed=1, generations=11, population=10), tmp_path, play)
    held_out = {fixture.seed for fixture in play.played[-4:]}
    assert len(play.played) == run.games + run.held_out_games
    assert sum(fixture.seed in held_out for fixture in play.played) == run.held_out_games
    assert list(run.held_out) == [1, 10, 11]


def test_past_candidates_return_as_opponents(tmp_path):
    run, _ = finish(Recipe.of("wide", seed=1, generations=2, population=8), tmp_path, Pretend())
    seated = [p for trial in run.draw(8, 0, 4, past=3) for p in trial.fixture.params if p]
    assert {tuple(Genome.parse(p["genome"]).genes) for p in seated} <= set(map(tuple, run.fittest))
    assert seated


@pytest.mark.parametrize("preset", ["wide", "thesis"])
@pytest.mark.parametrize("advertisers", [2, 3, 4, 8, 12])
def test_a_named_opponent_is_trained_against_at_a_table_of_any_size(preset, advertisers):
    recipe = Recipe.of(preset, seed=1, rules=Rules(advertisers=advertisers), opponents=["pacer"])
    games = Coordinator(recipe).draw(4, 0, recipe.seated, 0)
    assert all("pacer" in trial.fixture.agents for trial in games)


def test_an_opponent_that_raises_is_reported_once(tmp_path, caplog):
    recipe = Recipe.of("wide", seed=1, generations=2, population=4, opponents=["pacer"])
    finish(recipe, tmp_path, Spoiling("pacer", "error", 99))
    assert caplog.text.count("pacer failed on day 3") == 1


def test_the_latest_leader_is_kept_until_there_is_a_winner(tmp_path):
    seen = set()
    recipe = Recipe.of("thesis", seed=1, generations=4, optimiser="cmaes")
    finish(recipe, tmp_path, Pretend(), lambda: seen.add((tmp_path / "latest.json").read_text()))
    assert len(seen) == 4
    assert (tmp_path / "best.json").read_text() in seen
    assert not (tmp_path / "latest.json").exists()


def test_a_command_never_takes_two_seats():
    run = Coordinator(Recipe.of("thesis", seed=1, opponents=["mine=classic:true"]))
    for trial in run.draw(4, 0, run.recipe.seated, 0):
        assert Counter(trial.fixture.agents) == {CANDIDATE: 7, "mine": 1}
    for trial in run.draw(4, 0, 1, 0):
        assert Counter(trial.fixture.agents) == {CANDIDATE: 1, "mine": 1, "dummy": 6}


@pytest.mark.parametrize("optimiser", ["cmaes", "marleda"])
def test_a_journal_cut_anywhere_resumes_to_the_same_bytes(tmp_path, optimiser):
    recipe = Recipe.of("wide", seed=3, generations=4, population=8, optimiser=optimiser)
    _, expected = finish(recipe, tmp_path, Pretend())
    whole, journal = (tmp_path / GENERATIONS).read_bytes(), Journal(tmp_path)
    for cut in (0, 10, whole.index(b"\n"), whole.index(b"\n") + 1, len(whole) // 2, len(whole)):
        (tmp_path / GENERATIONS).write_bytes(whole[:cut])
        journal.save(journal.run().model_copy(update={"outcome": None}))
        assert finish(recipe, tmp_path, Pretend())[1] == expected
        assert (tmp_path / GENERATIONS).read_bytes() == whole


def test_tuning_finds_a_better_setting_in_real_games(tmp_path):
    recipe = Recipe.of(
        seed=1,
        rules=Rules(days=20),
        agent="value@fraction=0.9",
        ranges={"fraction": (0.1, 0.9)},
        population=8,
        generations=6,
    )
    run, outcome = finish(recipe, tmp_path, real(recipe))
    assert run.subject.params(outcome.vector)["fraction"] < 0.6
    assert outcome.held_out > run.held_out[1]


def test_settings_keep_their_kind_and_their_company(tmp_path):
    path = tmp_path / "mine.py"
    path.write_text(
        "from adarena import Agent\n"
        "class Mine(Agent):\n"
        "    days, share, label = 3, 1, 'a'\n"
        "    def bid(self, report): ...\n"
    )
    settings = TunedSettings(f"{path}@label=b", {"days": (1, 5), "share": (0.5, 1)})
    assert settings.start.tolist() == [0, 1]
    tuned = load_agent(settings.spec(np.array([0.6, 0])))
    assert tuned.params == {"label": "b", "days": 4, "share": 0.75}
    for name, message in (("label", "not a number"), ("typo", "no setting 'typo'")):
        with pytest.raises(UserError, match=message):
            TunedSettings(str(path), {name: (0, 1)})


def test_parameters_of_init_are_tuned_too(tmp_path):
    path = tmp_path / "mine.py"
    path.write_text(
        "from adarena import Agent\n"
        "class Mine(Agent):\n"
        "    def __init__(self, days=3, share=None): ...\n"
        "    def bid(self, report): ...\n"
    )
    settings = TunedSettings(f"{path}@share=0.25", {"days": (1, 5), "share": (0, 1)})
    assert settings.params(settings.start) == {"days": 3, "share": 0.25}
    assert settings.params(np.array([0.6, 0.6])) == {"days": 4, "share": 0.8}


def test_a_folder_is_never_taken_over(tmp_path):
    recipe = Recipe.of("wide", seed=1, generations=1, population=4)
    (tmp_path / "best.json").write_text("mine")
    with pytest.raises(UserError, match="would overwrite"):
        finish(recipe, tmp_path, Pretend())
    assert (tmp_path / "best.json").read_text() == "mine"

    def intrude():
        with pytest.raises(UserError, match="is using"):
            finish(recipe, tmp_path / "run", Pretend())

    finish(recipe, tmp_path / "run", Pretend(), intrude)
    with pytest.raises(UserError, match="differs in seed"):
        finish(recipe.model_copy(update={"seed": 2}), tmp_path / "run", Pretend())


def test_a_run_that_failed_before_its_first_generation_makes_way(tmp_path):
    recipe = Recipe.of("wide", seed=1, generations=1, population=4)
    with pytest.raises(UserError, match="failed"):
        finish(recipe, tmp_path, Spoiling(CANDIDATE, "died", 99))
    finish(recipe.model_copy(update={"seed": 2}), tmp_path, Pretend())
    assert Journal(tmp_path).run().recipe.seed == 2


def resumed(folder):
    journal = Journal(folder)
    coordinator = Coordinator(journal.run().recipe)
    coordinator.resume(journal)
    return coordinator


def test_a_stored_run_of_version_1_opens():
    coordinator, best = resumed(STORED), json.loads((STORED / "best.json").read_text())
    assert list(coordinator.held_out) == [1, 2]
    assert coordinator.subject.params(Journal(STORED).run().outcome.vector) == best["settings"]


@pytest.mark.parametrize(
    "damage",
    [
        lambda lines: lines[1:],
        lambda lines: [lines[0], b"\0\0\0\n"],
        lambda lines: [lines[0].replace(b"[[", b"[[0.5,")],
        lambda lines: [lines[0].replace(b'"fitness":[', b'"fitness":[1,')],
        lambda lines: [re.sub(rb"\[\[[^,\]]*", b"[[1e99", lines[0])],
        lambda lines: [re.sub(rb'"held_out":[^}]*', b'"held_out":null', lines[0])],
        lambda lines: [*lines, lines[1].replace(b'"number":2', b'"number":3')],
    ],
)
def test_a_damaged_journal_is_named(tmp_path, damage):
    path = shutil.copytree(STORED, tmp_path / "run") / GENERATIONS
    path.write_bytes(b"".join(damage(path.read_bytes().splitlines(keepends=True))))
    with pytest.raises(UserError, match=str(path.parent)):
        resumed(path.parent)


def test_a_finished_run_without_its_generations_says_so(tmp_path):
    recipe = Recipe.of("wide", seed=1, generations=1, population=4)
    finish(recipe, tmp_path, Pretend())
    (tmp_path / GENERATIONS).unlink()
    with pytest.raises(UserError, match="lost generations"):
        finish(recipe, tmp_path, Pretend())


@given(place=st.floats(0, 1, exclude_max=True), junk=st.binary(max_size=4), which=st.booleans())
def test_a_mangled_run_opens_or_is_refused(tmp_path_factory, place, junk, which):
    folder = shutil.copytree(STORED, tmp_path_factory.mktemp("fuzz") / "run")
    path = folder / (GENERATIONS if which else "run.json")
    content = path.read_bytes()
    at = int(place * len(content))
    path.write_bytes(content[:at] + junk + content[at + 1 :])
    try:
        assert len(resumed(folder).fitness) <= 2
    except UserError as error:
        assert str(error)


def test_a_finished_run_is_extended_on_the_same_held_out_games(tmp_path):
    recipe = Recipe.of("wide", seed=1, generations=2, population=8)
    longer, play = recipe.model_copy(update={"generations": 40}), Pretend()
    _, first = finish(recipe, tmp_path, play)
    before, held_out = (tmp_path / GENERATIONS).read_bytes(), play.played[-4:]
    run, second = finish(longer, tmp_path, play)
    assert (tmp_path / GENERATIONS).read_bytes().startswith(before)
    assert list(run.held_out) == [1, 2, 10, 20, 30, 40]
    assert [each.seed for each in play.played[-4:]] == [each.seed for each in held_out]
    assert json.loads((tmp_path / "best.json").read_text())["genes"] == second.genes != first.genes
    with pytest.raises(UserError, match="differs in generations"):
        finish(recipe, tmp_path, play)


def test_a_population_starts_around_a_given_genome():
    start = Genome(version=1, encoding="wide", genes=[0.5] * 65)
    first = Coordinator(Recipe.of(seed=1, start=start)).optimiser.ask()
    assert first.mean() == pytest.approx(0.5, abs=0.03)


def test_a_population_keeps_what_a_trained_network_knows():
    coordinator = Coordinator(Recipe.of(seed=1, start=shipped(), optimiser="ga", population=4))
    genomes = coordinator.optimiser.ask()
    coordinator.optimiser.tell(genomes, np.arange(4.0))
    assert np.corrcoef(shipped().genes, coordinator.optimiser.ask())[0].min() > 0.99


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"encoding": "tree"}, "no encoding 'tree'; give roi"),
        ({"optimiser": "sgd"}, "no optimiser 'sgd'; give league"),
        ({"optimiser": "league", "encoding": "wide"}, "neural genomes only"),
        ({"optimiser": "cmaes", "encoding": "neural"}, "at most 1,000 genes"),
        ({"optimiser": "no_such_module:Mine"}, "cannot load the optimiser"),
        ({"optimiser": "json:JSONDecoder"}, "not a subclass"),
        ({"encoding": "adarena_agents.value:Value"}, "cannot be an encoding"),
        ({"encoding": "wide", "other_rules": ["tac2009"]}, "only a league"),
    ],
)
def test_a_recipe_that_cannot_work_says_why(changes, message):
    with pytest.raises(UserError, match=message):
        Coordinator(Recipe.of(seed=1, **changes))
