"""A game goes the same way in a batch as alone, whatever its agents do."""

import gc
import weakref
from dataclasses import replace
from itertools import chain
from random import Random

import numpy as np
import pytest

from adarena import Agent, BatchAgent, BatchBids, Bids, Query
from adarena.batch import plays_batches
from adarena.loading import Bidder, built_ins, load_agent
from adarena.player import Player, RefusedBids
from adarena.players import Players
from adarena_protocol.messages import Bundle
from adarena_server.game.game import Game
from adarena_server.game.rules import Rules
from adarena_server.referee.records import Fixture
from adarena_server.referee.runner import Runner, play_batch, play_here
from adarena_server.referee.seats import LocalSeat

RULES = Rules(days=10, population=2000, capacities=[60, 90, 90, 120])


class Counting(BatchAgent):
    """Its bids depend on its settings, its own random numbers, and all that it has been told."""

    level = 1.0
    trouble = ""
    per_row = ("level",)
    calls = []  # noqa: RUF012

    def __init__(self):
        self._clicks = np.zeros((len(self.games), 16))

    def bid_batch(self, reports):
        self.calls.append(len(reports))
        self._clicks += reports.clicks + reports.balance[:, None] % 1
        noise = np.array([rng.random(16) for rng in self.rngs])
        bids = self.level[:, None] * (1 + noise) / (1 + self._clicks / 100)
        unlucky = (self.games.seed % 3 == 0) & (reports.day == 4)
        if self.trouble == "raise" and unlucky.any():
            raise RuntimeError("an unlucky seat")
        if self.trouble == "nan":
            bids[unlucky, Query.PG_TV] = np.nan
        return BatchBids(bids, ad=Query.PG_TV, limit=50, total_limit=3 * self.games.capacity)

    def finish_batch(self, reports):
        if self.trouble == "finish" and (self.games.seed % 3 == 0).any():
            raise RuntimeError("a bad end")


def without_times(record):
    seats = [seat._replace(response_mean=None, response_max=None) for seat in record.seats]
    return replace(record, seats=seats)


def assert_same_as_alone(rules, fixtures, bidders):
    together = list(play_batch(rules, fixtures, bidders))
    for fixture, record in zip(fixtures, together, strict=True):
        seats = [LocalSeat(bidders[name], number=fixture.number) for name in fixture.agents]
        alone = play_here(rules, fixture, seats)
        assert without_times(record) == without_times(alone)
    return together


@pytest.mark.parametrize("rules", [RULES, RULES.replace(base="tac2009", pricing="vcg")])
def test_built_in_bidders_play_a_batch_as_they_play_alone_bit_for_bit(rules):
    random, bidders = Random(1), {name: load_agent(name) for name in built_ins()}
    settings = {"value": "fraction", "margin": "gain", "pacer": "pace", "champion": "eagerness"}
    fixtures = []
    for seed in range(9):
        names = random.choices(list(bidders), k=8)
        params = [{settings[n]: random.uniform(0.2, 1)} if n in settings else {} for n in names]
        fixtures.append(Fixture(seed, seed, tuple(names), params=tuple(params)))
    assert_same_as_alone(rules, fixtures, bidders)


def test_all_of_a_bidders_seats_are_one_call_unless_a_shared_setting_differs():
    params = [{"level": 1 + seat / 8} for seat in range(7)] + [{"trouble": "none"}]
    fixtures = [Fixture(n, n, ("mine",) * 8, params=tuple(params)) for n in range(3)]
    Counting.calls.clear()
    list(play_batch(RULES, fixtures, {"mine": Bidder(Counting)}))
    assert Counting.calls == [21, 3] * RULES.days


@pytest.mark.parametrize(
    ("trouble", "reason"), [("raise", "unlucky"), ("nan", "bid nan for pg/tv"), ("finish", "end")]
)
def test_a_fault_in_one_row_costs_only_that_row(trouble, reason):
    bidders = {"mine": Bidder(Counting, {"trouble": trouble}), "value": load_agent("value")}
    fixtures = [Fixture(n, n, ("mine", "value") * 4) for n in range(3)]
    records = assert_same_as_alone(RULES, fixtures, bidders)
    faults = [fault for record in records for seat in record.seats for fault in seat.faults]
    assert 0 < len(faults) < 12
    assert all(reason in fault.reason for fault in faults)
    with pytest.raises((RuntimeError, RefusedBids), match=reason):
        list(play_batch(RULES, fixtures, bidders, catch=False))


