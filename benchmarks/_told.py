"""A neural bidder that is told what no report shows: today's users, and the price of each slot."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from adarena import LEVELS, QUERIES, BatchReport, value_per_click
from adarena.arithmetic import SEARCHED_BY
from adarena.batch import BatchInfo
from adarena.loading import load_agent
from adarena.report import Floats, Ints
from adarena_agents.evolved import shipped
from adarena_agents.evolved.neural import USUAL_SHARE, Neural
from adarena_agents.evolved.signals import FIGURES, QUERY_INPUTS, USUAL_SEARCHES, Decision
from adarena_agents.evolved.strategy import split
from adarena_lab.evolution.league.league import League
from adarena_lab.evolution.league.learning import gradients
from adarena_lab.evolution.recipe import Recipe
from adarena_lab.evolution.trainer import CANDIDATE
from adarena_server.game.batch import GameBatch
from adarena_server.game.rules import Rules
from adarena_server.game.seeds import derive_seed
from adarena_server.referee.records import Fixture
from adarena_server.referee.runner import Runner
from adarena_server.results.estimates import interval

# The truth takes the place of these inputs, so that the network keeps its shape.
OLDEST = [QUERY_INPUTS.index(f"{figure}, 4 days ago") for figure in FIGURES]
PLACES = 5  # The rivals' bids that it is told, from the highest.


class Told(Neural):
    """`truths` holds a table of `truth` for each day so far."""

    def __init__(self, genes: Floats, games: BatchInfo, truths: Sequence[Floats]) -> None:
        super().__init__(genes, games)
        update = self.signals.update

        def tell(reports: BatchReport, yesterday: Decision, today: Decision) -> None:
            update(reports, yesterday, today)
            self.signals.by_query[OLDEST] = truths[reports.day]

        self.signals.update = tell


def truth(played: GameBatch, games: Ints, seats: Ints, usual_bids: Floats) -> Floats:
    """`[input, row, query]`: this morning's users by state, and the bids that would tie today."""
    worlds, rows = played._worlds, np.arange(len(games))
    shares = SEARCHED_BY / SEARCHED_BY.sum(axis=1, keepdims=True)
    users = shares @ worlds["users"][games] / (USUAL_SEARCHES * played.rules.population)
    buyers = users[:, QUERIES, 2 + np.array(LEVELS)]
    crowds = np.stack([*users[..., 1:5].transpose(2, 0, 1), buyers])

    offers, pages = worlds["offers"][:, : played.rules.advertisers], worlds["pages"]
    weights = offers["weight"][games]
    rivals = played.history.bid[games, played.day] * weights / weights[rows, seats, None]
    rivals[rows, seats] = 0
    reserves = np.stack([pages["regular_reserve"][games], pages["promoted_reserve"][games]])
    reserves /= offers["reserve_weight"][games, seats]
    ties = np.maximum(-np.sort(-rivals, axis=1)[:, :PLACES].swapaxes(0, 1), reserves[0])
    prices = np.log(np.concatenate([ties, reserves]) / usual_bids).clip(-2, 2)
    return np.concatenate([0.7 * np.log(crowds + 0.05), 2 * prices])


class ToldLeague(League):
    """The shipped genome learns to use the truth, in four seats among copies that lack it."""

    def __init__(self, generations: int) -> None:
        recipe = Recipe.of(seed=1, start=shipped(), opponents=["evolved"], generations=generations)
        super().__init__(recipe)
        self.leader = self.leader.copy()
        split(self.leader, Neural.blocks)[0][:, OLDEST] = 0
        self._evolved = load_agent("evolved")

    def gain(self, markets: int, seed: int) -> str:
        """Over `evolved` in the same seat, among seven of it."""
        fixtures = [trial.fixture for trial in self.draw(markets, seed, seats=1, past=0)]
        told, plain = [], []
        for start in range(0, markets, 32):
            some = fixtures[start : start + 32]
            runner, places, _ = self._play_told(self.leader, some)
            untold = Runner(Rules(), some, [[self._evolved] * len(f.agents) for f in some])
            untold.play_here()
            told += [runner.games.balances[place] for place in places]
            plain += [untold.games.balances[place] for place in places]
        mean, width = interval(np.subtract(told, plain) / np.mean(plain))
        return f"{mean:+.1%} ± {width:.1%}"

    def _play(self, _: object, update: int, leader: Floats) -> tuple[list[Floats], float]:
        seed = derive_seed(self.recipe.seed, "training", update)
        drawn = self.draw(self.recipe.population, seed, self.recipe.seated, past=0)
        runner, places, truths = self._play_told(leader, [trial.fixture for trial in drawn])
        records = [runner.record(game) for game in range(len(drawn))]
        rng, network = np.random.default_rng(seed), partial(Told, truths=truths)
        [slope] = gradients(Rules(), records, [(leader, places)], rng, network)
        return [slope, 0 * slope], 0.0

    def _play_told(
        self, genes: Floats, fixtures: Sequence[Fixture]
    ) -> tuple[Runner, list[tuple[int, int]], list[Floats]]:
        """The finished games, the candidate's places in them, and what it was told."""
        fixtures = [replace(each, params=()) for each in fixtures]
        seated = [[None if a == CANDIDATE else self._evolved for a in f.agents] for f in fixtures]
        runner = Runner(Rules(), fixtures, seated)
        games, seats = np.nonzero([[a == CANDIDATE for a in f.agents] for f in fixtures])
        played, places, truths = runner.games, list(zip(games, seats, strict=True)), []
        infos, rows = BatchInfo([played.infos[g][s] for g, s in places]), played.rows(places)
        network = Told(genes[None], infos, truths)
        usual_bids = USUAL_SHARE * infos.by_specialty(value_per_click)
        while not played.over:
            truths.append(truth(played, games, seats, usual_bids))
            played.order(rows, network.bid(played.reports(rows)))
            runner.step()
        return runner, places, truths
