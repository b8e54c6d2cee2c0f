"""A link's rules, on a clock that is wound by hand, with an agent that is only a model of one."""

import heapq
import itertools
import math
import random

import pytest
from msgspec.structs import replace

from adarena import Report
from adarena_protocol.frames import Malformed
from adarena_protocol.messages import (
    Bundle,
    Bye,
    DailyReport,
    GameEnd,
    GameStart,
    Goodbye,
    Hello,
    Notice,
    Welcome,
)
from adarena_server.game.game import Game
from adarena_server.game.rules import load_rules
from adarena_server.referee.link import Link
from adarena_server.referee.link_states import (
    TRANSITIONS,
    AllowanceRenewed,
    LinkState,
    Paused,
    ProcessEnded,
    ProcessStarting,
    Resumed,
)
from adarena_server.referee.records import Miss

GAME = Game(load_rules(), seed=0)
INFO, FIRST = GAME.info(0), GAME.reports()[0].to_message(0)
DAYS = 60
REPORTS = [Report.from_message(replace(FIRST, day=day)) for day in range(DAYS + 1)]


class Timers:
    def __init__(self):
        self.now, self.queue, self.order = 0.0, [], itertools.count()

    def time(self):
        return self.now

    def call_later(self, delay, callback):
        heapq.heappush(self.queue, (self.now + delay, next(self.order), callback))

    def run(self, until):
        while not until():
            assert self.now < 10_000, "the games never end"
            due, _, callback = heapq.heappop(self.queue)
            self.now = max(self.now, due)
            callback()

    def wait(self, seconds):
        end = self.now + seconds
        self.call_later(seconds, lambda: None)
        self.run(lambda: self.now >= end)


class Match:
    """A link with a deadline of 2 s, and the referee's side of its games."""

    def __init__(self, allowance=60):
        self.timers = Timers()
        self.link = Link("ada", 2, allowance=allowance, timers=self.timers)
        self.answers = []

    def start(self, games=1):
        for _ in range(games):
            seat = self.link.seat()
            seat.start(INFO, {})
            self.answers.append([])
            self._ask(seat, self.answers[-1])

    def _ask(self, seat, answers):
        def reply(answer):
            answers.append(answer)
            self.timers.call_later(0, lambda: self._ask(seat, answers))

        if len(answers) < DAYS:
            seat.ask(REPORTS[len(answers)].to_message(seat.game), reply)
        else:
            seat.end(REPORTS[DAYS])

    def reach(self, day):
        self.timers.run(lambda: all(len(answers) >= day for answers in self.answers))

    def missed(self):
        """Plays to the end."""
        self.reach(DAYS)
        return [sum(isinstance(answer, Miss) for answer in game) for game in self.answers]


class Model:
    """Does as the SDK does. `think(game, day)` gives seconds, with games numbered as they come."""

    sessions = itertools.count()

    def __init__(self, match, think=lambda game, day: 0.01, delays=lambda: [0.001]):
        self.link, self.timers, self.think, self.delays = match.link, match.timers, think, delays
        self.session, self.next_day, self.order = str(next(self.sessions)), {}, []
        self.answered, self.heard, self.free, self.alive, self.thaws = set(), [], 0.0, True, 0.0
        self.link.receive(Hello(session=self.session), self._down)
        self.timers.call_later(0.4, self._greet)

    def suspend(self, seconds):
        self.thaws = self.timers.now + seconds

    def kill(self):
        self.alive = False
        self.link.receive(Bye(session=self.session))

    def _later(self, delay, action):
        def act():
            if self.timers.now < self.thaws:
                self.timers.call_later(self.thaws - self.timers.now + 1e-9, act)
            elif self.alive:
                action()

        self.timers.call_later(delay, act)

    def _greet(self):
        self._up(Hello(session=self.session, games=list(self.next_day.items())))
        self._later(0.4, self._greet)

    def _up(self, message):
        for delay in self.delays():
            self._later(delay, lambda: self.link.receive(message, self._down))

    def _down(self, message):
        for delay in self.delays():
            self._later(delay, lambda: self._take(message))

    def _take(self, message):
        self.heard.append(message)
        if type(message) is GameStart and message.game not in self.order:
            self.order.append(message.game)
            self.next_day[message.game] = 0
        elif type(message) is GameEnd:
            self.next_day.pop(message.game, None)
        elif type(message) is DailyReport and message.day == self.next_day.get(message.game):
            self.next_day[message.game] += 1
            thought = self.think(self.order.index(message.game), message.day)
            self.free = max(self.free, self.timers.now) + thought
            self._later(self.free - self.timers.now, lambda: self._answer(message))
        elif type(message) is DailyReport and (message.game, message.day) in self.answered:
            self._answer(message)

    def _answer(self, report):
        self.answered.add((report.game, report.day))
        self._up(Bundle(game=report.game, day=report.day))


