"""Fits a network to lessons with Adam (Kingma and Ba 2015)."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from adarena_agents.champion.network import Network, Singles

BATCH = 512


class Lessons(NamedTuple):
    """One row per case. A weight says how much each target counts."""

    inputs: NDArray[np.float16]
    targets: Singles
    weights: Singles

    @classmethod
    def join(cls, parts: Sequence["Lessons"]) -> "Lessons":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def blank_network(widths: Sequence[int], rng: np.random.Generator) -> Network:
    """A network with layers this wide that answers 0 to everything."""
    weights = [
        rng.normal(0, (2 / inputs) ** 0.5, (inputs, outputs)).astype(np.float32)
        for inputs, outputs in pairwise(widths)
    ]
    weights[-1] *= 0
    return Network(weights, [np.zeros(width, np.float32) for width in widths[1:]])


def fit(
    start: Network,
    lessons: Lessons,
    link: Callable[[Singles], Singles],
    steps: int,
    rng: np.random.Generator,
    rate: float = 0.003,
) -> Network:
    """Train a copy of the network so that `link(outputs)` is the mean of the targets.

    With `exp` as the link this is Poisson regression, and with the logistic function it minimises
    cross-entropy. Either way the gradient at the outputs is the prediction less the target.
    """
    network = Network(*([array.copy() for array in arrays] for arrays in start))
    # Learning is much faster from centred inputs; the first biases absorb the shift.
    centre = lessons.inputs[:: len(lessons.inputs) // 10_000 + 1].mean(axis=0, dtype=np.float32)
    network.biases[0] += centre @ network.weights[0]
    arrays = [*network.weights, *network.biases]
    means = [np.zeros_like(array) for array in arrays]
    squares = [np.zeros_like(array) for array in arrays]
    for step in range(steps):
        rows = rng.integers(len(lessons.inputs), size=BATCH)
        signals = [lessons.inputs[rows].astype(np.float32) - centre]
        for weights, biases in zip(network.weights[:-1], network.biases[:-1], strict=True):
            signals.append(np.maximum(signals[-1] @ weights + biases, 0))
        outputs = signals[-1] @ network.weights[-1] + network.biases[-1]
        error = (link(outputs) - lessons.targets[rows]) * lessons.weights[rows]

        pace = rate * min((step + 1) / 200, 1 - step / steps)
        gradients = _gradients(network, signals, error)
        for array, gradient, mean, square in zip(arrays, gradients, means, squares, strict=True):
            # The small constants keep a dead unit's moments from going subnormal, which is slow.
            mean += 0.1 * (gradient + 1e-12 - mean)
            square += 0.01 * (gradient * gradient + 1e-12 - square)
            array -= pace * (mean / np.sqrt(square) + 0.02 * array)
    network.biases[0] -= centre @ network.weights[0]
    return network


def _gradients(network: Network, signals: list[Singles], error: Singles) -> list[Singles]:
    """By backpropagation: for each layer's weights, then for each layer's biases."""
    errors = [error]
    for weights, signal in zip(network.weights[:0:-1], signals[:0:-1], strict=True):
        errors.insert(0, (errors[0] @ weights.T) * (signal > 0))
    by_weights = [signal.T @ error for signal, error in zip(signals, errors, strict=True)]
    return [*by_weights, *(error.sum(axis=0) for error in errors)]
