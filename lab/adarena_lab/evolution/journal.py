"""A run's folder. The record of every generation is also the checkpoint."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Final, Literal, TypeVar

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from adarena.report import Floats
from adarena_lab.evolution.recipe import Recipe
from adarena_protocol.errors import UserError, explain
from adarena_server.files import lock_folder, write_atomically

RUN: Final = "run.json"
GENERATIONS: Final = "generations.jsonl"
LATEST: Final = "latest.json"
BEST: Final = "best.json"
REPORT: Final = "report.html"

Model = TypeVar("Model", bound=BaseModel)
Genes = list[Annotated[float, Field(ge=-1, le=1)]]


class Outcome(BaseModel):
    genes: Genes
    held_out: float

    @property
    def vector(self) -> Floats:
        return np.array(self.genes)


class Run(BaseModel):
    version: Literal[1]
    origin: str
    recipe: Recipe
    agents: list[str]  # Their identities, which change with their files, and an optimiser's.
    outcome: Outcome | None = None
    extended_from: int | None = None  # Its first number of generations, if that has been raised.


class Generation(BaseModel):
    number: int  # From 1.
    genomes: list[Genes]
    fitness: list[float]
    held_out: float | None  # The leader's mean score, in the generations where it is measured.
    momentum: list[Annotated[float, Field(allow_inf_nan=False)]] = []  # A league's.


class Journal:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def run(self) -> Run | None:
        path = self.folder / RUN
        return _parse(Run, path.read_bytes(), str(path)) if path.exists() else None

    def generations(self) -> Iterator[Generation]:
        """Those written in full. A last line that a kill or a full disk cut short is left out."""
        path = self.folder / GENERATIONS
        for number, line in enumerate(self._lines(), 1):
            generation = _parse(Generation, line, f"{path}, line {number},")
            if generation.number != number:
                raise UserError(f"{path} is damaged: line {number} is not generation {number}")
            yield generation

    @property
    def has_begun(self) -> bool:
        return any(self._lines())

    def _lines(self) -> Iterator[bytes]:
        if (self.folder / GENERATIONS).exists():
            with (self.folder / GENERATIONS).open("rb") as file:
                yield from (line for line in file if line.endswith(b"\n"))

    @contextmanager
    def claim(self, wanted: Run) -> Iterator[Run]:
        """Start this run, or take it up again or extend it, and keep other commands out."""
        with lock_folder(self.folder):
            run, whole = self.run(), sum(map(len, self._lines()))
            if run is None:
                self._check_free()
            if run is None or not (whole or run.outcome):  # There is nothing to lose yet.
                self.save(run := wanted)
            self._check_same(run, wanted)
            if wanted.recipe.generations > run.recipe.generations:
                run = self._extend(run, wanted)
            with (self.folder / GENERATIONS).open("ab") as file:
                file.truncate(whole)
            yield run

    def _extend(self, run: Run, wanted: Run) -> Run:
        """The winner so far becomes the latest leader, until the longer run has its own."""
        if (self.folder / BEST).exists():
            (self.folder / BEST).replace(self.folder / LATEST)
        (self.folder / REPORT).unlink(missing_ok=True)
        first = run.extended_from or run.recipe.generations
        origin = f"{wanted.origin}  # extended from {run.recipe.generations} generations".lstrip()
        self.save(longer := wanted.model_copy(update={"origin": origin, "extended_from": first}))
        return longer

    def _check_free(self) -> None:
        for name in (GENERATIONS, LATEST, BEST, REPORT):
            if (self.folder / name).exists():
                raise UserError(f"a run would overwrite {self.folder / name}; give another --out")

    def _check_same(self, run: Run, wanted: Run) -> None:
        theirs = dict(run.recipe)
        theirs["generations"] = max(run.recipe.generations, wanted.recipe.generations)
        differing = [name for name, value in wanted.recipe if value != theirs[name]]
        if not differing and list(wanted.recipe.ranges) != list(run.recipe.ranges):
            differing.append("the order of the settings")
        if not differing and wanted.agents != run.agents:
            differing.append("the contents of an agent's file, or of the optimiser")
        if differing:
            again = run.origin and f"{run.origin.partition('  # ')[0]} --out {self.folder}"
            raise UserError(
                f"{self.folder} holds a run that differs in {', '.join(differing)}. "
                f"Give another --out, or resume it as it began. {again}".rstrip()
            )

    def append(self, generation: Generation) -> None:
        path = self.folder / GENERATIONS
        try:
            with path.open("ab") as file:
                file.write(generation.model_dump_json(exclude_defaults=True).encode() + b"\n")
        except OSError as error:
            raise UserError(f"cannot write {path}: {error.strerror}; the run can resume") from None

    def save(self, run: Run) -> None:
        self.write(RUN, run.model_dump_json(indent=1).encode() + b"\n")

    def write(self, name: str, content: bytes) -> None:
        write_atomically(self.folder / name, content)


def _parse(model: type[Model], content: bytes, place: str) -> Model:
    try:
        return model.model_validate_json(content)
    except ValidationError as error:
        raise UserError(f"{place} is damaged or from another version: {explain(error)}") from None
