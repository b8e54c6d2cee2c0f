"""What a day costs each built-in bidder, and what it costs to train the champion."""

import time

from adarena.loading import load_agent
from adarena.player import Player
from adarena_lab.champion.sparring import HEURISTICS, Sparring
from adarena_lab.champion.training import train
from adarena_server.game.game import Game
from adarena_server.game.rules import Rules
from benchmarks.measure import Row, measure

FIELD = ("dummy", *HEURISTICS, "evolved", "champion", "champion")


def run(quick: bool) -> list[Row]:
    rows = [row for days in (60, 600) for row in _days(days, games=1 if quick else 600 // days)]
    for games in (4,) if quick else (10, 100):
        with measure("Train the champion", "Python", games, "game") as row:
            list(train(Sparring([], HEURISTICS), [games], seed=1))
        rows.append(row)
    return rows


def _days(days: int, games: int) -> list[Row]:
    """Each bidder's answers, checked as bundles. Exact positions are the champion's dearer case."""
    rules = Rules.model_validate({"base": "tac2009", "days": days})
    bidders = [load_agent(name) for name in FIELD]
    rows = {name: Row(f"`{name}`, {days}-day game", "SDK", 0, "day") for name in FIELD}
    for seed in range(games):
        game = Game(rules, seed)
        players = [Player(bidder, game.info(s), catch=False) for s, bidder in enumerate(bidders)]
        reports = game.reports()
        while not game.over:
            bundles = []
            for name, player, report in zip(FIELD, players, reports, strict=True):
                cpu, wall = time.thread_time(), time.perf_counter()
                bundles.append(player.answer(report))
                rows[name].cpu += time.thread_time() - cpu
                rows[name].wall += time.perf_counter() - wall
                rows[name].count += 1
            reports = game.step(bundles)
    for row in rows.values():
        row.note = f"{row.cpu / row.count * 1e6:,.0f} µs a day"
    return list(rows.values())
