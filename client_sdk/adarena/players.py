"""One bidder in all the games of a connection, whose reports come in any grouping."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, Final, cast

from adarena.batch import RULE_FIELDS, BatchAgent, plays_batches
from adarena.batch_player import AGENT_ERRORS, ALONE, BatchPlayer, as_bundles, batch_key
from adarena.loading import Bidder
from adarena.player import Player
from adarena.report import BatchReport, Report
from adarena_protocol.messages import Answer, DailyReport, GameInfo

# A game that has had to change instances this often plays on alone, which bounds the replaying.
MAX_MOVES: Final = 4

_rules_of = attrgetter(*RULE_FIELDS)


@dataclass(eq=False)
class _Cohort:
    """Games that share an instance. One that has left keeps its row, whose bids are ignored."""

    player: BatchPlayer
    games: list[int]
    members: set[int]


@dataclass
class _Row:
    info: GameInfo
    params: Mapping[str, Any]
    number: int | None
    seen: list[DailyReport] = field(default_factory=list)
    cohort: _Cohort | None = None
    moves: int = 0
    alone: Player | None = None


class Players:
    """Plays any games for one bidder, and a batch bidder's in as few calls as their arrival allows.

    Games whose reports arrive together share an instance. When they part, the smaller side moves
    to a new one, which is shown their reports again. So no game waits for another. After an
    exception each game of that instance plays alone, and only those at fault miss a day.
    """

    def __init__(self, bidder: Bidder) -> None:
        self._bidder = bidder
        self._batches = plays_batches(bidder.cls)
        self._rows: dict[int, _Row] = {}

    def start(
        self,
        game: int,
        info: GameInfo,
        params: Mapping[str, Any] | None = None,
        number: int | None = None,
    ) -> None:
        """This runs none of the agent's code. `number` labels what it prints."""
        self._rows[game] = _Row(info, params or {}, number)

    def answer(
        self, reports: Sequence[DailyReport], wanted: Callable[[int], bool] = lambda game: True
    ) -> Iterator[list[Answer]]:
        """Yield the answers of each call. Each game's reports must come once and in order."""
        if not self._batches or (len(reports) == 1 and not self._rows[reports[0].game].cohort):
            for report in reports:
                if wanted(report.game):
                    yield [self._alone(report.game).answer(Report.from_message(report))]
                    if self._batches:
                        self._rows[report.game].seen.append(report)
            return
        by_day = defaultdict[int, list[DailyReport]](list)
        for report in reports:
            by_day[report.day].append(report)
        for day in sorted(by_day):
            ready = {report.game: report for report in by_day[day] if wanted(report.game)}
            if given := self._answer_together(ready):
                yield list(given.values())
            for game, report in ready.items():
                if game not in given:
                    yield [self._alone(game).answer(Report.from_message(report))]
                self._rows[game].seen.append(report)

    def end(self, game: int, report: DailyReport | None) -> str | None:
        """The game is over, or with None, called off. Returns any fault that the end caused."""
        row, cls, fault = self._rows[game], cast(type[BatchAgent], self._bidder.cls), None
        # A shared instance has rows that are still playing, so the game moves out for its end.
        if report and (row.alone or (row.seen and cls.finish_batch is not BatchAgent.finish_batch)):
            fault = self._alone(game).finish(Report.from_message(report))
        elif row.alone:
            row.alone.close()
        self._leave(game)
        del self._rows[game]
        return fault

    def _answer_together(self, ready: Mapping[int, DailyReport]) -> dict[int, Answer]:
        given: dict[int, Answer] = {}
        for cohort, is_new in self._cohorts_for(ready):
            members, stand_in = cohort.members, ready[min(cohort.members)]
            today = [ready[game] if game in members else stand_in for game in cohort.games]
            try:
                if is_new:
                    for past in zip(*(self._rows[game].seen for game in cohort.games), strict=True):
                        cohort.player.ask(BatchReport.from_messages(past))
                bids = cohort.player.ask(BatchReport.from_messages(today))
            except AGENT_ERRORS:
                continue
            bundles = as_bundles(bids, cohort.games, stand_in.day)
            given.update((bundle.game, bundle) for bundle in bundles if bundle.game in members)
        return given

    def _cohorts_for(self, ready: Mapping[int, DailyReport]) -> list[tuple[_Cohort, bool]]:
        """Cohorts whose members are all ready, each with whether it has only now been formed."""
        rows, cohorts = self._rows, []
        for cohort in dict.fromkeys(rows[game].cohort for game in ready):
            if cohort:
                present, absent = cohort.members & ready.keys(), cohort.members - ready.keys()
                if stays := 2 * len(present) > len(cohort.games):
                    cohorts.append((cohort, False))
                for game in absent if stays else present:
                    self._leave(game)
        by_key = defaultdict[Hashable, list[int]](list)
        for game in ready:
            if not (row := rows[game]).cohort and row.moves < MAX_MOVES:
                key = batch_key(self._bidder, row.params)
                by_key[_rules_of(row.info), game if key is ALONE else None, key].append(game)
        return cohorts + [(self._form(games), True) for games in by_key.values() if len(games) > 1]

    def _form(self, games: list[int]) -> _Cohort:
        rows, bidder = [self._rows[game] for game in games], self._bidder
        params = [{**bidder.params, **row.params} if row.params else bidder.params for row in rows]
        player = BatchPlayer(bidder, [row.info for row in rows], params)
        cohort = _Cohort(player, games, set(games))
        for row in rows:
            row.cohort, row.moves, row.alone = cohort, row.moves + 1, None
        return cohort

    def _leave(self, game: int) -> None:
        row = self._rows[game]
        if row.cohort:
            row.cohort.members.remove(game)
            row.cohort = None

    def _alone(self, game: int) -> Player:
        row = self._rows[game]
        if row.alone is None:
            if row.cohort:  # It has just raised, or the game is over.
                row.moves = MAX_MOVES
                self._leave(game)
            row.alone = Player(self._bidder, row.info, row.params, game=game, number=row.number)
            for report in row.seen:
                row.alone.answer(Report.from_message(report))
        return row.alone