class Share:
    """The meter of a process that gets this share of a core."""

    def __init__(self, share):
        self.charge = lambda watched: watched * share


@pytest.fixture
def match():
    return Match()


def test_every_state_can_be_reached_and_left():
    assert set(TRANSITIONS) == set(LinkState)
    assert {state for moves in TRANSITIONS.values() for state in moves.values()} == set(LinkState)


@pytest.mark.parametrize("seed", range(5))
def test_lost_repeated_and_delayed_messages_cost_no_day(seed):
    rng, match = random.Random(seed), Match()
    Model(match, delays=lambda: rng.choice([[]] + [[0.001], [0.001, 0.01], [0.03]] * 6))
    match.start(4)
    assert match.missed() == [0] * 4


def test_queueing_behind_its_other_games_costs_an_agent_nothing():
    match = Match(allowance=0)
    Model(match, lambda *_: 1.9)
    match.start(12)
    assert match.missed() == [0] * 12


def test_an_overrun_costs_that_day_of_that_game_and_the_agent_is_told(match):
    agent = Model(match, lambda game, day: 3 if (game, day) == (1, 2) else 0.01)
    match.start(3)
    assert match.missed() == [0, 1, 0]
    [notice] = [message for message in agent.heard if type(message) is Notice]
    assert (notice.kind, notice.day) == ("late", 2)


def test_being_slow_throughout_one_game_costs_nothing_in_the_others():
    match = Match(allowance=0)
    Model(match, lambda game, day: 4.8 if game == 0 else 0.01)
    match.start(3)
    assert match.missed() == [DAYS, 0, 0]


def test_answering_its_other_games_cannot_hold_one_up_for_ever(match):
    class Selective(Model):
        def _answer(self, report):
            if report.game != self.order[0]:
                super()._answer(report)

    Selective(match, lambda game, day: 1.5 * bool(game))
    match.start(2)
    match.timers.run(lambda: len(match.answers[0]) == 2)
    assert match.timers.now < 60 + 2 * 10 + 1


def test_a_suspended_entrant_misses_nothing(match):
    agent = Model(match)
    match.start(16)
    match.reach(3)
    agent.suspend(18)
    assert match.missed() == [0] * 16


def test_an_entrant_that_is_killed_and_comes_back_misses_nothing(match):
    agent = Model(match)
    match.start(16)
    match.reach(3)
    agent.kill()
    match.timers.wait(12)
    assert match.link.state is LinkState.DISCONNECTED
    Model(match)
    assert match.missed() == [0] * 16


def test_loading_a_model_on_the_first_day_costs_nothing(match):
    Model(match, lambda game, day: 12 if (game, day) == (0, 0) else 0.01)
    match.start(16)
    assert match.missed() == [0] * 16


def test_one_very_long_thought_costs_two_days(match):
    Model(match, lambda game, day: 30 if (game, day) == (0, 9) else 0.01)
    match.start(16)
    assert sum(match.missed()) == 2


def test_a_slow_entrant_catches_up_after_a_restart_on_the_time_that_it_has_earned():
    match = Match(allowance=5)
    agent = Model(match, lambda *_: 0.5)
    match.start(4)
    match.reach(25)
    agent.kill()
    Model(match, lambda *_: 0.5)
    assert match.missed() == [0] * 4


