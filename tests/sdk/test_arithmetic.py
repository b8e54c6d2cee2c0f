from collections import Counter

import pytest

from adarena import Match, Query, conversion_rate, query_match, revenue_per_sale, value_per_click
from adarena_server.game.game import Game
from adarena_server.game.rules import load_rules


def test_value_per_click_worked_by_hand():
    own = {"manufacturer": "pg", "component": "tv", "capacity": 300}
    game = Game(load_rules(), seed=1).info(0).model_copy(update=own)
    values = value_per_click(game)
    assert values[Query.FLAT_DVD] == pytest.approx(0.36 * 10)
    assert values[Query.PG_TV] == pytest.approx(14 * 0.576 / (0.576 + 0.64))
    assert values[Query.PG] == pytest.approx(14 * (2 * 0.23 + 0.368 / (0.368 + 0.77)) / 3)
    assert revenue_per_sale(game)[Query.DVD] == pytest.approx((10 + 14 + 10) / 3)
    assert conversion_rate(game, sold=400)[Query.FLAT_DVD] == pytest.approx(0.36 * 0.996**100)


def test_query_match_counts_hits_and_misses():
    matches = query_match("pg", "tv")
    assert Counter(matches.tolist()) == dict(zip(Match, (4, 4, 4, 1, 2, 1), strict=True))
    assert [matches[q] for q in (Query.PG_TV, Query.PG_DVD, Query.TV, Query.DVD)] == [5, 2, 4, 1]
