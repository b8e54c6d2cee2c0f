import math
import pickle
from fractions import Fraction

import msgpack
import numpy as np
import pytest
from msgspec.structs import replace

from adarena_protocol.frames import (
    MAX_FRAME,
    Malformed,
    pack,
    unpack_from_agent,
    unpack_from_server,
)
from adarena_protocol.messages import Bundle, DailyReport, Failure, GameEnd, Hello, Notice, Welcome


def read(*items):
    return unpack_from_agent(msgpack.packb(list(items)))


def test_messages_survive_a_round_trip():
    up = [Hello(games=[(7, 3)]), Bundle(game=7, day=3, bid=[1.5, None] * 8, total_limit=math.inf)]
    down = [Notice(kind="late", text="by 1 s"), GameEnd(game=7)]
    assert unpack_from_agent(*pack(up)) == up
    assert unpack_from_server(*pack(down)) == down


def test_many_messages_are_split_into_frames_within_the_limits():
    messages = [Failure(game=n, reason="x" * (n % 3 * 4000)) for n in range(1500)]
    frames = list(pack(messages))
    assert max(map(len, frames)) <= MAX_FRAME
    assert [message for frame in frames for message in unpack_from_agent(frame)] == messages


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"bid": [1.0] * 10 + [math.nan] + [1.0] * 5}, "bid nan for pg/tv"),
        ({"bid": [-0.5] * 16}, "bid -0.5 for empty"),
        ({"bid": [math.inf] * 16}, "bid inf"),
        ({"bid": [1000.01] * 16}, "from 0 to 1000"),
        ({"bid": ["1"] * 16}, "bid '1'"),
        ({"bid": [1.0] * 17}, "bid has 17 entries"),
        ({"limit": [math.nan] * 16}, "limit nan"),
        ({"total_limit": -1}, "total_limit -1"),
        ({"ad": [3] * 16}, "ad 3"),
        ({"bids": [1.0] * 16}, "bids"),
    ],
)
def test_a_bad_bundle_is_refused_with_its_reason_and_spoils_no_other(fields, reason):
    refused, good = read(
        {"type": "bundle", "game": 4, "day": 2, **fields}, {"type": "bundle", "game": 5, "day": 2}
    )
    assert (refused.game, refused.day) == (4, 2)
    assert reason in refused.reason
    assert good == Bundle(game=5, day=2)


@pytest.mark.parametrize("kind", [float, np.float32, np.float64, np.int64, np.array, Fraction])
def test_a_bundle_takes_any_kind_of_number_and_is_checked_as_it_is_made(kind):
    bundle = Bundle(bid=[kind(2), None] * 8, ad=[kind(7)] * 16, total_limit=kind(50))
    assert unpack_from_agent(*pack([bundle])) == [bundle] == [pickle.loads(pickle.dumps(bundle))]
    assert bundle == Bundle(bid=[2.0, None] * 8, ad=[7] * 16, total_limit=50.0)
    with pytest.raises(ValueError, match="ad 99 for empty"):
        Bundle(ad=[kind(99)] * 16)


def test_numbers_and_settings_in_other_spellings_are_understood():
    hello, bundle = {"type": "hello", "max_games": 2.0}, {"type": "bundle", "ad": [7.0] * 16}
    assert read(hello, bundle) == [Hello(max_games=2), Bundle(ad=[7] * 16)]
    assert unpack_from_server(*pack([Welcome(deadline=np.float64(2))])) == [Welcome(deadline=2)]


@pytest.mark.parametrize(
    "frame",
    [
        pytest.param(b"", id="empty"),
        pytest.param(b"\xc1", id="reserved"),
        pytest.param(b"\x91" * 100_000, id="deep"),
        pytest.param(b"\x91\x82\xa4type\xa3bye\xa1x" + b"\x91" * 200_000, id="deep in a field"),
        pytest.param(b"\xdd\xff\xff\xff\xff", id="vast array"),
        pytest.param(b"\x91\x82\xa4type\xa5hello\xa5games\xdd\xff\xff\xff\xff", id="vast field"),
        pytest.param(msgpack.packb([{"type": "bye"}] * 1025), id="too many"),
        pytest.param(b"\x90" * (MAX_FRAME + 1), id="oversized"),
        pytest.param(b"\x80", id="not an array"),
    ],
)
def test_a_bad_frame_is_refused(frame):
    [refused] = unpack_from_agent(frame)
    assert isinstance(refused, Malformed)


def test_a_hello_of_another_version_is_recognised_whatever_its_shape():
    assert read({"type": "hello", "protocol": 2, "games": "all"}) == [Hello(protocol=2)]


@pytest.mark.parametrize("table", ["counts", "amounts", "positions", "ads"])
def test_a_report_with_a_table_of_the_wrong_size_is_refused(table):
    sizes = {"counts": 512, "amounts": 384, "positions": 1024, "ads": 128}
    whole = DailyReport(game=1, day=3, balance=0, **{key: bytes(n) for key, n in sizes.items()})
    assert unpack_from_server(*pack([whole])) == [whole]
    short = replace(whole, **{table: bytes(sizes[table] - 8)})
    for message in (short, GameEnd(game=1, report=short)):
        with pytest.raises(ValueError, match="day 3 have wrong sizes"):
            unpack_from_server(*pack([message]))
