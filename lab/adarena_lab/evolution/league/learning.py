"""From finished games to a better network."""

from collections.abc import Callable, Sequence
from typing import Final

import numpy as np

from adarena import LEVELS, QUERIES, BatchReport
from adarena.arithmetic import SEARCHED_BY
from adarena.batch import BatchInfo
from adarena.report import CONVERSIONS, Floats, Ints
from adarena_agents.evolved.neural import WEIGHT_SPAN, Activity, Neural, weights_of
from adarena_agents.evolved.signals import AD, BROWSERS, BUYERS, SALES, USUAL_SEARCHES, Singles
from adarena_agents.evolved.strategy import split
from adarena_lab.evolution.league import mutations
from adarena_server.game.batch import GameBatch
from adarena_server.game.history import History
from adarena_server.game.rules import STATES, Rules
from adarena_server.referee.records import GameRecord, unpack_history

FORECASTS: Final = 0.1  # The weight of the forecasts' errors, beside profit.
RESTRAINT: Final = 0.001  # Draws orders towards the usual ones where profit says nothing.

Seats = Sequence[tuple[int, int]]  # Each is a record's index, and a seat in that game.


def first_genes(rng: np.random.Generator) -> Floats:
    """A random network whose outputs are all near 0, but for a leaning to targeted ads."""
    weights = np.zeros(Neural.size())
    from_query, _, middle, _, last, last_bias = split(weights, Neural.blocks)
    for table, spread in ((from_query, 0.1), (middle, 0.25), (last, 0.01)):
        table[:] = rng.normal(0, spread, table.shape)
    last_bias[AD] = 0.5
    return weights / WEIGHT_SPAN


def gradients(
    rules: Rules,
    records: Sequence[GameRecord],
    learners: Sequence[tuple[Floats, Seats]],
    rng: np.random.Generator,
    make_network: Callable[[Floats, BatchInfo], Neural] = Neural,
) -> list[Floats]:
    """For each genome, the direction in which it would have earned more in the seats it held."""
    places = [place for _, seats in learners for place in seats]
    if rules.days < 2:  # No order ever runs.
        return [np.zeros_like(genes) for genes, _ in learners]
    games, seats = np.array(places).T
    histories = [unpack_history(record.history or b"") for record in records]
    played = History(*map(np.array, zip(*histories, strict=True)))
    twice = [*records, *records]
    replays = GameBatch(rules, [r.fixture.seed for r in twice], [r.market for r in twice])

    # The network is shown the same reports again, to see its inputs and its hidden units.
    genes_by_row = np.array([genes for genes, held in learners for _ in held])
    infos = BatchInfo([replays.infos[game][seat] for game, seat in places])
    network = make_network(genes_by_row, infos)
    days = []
    for day in range(rules.days - 1):
        activity = network.think(_reports(played, day, games, seats))
        days.append((network.signals.by_query.copy(), network.signals.by_day.copy(), activity))

    outputs = np.array([activity.outputs for *_, activity in days])
    slopes = np.empty_like(outputs)
    slopes[:, :, : AD + 1] = mutations.slopes(replays, played, places, network, outputs, rng)
    slopes[:, :, : AD + 1] -= RESTRAINT * outputs[:, :, : AD + 1]
    sold = played.counts[games, 1:, seats, CONVERSIONS].swapaxes(0, 1) / network.signals.quota
    expected = np.exp(outputs[:, :, SALES].clip(-9, 3))
    slopes[:, :, SALES] = FORECASTS * (len(QUERIES) * sold - expected).clip(-20, 20)
    users = _true_users(rules, played)[1:, games]
    slopes[:, :, BUYERS:] = FORECASTS * (users - outputs[:, :, BUYERS : BROWSERS + 1])

    found, start = [], 0
    for genes, held in learners:
        rows = slice(start, start := start + len(held))
        found.append(_propagate(genes, days, slopes, rows) / max(slopes[:, rows, 0].size, 1))
    return found


def _reports(played: History, day: int, games: Ints, seats: Ints) -> BatchReport:
    """The morning's reports, but for the balances, which the network does not read."""
    row = max(day - 1, 0)
    own = played.counts[games, row, seats], played.amounts[games, row, seats]
    public = played.positions[games, row], played.ads[games, row]
    return BatchReport(day, np.zeros(len(games)), *own, *public)


def _true_users(rules: Rules, played: History) -> Floats:
    """`[day, game, buyers or browsers, query]`: the logarithms that the network is to forecast."""
    shares = SEARCHED_BY / SEARCHED_BY.sum(axis=1, keepdims=True)
    users = shares @ played.users.swapaxes(0, 1) / (USUAL_SEARCHES * rules.population)
    buyers = users[:, :, np.arange(len(QUERIES)), STATES.index("F0") + np.array(LEVELS)]
    browsers = users[..., STATES.index("IS")]
    return np.asarray(np.log(np.stack([buyers, browsers], axis=2) + 0.05))


def _propagate(
    genes: Floats, days: Sequence[tuple[Singles, Singles, Activity]], slopes: Singles, rows: slice
) -> Floats:
    """Carry these rows' slopes along the outputs back to slopes along the weights."""
    _, _, middle, _, last, _ = weights_of(genes)
    total = np.zeros_like(genes)
    d_query, d_day, d_middle, d_middle_bias, d_last, d_last_bias = split(total, Neural.blocks)

    def by_unit(table: Singles) -> Singles:
        return table[rows].swapaxes(0, 1).reshape(table.shape[1], -1)

    for (by_query, by_day, activity), by_output in zip(days, slopes, strict=True):
        slope, first, second = map(by_unit, (by_output, activity.first, activity.second))
        d_last += slope @ second.T
        d_last_bias += slope.sum(axis=1, keepdims=True)
        slope = (last.T @ slope) * (second > 0)
        d_middle += slope @ first.T
        d_middle_bias += slope.sum(axis=1, keepdims=True)
        slope = (middle.T @ slope) * (first > 0)
        d_query += slope @ by_query[:, rows].reshape(len(by_query), -1).T
        d_day += slope.reshape(len(slope), -1, len(QUERIES)).sum(axis=2) @ by_day[:, rows].T
    return total


def balanced(gradient: Floats) -> Floats:
    """A step that moves each layer equally far along every direction that its gradient has.

    Inputs are strongly correlated, so a plain step would go almost wholly along a few directions.
    This is the update of the Muon optimiser, by an exact singular value decomposition.
    """
    step = np.zeros_like(gradient)
    slopes, steps = split(gradient, Neural.blocks), split(step, Neural.blocks)
    for index in range(0, len(slopes), 2):
        layer = np.hstack(slopes[index : index + 2])
        left, sizes, right = np.linalg.svd(layer, full_matrices=False)
        even = (left * (sizes > 1e-6 * sizes[0])) @ right * np.sqrt(max(layer.shape))
        steps[index][:], steps[index + 1][:] = np.hsplit(even, [slopes[index].shape[1]])
    return step
