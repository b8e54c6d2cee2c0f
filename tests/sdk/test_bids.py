import math

import numpy as np
import pytest

from adarena import QUERIES, Agent, Bids, Query
from adarena.loading import Bidder
from adarena.player import Player
from adarena_protocol.messages import Bundle
from adarena_server.game.game import Game
from adarena_server.game.rules import load_rules


def answer(bid):
    game = Game(load_rules(), seed=1)
    cls = type("Mine", (Agent,), {"bid": bid})
    return Player(Bidder(cls), game.info(0)).answer(game.reports()[0])


@pytest.mark.parametrize(
    "bid",
    [
        2,
        2.0,
        np.float32(2),
        [2] * 16,
        (2.0,) * 16,
        np.full(16, 2),
        [np.float32(2)] * 16,
        [np.int64(2)] * 16,
        dict.fromkeys(QUERIES, 2),
        {str(query): 2 for query in QUERIES},
    ],
)
def test_every_spelling_of_a_column_gives_the_same_bundle(bid):
    assert answer(lambda self, report: Bids(bid=bid)) == Bundle(bid=[2.0] * 16)


def test_orders_are_set_by_query_and_the_rest_is_left_out():
    bids = Bids(total_limit=math.inf).set("PG/TV", bid=1.5, ad="pg/tv").set(0, ad="Generic")
    bids.limit[Query.DVD] = 20
    bundle = answer(lambda self, report: bids)
    assert bundle.bid == [None] * 10 + [1.5] + [None] * 5
    assert bundle.ad == [0] + [None] * 9 + [10] + [None] * 5
    assert bundle.limit[6] == 20


def test_setting_one_query_leaves_the_authors_array_alone():
    mine = np.ones(16)
    assert Bids(bid=mine).set("tv", bid=3).set("dvd", bid=4).bid.sum() == 21
    assert mine.sum() == 16


def test_a_report_is_read_by_query():
    game = Game(load_rules(), seed=1)
    for _ in range(2):
        report = game.step([Bundle(bid=[5.0] * 16)] + [None] * 7)[0]
    assert report["pg/tv"].clicks == report.clicks[Query.PG_TV] == report.clicks[10] > 0
    assert report["pg/tv"].cost == pytest.approx(report.cost_per_click[10] * report.clicks[10])
    assert report["empty"].position == 1
    with pytest.raises(ValueError, match="not a query"):
        report["radio"]


def test_bid_may_be_async():
    async def bid(self, report):
        return Bids(bid=1)

    assert answer(bid).bid == [1] * 16


async def leave(self, report):
    raise SystemExit(3)


@pytest.mark.parametrize(
    ("bid", "reason"),
    [
        (lambda self, report: Bids(bid={"pg/tv": math.nan}), "Mine gave bid nan for pg/tv"),
        (lambda self, report: Bids(bid=[1] * 9), "bid has 9 entries"),
        (lambda self, report: Bids(ad="radio"), "Mine gave unreadable Bids: 'radio' is not an ad"),
        (lambda self, report: Bids(ad="tv"), "'tv' is not an ad"),
        (lambda self, report: Bids(bid={"x" * 9000: 1}), "is not a query; use one of empty"),
        (lambda self, report: None, "returned NoneType, not Bids"),
        (lambda self, report: 1 / 0, "test_bids.py"),
        (leave, "SystemExit: 3"),
    ],
)
def test_a_mistake_becomes_a_reason(bid, reason):
    assert reason in answer(bid).reason
