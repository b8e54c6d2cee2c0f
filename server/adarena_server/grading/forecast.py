"""How long graded rounds will take, from each team's time in its trial game."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Final

import loky

from adarena_server.grading.markets import trial_cost
from adarena_server.grading.rounds import GradedRound
from adarena_server.grading.validation import Verdict
from adarena_server.results.estimates import DRAWN_PER_MARKET, half_width
from adarena_server.results.store import Store
from adarena_server.running.parallel import Parallel

# What a game costs besides the teams' own thinking, in trial games of `trial_cost`.
CLASS_GAME: Final = 13
HOUSE_GAME: Final = 5
START: Final = 5  # Of one team's process.
REFEREES_SHARE: Final = 3  # Of a team's time in its trial, which runs while the house bidders bid.
FEWEST_MARKETS: Final = 4  # A shorter run is suggested only if it has this many.


@dataclass(frozen=True)
class Forecast:
    """For the games that are left.

    Attributes:
        seconds: On a cluster whose number of workers is not given, the sum over its workers.
        shorter: Runs of fewer games: games for each team, seconds, and the factor on every margin.
        slowest: A few teams, with their seconds for a game.
    """

    games: int
    seconds: float
    shorter: list[tuple[int, float, float]]
    slowest: list[tuple[str, float]]


def forecast(
    store: Store, rounds: Sequence[GradedRound], verdicts: Mapping[str, Verdict], parallel: Parallel
) -> Forecast:
    """For an otherwise idle machine. The rounds share their rules and markets."""
    unit = trial_cost(rounds[0].rules)
    seconds = {t: max(each.seconds - REFEREES_SHARE * unit, 0) for t, each in verdicts.items()}
    timed = [each.loading for each in verdicts.values() if each.loading is not None]
    usual = statistics.median(timed or [0.0])
    loading = {t: usual if each.loading is None else each.loading for t, each in verdicts.items()}
    games, work = 0, unit * rounds[0].markets * DRAWN_PER_MARKET  # To choose the markets.
    for round in rounds:
        if left := round.games - len(store.numbers(round.name)):
            each = round.markets * (1 if round.against_house else round.rules.advertisers)
            starts = sum(round.starts * (START * unit + loading[team]) for team in round.teams)
            teams = starts + each * sum(seconds[team] for team in round.teams)
            referee = unit * (HOUSE_GAME if round.against_house else CLASS_GAME)
            games, work = games + left, work + left * (referee + teams / round.games)
    cores = parallel.workers if parallel.cluster else loky.cpu_count()
    total = work / min(parallel.workers or cores or 1, cores or 1)

    markets, shorter = rounds[0].markets, []
    for fewer in (markets // share for share in (2, 4, 8, 16)):
        if fewer >= FEWEST_MARKETS:
            each = fewer * rounds[0].rules.advertisers
            shorter.append((each, total * fewer / markets, _margin(fewer) / _margin(markets)))
    playing = [(team, seconds[team]) for team in rounds[0].teams]
    return Forecast(games, total, shorter, sorted(playing, key=lambda pair: -pair[1])[:3])


def _margin(markets: int) -> float:
    """In units of one market's noise. Each stratum of two markets gives a degree of freedom."""
    return half_width(1 / math.sqrt(markets), markets - markets // 2 + 1)