@pytest.mark.parametrize(
    ("bids", "reason"),
    [
        (BatchBids(np.ones(15)), r"bid must have the shape \(8, 16\)"),
        (BatchBids(1.0, ad="pg/tv"), "ad must hold whole numbers"),
        (BatchBids(1.0, ad=3), "ad 3"),
        (BatchBids(total_limit=-1), "total_limit -1"),
        (Bids(1.0), "returned Bids, not BatchBids"),
    ],
)
def test_unusable_bids_are_explained(bids, reason):
    class Wrong(BatchAgent):
        def bid_batch(self, reports):
            return bids

    with pytest.raises((TypeError, ValueError), match=reason):
        list(play_batch(RULES, [Fixture(1, 1, ("a",) * 8)], {"a": Bidder(Wrong)}, catch=False))


def test_an_agent_with_state_on_its_class_never_has_two_games_at_once():
    class Beginner(Agent):
        def __init__(self):
            Beginner.clicks = 0

        def bid(self, report):
            Beginner.clicks += report.clicks.sum()
            return Bids(bid=2 / (1 + Beginner.clicks / 100))

    bidders = {"mine": Bidder(Beginner), "value": load_agent("value")}
    fixtures = [Fixture(n, n, ("mine", *["value"] * 7)) for n in range(3)]
    assert_same_as_alone(RULES, fixtures, bidders)


def test_a_subclass_with_its_own_bid_is_not_bypassed():
    class Timid(load_agent("value").cls):
        interleave = True

        def bid(self, report):
            return Bids(bid=super().bid(report).bid * (self.game.seat > 0))

    assert not plays_batches(Timid)
    [record] = play_batch(RULES, [Fixture(1, 1, ("a",) * 8)], {"a": Bidder(Timid)}, catch=False)
    assert record.scores[0] == 0 != record.scores[1]


@pytest.mark.parametrize("trouble", ["", "raise", "nan", "finish"])
@pytest.mark.parametrize("ready", [1.0, 0.9, 0.4])
def test_reports_may_arrive_in_any_grouping_and_get_the_answers_they_would_alone(trouble, ready):
    bidder, random = Bidder(Counting, {"trouble": trouble}), Random(2)
    players, waiting, expected, endings = Players(bidder), {}, {}, {}
    for number in range(8):
        game, params = Game(RULES.replace(advertisers=1), number), {"level": 1 + number / 8}
        players.start(number, game.info(0), params)
        alone, reports = Player(bidder, game.info(0), params, game=number), game.reports()
        while not game.over:
            waiting.setdefault(number, []).append(reports[0].to_message(number))
            answer = expected[number, game.day] = alone.answer(reports[0])
            reports = game.step([answer if isinstance(answer, Bundle) else None])
        endings[number] = reports[0].to_message(number), alone.finish(reports[0])

    Counting.calls.clear()
    answers = []
    while any(waiting.values()):
        queues = [queue for queue in waiting.values() if random.random() < ready]
        days = 1 if ready == 1 else random.choice([1, 1, 2])
        answers += chain(*players.answer([q.pop(0) for q in queues for _ in range(days) if q]))
    assert {(answer.game, answer.day): answer for answer in answers} == expected
    if ready == 1 and not trouble:
        assert Counting.calls == [8] * RULES.days
    assert all(players.end(game, last) == fault for game, (last, fault) in endings.items())


def test_a_finished_game_is_freed_without_the_garbage_collector():
    seats = [LocalSeat(load_agent("value")) for _ in range(RULES.advertisers)]
    runner = Runner(RULES, [Fixture(1, 1, ("value",) * RULES.advertisers)], [seats])
    games = weakref.ref(runner.games)
    gc.disable()
    try:
        runner.play_here()
        del runner
        assert games() is None
    finally:
        gc.enable()
