import gzip
import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from adarena import GENERIC, MAX_BID, NOT_SHOWN, PRODUCTS, Query, Report
from adarena_protocol.classic import game
from adarena_protocol.classic.admin import Envelope
from adarena_protocol.classic.codec import ClassicError, Decoder, Encoder, Node
from adarena_protocol.messages import Bundle


def contents(name, **options):
    data = gzip.decompress((Path(__file__).parent / "tact-capture" / name).read_bytes())
    return [Envelope.open(node).content for node in Decoder(**options).feed(data)][3:]


def by_name(nodes):
    return {node.name: node for node in nodes}


def sent(node):
    (received,) = Decoder().feed(Encoder().encode(node))
    return received


FROM_SERVER = contents("server-to-client.bin.gz")
BUNDLES = contents("client-to-server.bin.gz", greeting=True)
START = by_name(FROM_SERVER[:5])
DAYS = [by_name(FROM_SERVER[at : at + 4]) for at in range(5, len(FROM_SERVER), 4)]


def test_start_of_the_captured_game():
    info, _ = game.read_start(START)
    assert (info.seat, info.capacity, info.manufacturer, info.component) == (0, 450, "pg", "tv")
    assert (info.rules, info.days, info.advertisers, info.slots) == ("tac2010", 60, 8, 5)
    assert (info.squashing, info.sale_profit) == (0.5950568656281853, 10)
    assert info.conversion_rate == (0.11, 0.23, 0.36)


def test_start_is_written_as_the_original_server_writes_it():
    ours = by_name(map(sent, game.write_start(1, game.read_start(START)[0], 5)))
    assert list(ours) == list(START)
    for name in list(START)[1:]:
        theirs = {key: value for key, value in START[name].attrs.items() if key != "lock"}
        assert repr(sorted(ours[name].attrs.items())) == repr(sorted(theirs.items()))
        assert ours[name].children == START[name].children


@pytest.mark.parametrize("days", [1, 60, 10_000])
def test_start_keeps_every_field_and_outlasts_the_java_clients_timer(days):
    changes = {"days": days, "seat": 10, "advertisers": 12, "seed": 2**63 - 1, "population": 7}
    info = game.read_start(START)[0].model_copy(update=changes | {"rules": "tac2009"})
    nodes = by_name(map(sent, game.write_start(2**40, info, 5)))
    assert game.read_start(nodes)[0] == info
    start = nodes["startInfo"].attrs
    assert 2**31 * 0.99 < (days + 2) * start["secondsPerDay"] * 1000 < 2**31
    assert start["id"] < 2**31


def test_captured_reports_add_up_to_the_balances():
    _, seating = game.read_start(START)
    reports = [Report.from_message(game.read_report(day, 0, seating)) for day in DAYS]
    assert [report.day for report in reports] == list(range(61))
    profits = np.cumsum([report.revenue.sum() - report.cost.sum() for report in reports])
    assert profits == pytest.approx([report.balance for report in reports])
    assert reports[2]["pg/audio"] == (422, 0, 255, 64, 190.9680320514062, 896, 1)
    assert reports[2].ads[:2, Query.PG_AUDIO].tolist() == [Query.PG_AUDIO, NOT_SHOWN]
    assert reports[2].positions[[0, 2], Query.PG_AUDIO].tolist() == [1, 2]
    assert any((np.isnan(day.positions) & (day.ads != NOT_SHOWN)).any() for day in reports)


def test_reports_are_written_as_the_original_server_writes_them():
    def shape(entry):
        shown = [rival for rival in entry.children[-2:][0].children if rival.child("Ad")]
        own = [child.name if child.name == "DisplayReport" else child for child in entry.children]
        return repr((entry.name, entry.attrs, own, len(shown)))

    _, seating = game.read_start(START)
    for day in DAYS:
        report = game.read_report(day, 0, seating)
        ours = by_name(map(sent, game.write_report(report, 0)))
        assert game.read_report(day | ours, 0, seating) == report
        for name in ("SalesReport", "QueryReport"):
            assert {*map(shape, ours[name].children)} == {*map(shape, day[name].children)}


def test_the_originals_dummies_fill_the_seats_from_the_end():
    seating = game.Seating(3)
    assert [seating.seat(name) for name in ("Dummy-2", "adv1", "Dummy", "Dummy-2")] == [2, 0, 1, 2]
    seating.seat("Dummy-3")
    with pytest.raises(ClassicError, match="more than 3"):
        seating.seat("Dummy-4")


def test_captured_bundle_keeps_its_half_specified_ads():
    bundle = game.read_bundle(BUNDLES[0])
    assert (bundle.total_limit, bundle.bid[0], bundle.limit[0]) == (1500, 0.31716693298395354, 10)
    assert bundle.ad[:5] == [GENERIC, GENERIC, Query.PG, GENERIC, Query.TV]
    assert bundle.ad[Query.PG_TV] == Query.PG_TV


def column(values):
    return st.lists(st.none() | values, min_size=16, max_size=16)


@given(
    column(st.floats(0, MAX_BID)),
    column(st.sampled_from([GENERIC, *map(int, PRODUCTS)])),
    column(st.floats(0)),
    st.none() | st.floats(0),
)
def test_any_bundle_survives(bid, ad, limit, total_limit):
    bundle = Bundle(bid=bid, ad=ad, limit=limit, total_limit=total_limit)
    assert game.read_bundle(sent(game.write_bundle(bundle))) == bundle


def bundle_of(*entries, **attrs):
    return Node("BidBundle", attrs, entries)


def entry(*ad, words=None, **attrs):
    return Node("BidEntry", attrs, [*ad, Node("Query", words or {})])


@pytest.mark.parametrize(
    ("given", "bid", "limit"),
    [
        (math.nan, None, None),
        (-1.0, None, None),
        (0, 0, 0),
        ("2.5", 2.5, 2.5),
        (1e9, MAX_BID, 1e9),
        (math.inf, 0, math.inf),
    ],
)
def test_amounts_mean_what_they_do_on_the_original_server(given, bid, limit):
    bundle = game.read_bundle(bundle_of(entry(bid=given, dailyLimit=given)))
    assert (bundle.bid[0], bundle.limit[0], bundle.ad[0]) == (bid, limit, None)


def test_first_entry_counts_and_unknown_queries_are_ignored():
    entries = entry(words={"component": "radio"}, bid=3.0), entry(bid=1.0), entry(bid=2.0)
    assert game.read_bundle(bundle_of(*entries)).bid == [1, *[None] * 15]


@pytest.mark.parametrize("words", [{}, {"manufacturer": "acme", "component": "tv"}])
def test_ad_for_no_known_product_is_targeted_and_matches_nobody(words):
    ad = game.read_bundle(bundle_of(entry(Node("Ad", {}, [Node("Product", words)])))).ad[0]
    assert ad not in (None, GENERIC, *PRODUCTS)


def test_later_bundle_is_laid_over_an_earlier_one():
    earlier = game.read_bundle(
        bundle_of(entry(bid=1.0, dailyLimit=5.0), campaignDailySpendLimit=-3)
    )
    bundle = game.read_bundle(bundle_of(entry(bid=2.0)), earlier)
    assert (bundle.bid[0], bundle.limit[0], bundle.total_limit) == (2, 5, 0)
    assert earlier.bid[0] == 1