def test_an_entrant_that_stays_away_holds_its_games_up_once_in_a_round(match):
    Model(match).suspend(math.inf)
    for longest in (67, 7):
        start = match.timers.now
        match.start(16)
        assert set(match.missed()) == {DAYS}
        assert match.link.state is LinkState.SILENT
        assert longest - 2 < match.timers.now - start <= longest + 1
    match.link.handle(AllowanceRenewed())
    match.start()
    match.timers.wait(50)
    assert match.link.state is LinkState.PLAYING


@pytest.mark.parametrize("replay", [0, 1.9], ids=["logging in", "replaying"])
def test_restarting_on_purpose_gains_no_more_than_the_allowance(match, replay):
    agent = Model(match)
    match.start()
    match.reach(30)
    start = match.timers.now
    while len(match.answers[0]) == 30:
        agent.kill()
        agent = Model(match, lambda game, day: replay if replay and day < 30 else math.inf)
        match.timers.wait(1 + 20 * replay)
    assert match.timers.now - start < 60 + 5 + 20 * replay


def test_the_clock_stands_still_while_paused_and_while_the_server_is_stalled():
    match = Match(allowance=0)
    Model(match, lambda game, day: 100 if day in (1, 3) else 0.01)
    match.start()
    match.reach(1)
    match.link.handle(Paused("outage"))
    match.timers.wait(99)
    match.link.handle(Resumed("outage"))
    match.reach(3)
    match.timers.wait(0.5)
    match.timers.now += 100
    assert match.missed() == [0]


@pytest.mark.parametrize("share", [1, 0.1, 2])
def test_an_agent_that_the_server_runs_is_charged_its_cpu_time_whatever_the_load(match, share):
    match.link.handle(ProcessStarting(Share(share)))
    cpu = {0: 25, 5: 1.7, 9: 2.4}
    Model(match, lambda game, day: cpu.get(day, 0.001) / share)
    match.start(3)
    assert match.missed() == [1] * 3
    assert all(isinstance(game[9], Miss) for game in match.answers)


def test_only_an_agent_that_keeps_hanging_on_its_first_day_loses_its_bank(match):
    waits = []
    for _ in range(3):
        match.link.handle(ProcessStarting(Share(1)))
        agent = Model(match, lambda *_: math.inf)
        start = match.timers.now
        match.start()
        match.timers.run(lambda: match.link.state is LinkState.HUNG)
        waits.append(match.timers.now - start)
        agent.kill()
        match.link.handle(ProcessEnded("it hung"))
        assert set(match.missed()) == {DAYS}
    assert waits == pytest.approx([36, 36, 6], abs=0.3)


def test_the_first_bundle_of_a_day_counts_and_others_are_refused(match):
    sent = []
    match.link.receive(Hello(), sent.append)
    match.start()
    [game] = match.link.seats
    for day, bid in (0, 1), (0, 1), (0, 9), (2, 1):
        match.link.receive(Bundle(game=game, day=day, bid=[bid] * 16))
    match.timers.wait(0.1)
    match.link.receive(Malformed("bid nan", game, 1))
    first, second = match.answers[0]
    assert (first.bid[0], second) == (1, Miss("error", "refused: bid nan"))
    assert [message.text for message in sent if type(message) is Notice] == [
        "Refused: a second bundle for day 0",
        "Refused: a bundle for day 2 on day 0",
        "Refused: bid nan",
    ]


def test_another_protocol_and_a_replaced_login_get_explicit_answers(match):
    sent = []
    for hello in (Hello(protocol=9), Hello(session="x"), Hello(session="y"), Hello(session="x")):
        match.link.receive(hello, sent.append)
    assert list(map(type, sent)) == [Goodbye, Welcome, Welcome, Goodbye]
    assert "speaks 9" in sent[0].text
    assert (sent[3].session, sent[3].error) == ("x", True)
