"""The two small neural networks that make the champion's forecasts, and their file."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Singles = NDArray[np.float32]

FORMAT = 1
SHIPPED = Path(__file__).with_name("networks.npz")


class Network(NamedTuple):
    """Dense layers with a rectifier between each and the next."""

    weights: list[Singles]
    biases: list[Singles]

    @property
    def ends(self) -> tuple[int, int]:
        """How many inputs it takes, and how many outputs it gives."""
        return (len(self.weights[0]), len(self.biases[-1])) if self.biases else (0, 0)

    def __call__(self, inputs: Singles) -> Singles:
        return self.finish(inputs @ self.weights[0] + self.biases[0])

    def finish(self, signal: Singles) -> Singles:
        """The outputs, given those of the first layer."""
        for weights, biases in zip(self.weights[1:], self.biases[1:], strict=True):
            signal = np.maximum(signal, 0, out=signal) @ weights
            signal += biases
        return signal


class Networks(NamedTuple):
    users: Network
    prices: Network

    def save(self, path: Path) -> None:
        arrays = {
            f"{name}.{kind}.{layer}": array.astype(np.float16)
            for name, network in self._asdict().items()
            for kind, layers in network._asdict().items()
            for layer, array in enumerate(layers)
        }
        with path.open("wb") as file:
            np.savez_compressed(file, allow_pickle=False, format=FORMAT, **arrays)


@cache
def load_networks(path: Path) -> Networks:
    """Raises ValueError if the file is not one that `Networks.save` wrote."""
    try:
        with np.load(path) as file:
            if file["format"] != FORMAT:
                raise ValueError(f"it has format {file['format']}, not {FORMAT}")

            def layers(prefix: str) -> list[Singles]:
                count = sum(name.startswith(prefix) for name in file)
                return [file[f"{prefix}.{layer}"].astype(np.float32) for layer in range(count)]

            return Networks(
                *(Network(layers(f"{n}.weights"), layers(f"{n}.biases")) for n in Networks._fields)
            )
    except Exception as error:  # NumPy, zipfile and zlib each have errors of their own.
        raise ValueError(f"cannot read the champion's networks from {path}: {error}") from error
