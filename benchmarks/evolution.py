"""Evolution: whole runs through each transport, the optimisers alone, and a genome's bid."""

import json
import tempfile
from pathlib import Path

import numpy as np

from adarena_agents.evolved import ENCODINGS, Evolved
from adarena_lab.evolution.optimisers import Search
from adarena_lab.evolution.recipe import OPTIMISERS, Recipe
from adarena_server.game.game import Game
from adarena_server.game.rules import Rules
from benchmarks.measure import Row, adarena, measure

TRANSPORTS = {"spawned clients": (), "in-process": ("--in-process",)}


def run(quick: bool) -> list[Row]:
    sizes = {"thesis": (40,) if quick else (40, 400), "default": (4,) if quick else (4, 40)}
    rows = []
    for preset, lengths in sizes.items():
        for generations in lengths:
            rows += [_evolve(preset, generations, transport) for transport in TRANSPORTS]
    rows += [_optimiser(name, population) for name in OPTIMISERS for population in (24, 240)]
    return rows + [_bids(encoding) for encoding in ENCODINGS]


def _evolve(preset: str, generations: int, transport: str) -> Row:
    """The whole command, with its start and its report. Held-out games count as games."""
    with tempfile.TemporaryDirectory() as folder:
        options = ("--preset", preset, "--generations", generations, "--seed", 1, "--json")
        with measure(f"evolve, {preset} preset", transport, unit="game") as row:
            output = adarena("evolve", *options, "--out", Path(folder), *TRANSPORTS[transport])
    result = json.loads(output)
    row.count = result["games"] + result["held_out_games"]
    recipe = Recipe.of(preset, seed=1)
    each = _optimiser(recipe.optimiser, recipe.population, ENCODINGS[recipe.encoding].size())
    row.note = f"the optimiser takes {each.cpu / each.count * generations / row.cpu:.1%}"
    return row


def _optimiser(name: str, population: int, genes: int = 126, generations: int = 20) -> Row:
    optimiser = OPTIMISERS[name](Search(genes, population, 400))
    rng = np.random.default_rng(0)

    def advance(count: int) -> None:
        for _ in range(count):
            optimiser.tell(optimiser.ask(), rng.random(population))

    advance(2)  # Loads the compiled code.
    feature = f"{name}, {population} genomes of {genes} genes"
    with measure(feature, "ask and tell", generations, "generation") as row:
        advance(generations)
    return row


def _bids(encoding: str, games: int = 200) -> Row:
    game = Game(Rules(), seed=1)
    genes = np.full(ENCODINGS[encoding].size(), 0.01).tolist()
    params = {"genome": {"version": 1, "encoding": encoding, "genes": genes}}
    info, reports = game.info(0), [game.reports()[0]]
    while len(reports) < game.rules.days:
        reports.append(game.step([None] * game.rules.advertisers)[0])
    with measure(f"evolved, {encoding} genome", "SDK", games * len(reports), "bid") as row:
        for _ in range(games):
            agent = Evolved.create(info, params)
            for report in reports:
                agent.bid(report)
    row.note = f"{row.cpu / row.count * 1e6:.0f} µs a bid"
    return row
