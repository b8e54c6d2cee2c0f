"""`learn` on logs whose bidders it did not write: its predictions come true, or it gives none."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

from adarena_agents.value import Value
from adarena_lab import Rules, tournament
from adarena_lab.mechanism.learner import Settings
from adarena_lab.mechanism.lesson import learn
from adarena_lab.mechanism.logs.tournaments import LoggedGames
from adarena_lab.mechanism.model.family import Mechanism, power
from adarena_lab.mechanism.model.reactions import BID, SeatAverages
from adarena_lab.mechanism.model.rerun import rerun
from adarena_lab.mechanism.rule_changes import with_reserves
from adarena_protocol.errors import UserError
from benchmarks._paced_market import PacedMarket

SAMPLE = pl.read_csv(Path(__file__).parents[3] / "examples" / "bid_log.csv")
QUICK = Settings(horizon=60)
FIELD = ["value", "margin", "pacer", "evolved"] * 2
RULES = Rules(days=25)


def played(rules, **options):
    return tournament(FIELD, games=24, seed=5, rules=rules, **options)


@pytest.fixture(scope="module")
def games():
    return LoggedGames.of(RULES, played(RULES).records)


@pytest.mark.parametrize("factor", [100, 1e6, 0.01])
def test_bids_in_another_unit_get_no_advice(factor):
    lesson = learn(SAMPLE.with_columns(pl.col("bid") * factor), QUICK)
    assert "different units" in lesson.doubts[0]
    assert (lesson.gains, lesson.present_exponent) == ({}, 1)


@pytest.mark.parametrize(("name", "noise"), [("campaign", 0), ("campaign", 0.1), ("account", 0.1)])
def test_rows_that_do_not_set_each_others_prices_get_no_advice(name, noise):
    day, keyword, broad = np.indices((20, 3, 2)).reshape(3, -1)
    bid, clicks = 1.5 + 0.2 * (keyword - broad), 120 - 80 * broad
    cost = clicks * bid * 0.6 * np.random.default_rng(0).lognormal(0, noise, len(day))
    columns = {"day": day, "keyword": keyword, name: broad, "bid": bid, "clicks": clicks}
    lesson = learn(pl.DataFrame(columns).with_columns(impressions=1500, cost=cost), QUICK)
    assert "do not set each other's prices" in lesson.doubts[0]
    assert "revenue" not in lesson.summary()


def test_publishers_log_may_name_campaigns():
    assert learn(SAMPLE.rename({"advertiser": "campaign"}), QUICK).changed


@pytest.mark.parametrize("style", ["spending", "cap"])
def test_advertisers_who_hold_their_spending_give_the_gain_back(style):
    market = PacedMarket.draw(8, (style,))
    before, rule = market.run(1, 60, seed=0), Mechanism(power(0.2))
    realised = market.run(0.2, 60, seed=0)["cost"].sum() / before["cost"].sum() - 1
    simulation = learn(before, Settings(exponent=1, horizon=60)).advice.simulation
    paced, unpaced = (
        one.revenue(rule) / one.revenue(None) - 1
        for one in (simulation, simulation.only_strategic())
    )
    assert paced == pytest.approx(realised, abs=0.02)
    assert unpaced > realised + 0.04


def test_own_model_of_bidders_decides_the_prediction():
    def model(answer):
        return Settings(model=lambda log, weights: answer, horizon=30)

    def keep_rank(yesterday):
        """Scale the bid so that the score is the same under any weights."""
        return usual * rates / yesterday.weights * np.median(yesterday.weights / rates)

    still = learn(SAMPLE, model(lambda yesterday: yesterday.bids))
    assert still.gains["clicks"].mean < -0.05
    assert still.advice.held_out.model == still.advice.held_out.no_change
    usual, rates = still.log.bids[-1], still.advice.reading.log.rates
    assert learn(SAMPLE, model(keep_rank)).advice.clicks.mean == pytest.approx(0, abs=0.01)
    with pytest.raises(UserError, match="bid nan for bidder 0"):
        learn(SAMPLE, model(lambda yesterday: yesterday.bids * np.nan))


def test_rerun_under_the_logged_rules_is_the_log(games):
    assert rerun(games, RULES, SeatAverages(games).fit()) == pytest.approx(games.totals)


class Heedful(Value):
    def bid_batch(self, reports):
        bids = super().bid_batch(reports)
        return bids._replace(bid=bids.bid * (1.5 - 0.5 * self.games.squashing[:, None]))


def test_only_agents_that_read_the_exponent_are_found_to_answer_it():
    field = ["value", "margin", "pacer", Heedful] * 2
    games = LoggedGames.of(RULES, tournament(field, games=24, seed=5, rules=RULES).records)
    reactions = SeatAverages(games).fit()
    names = np.array([record.fixture.agents for record in games.records])
    assert ((reactions.to_exponent[..., BID] != 0) == np.char.startswith(names, "Heedful")).all()
    assert reactions.to_sales[names == "margin", BID].max() < -1


def test_rerun_comes_nearer_the_live_agents_than_their_fixed_orders_do(games):
    rules, reactions = with_reserves(RULES, [1.25]), SeatAverages(games).fit()
    live = played(rules, history=False).scores["cost"].sum()
    reacting, fixed = (
        rerun(games, rules, one)[:, 0].sum() for one in (reactions, reactions.switched_off())
    )
    assert abs(reacting - live) < 0.4 * abs(fixed - live)


def test_results_are_a_log_if_they_have_their_history_and_enough_games():
    short = Rules(days=15)
    assert "at least 16 games" in learn(tournament(FIELD, games=4, rules=short)).doubts[0]
    with pytest.raises(UserError, match="history=True"):
        learn(tournament(FIELD, games=1, rules=short, history=False))
