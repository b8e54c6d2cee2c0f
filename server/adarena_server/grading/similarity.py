"""Pairs of agents whose code or bids nearly match. A flag is a reason to look, and no more."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Final, Literal

import numpy as np
from pygments.lexers import get_lexer_by_name
from pygments.token import Comment, Name, Number, String

from adarena.loading import load_agent
from adarena.report import Floats
from adarena.snapshot import Snapshot
from adarena.spec import shipped_agents
from adarena_server.grading.rounds import GradedRound
from adarena_server.referee.records import GameRecord, unpack_history
from adarena_server.referee.runner import play_here
from adarena_server.results.store import Store

LANGUAGES: Final = {".py": "python", ".js": "javascript", ".mjs": "javascript", ".java": "java"}
MOST_SOURCE: Final = 200_000  # Characters that are read of one agent.
PHRASE: Final = 12  # Code is compared in phrases: runs of this many tokens.
FEWEST_PHRASES: Final = 40  # Two agents that share fewer phrases may do so by chance.
SAME_CODE: Final = 0.7  # The share of the shorter agent's phrases that flags a pair.
SAME_BIDS: Final = 0.98
COMPARED_MARKETS: Final = 4


@dataclass(frozen=True)
class SimilarPair:
    """`likeness` runs from 0 to 1. `other` is a team, or `built-in NAME`."""

    agent: str
    other: str
    kind: Literal["code", "bids"]
    likeness: float


def similar_pairs(store: Store, rounds: Sequence[GradedRound]) -> list[SimilarPair]:
    """Most alike first. The rounds were played against the house, and a team's latest counts."""
    teams = {team: snapshot for round in rounds for team, snapshot in round.teams.items()}
    pairs = [*similar_code(teams), *_similar_bids(store, rounds)]
    return sorted(pairs, key=lambda pair: (-pair.likeness, pair.agent, pair.other))


def similar_code(
    teams: Mapping[str, Snapshot], handed_out: Iterable[Path] = ()
) -> Iterator[SimilarPair]:
    """Code that was handed out, or that a third of the class has, is nobody's own."""
    phrases = {team: _phrases(snapshot.files.values()) for team, snapshot in teams.items()}
    starter = _phrases(_starter_files()) | _phrases(handed_out)
    holders = Counter(phrase for own in phrases.values() for phrase in own)
    common = {phrase for phrase, count in holders.items() if count > max(len(teams) / 3, 3)}
    own = {team: found - starter - common for team, found in sorted(phrases.items())}
    candidates = []
    for a, b in itertools.combinations(own, 2):
        if teams[a].hash == teams[b].hash and not (phrases[a] and phrases[a] <= starter):
            yield SimilarPair(a, b, "code", 1.0)
        else:
            candidates.append((a, b, own[a], own[b]))
    for entry in shipped_agents():
        name, theirs = entry.name, _phrases(_source_files(entry.module)) - starter
        candidates += [
            (team, f"built-in {name}", phrases[team] - starter, theirs) for team in teams
        ]
    for agent, other, first, second in candidates:
        shared, fewer = len(first & second), min(len(first), len(second))
        if shared >= max(FEWEST_PHRASES, SAME_CODE * fewer):
            yield SimilarPair(agent, other, "code", round(shared / fewer, 3))


def _phrases(files: Iterable[Path]) -> set[int]:
    """Hashes of runs of tokens, without the names, numbers and comments that are easily changed."""
    phrases: set[int] = set()
    room = MOST_SOURCE
    for path in sorted(files, key=lambda path: (len(path.parts), path)):
        language = LANGUAGES.get(Path(path.name.removesuffix(".template")).suffix)
        if not language or "node_modules" in path.parts:
            continue
        with path.open(encoding="utf-8", errors="replace") as file:
            source = file.read(room).replace("{{ cls }}", "Starter")
        room -= len(source)
        tokens = [
            "name" if kind in Name else "0" if kind in Number else text.strip()
            for kind, text in get_lexer_by_name(language).get_tokens(source)
            if text.strip() and kind not in Comment and kind not in String
        ]
        runs = (tuple(tokens[start : start + PHRASE]) for start in range(len(tokens) - PHRASE + 1))
        phrases.update(hash(run) for run in runs if "import" not in run)
    return phrases


def _starter_files() -> Iterator[Path]:
    return _folder("adarena").rglob("*.template")


def _folder(package: str) -> Path:
    found = find_spec(package)
    assert found and found.origin
    return Path(found.origin).parent


def _source_files(module: str) -> list[Path]:
    package, _, rest = module.partition(".")
    place = _folder(package).joinpath(*rest.split("."))
    return list(place.rglob("*.py")) if place.is_dir() else [place.with_suffix(".py")]


def _similar_bids(store: Store, rounds: Sequence[GradedRound]) -> Iterator[SimilarPair]:
    """Against the house all have the same seats and rivals, so one strategy makes the same bids."""
    games: dict[str, list[GameRecord]] = {}
    for round in rounds:
        first: dict[str, list[int]] = {}
        for number, agent, *_ in store.results(round.name):
            first.setdefault(agent, []).append(number)
        for team in round.teams:
            games[team] = [store.record(number) for number in first[team][:COMPARED_MARKETS]]
    bids = {team: _bids(team, records) for team, records in sorted(games.items())}
    teams = list(bids)

    round, team = rounds[0], min(rounds[0].teams)
    house = {entry.name: load_agent(entry.spec) for entry in round.house_bidders}
    for name in (entry.name for entry in shipped_agents()):
        bidders = house | {team: load_agent(name)}
        fixtures = [record.fixture for record in games[team]]
        played = [play_here(round.rules, f, [bidders[a] for a in f.agents]) for f in fixtures]
        bids[f"built-in {name}"] = _bids(team, played)

    names, table = list(bids), np.array(list(bids.values()))
    for place, team in enumerate(teams):
        others = table[place + 1 :]
        size = np.maximum(others, table[place]).sum(axis=1)
        likeness = np.minimum(others, table[place]).sum(axis=1) / np.where(size, size, 1)
        for index in np.flatnonzero(likeness >= SAME_BIDS).tolist():
            yield SimilarPair(
                team, names[place + 1 + index], "bids", float(likeness[index].round(3))
            )


def _bids(team: str, records: Sequence[GameRecord]) -> Floats:
    """Every bid that it made in these games, in one row."""
    rows = []
    for record in records:
        assert record.history is not None
        rows.append(unpack_history(record.history).bid[:, record.fixture.agents.index(team)])
    return np.ravel(rows)
