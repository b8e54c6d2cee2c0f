"""The record of a competition's rounds."""

import asyncio
import dataclasses
import shlex
from collections import Counter

from adarena_server.game.rules import Rules
from adarena_server.game.seeds import new_seed
from adarena_server.hosting.competition import OWN_NAME
from adarena_server.hosting.telemetry import tell
from adarena_server.results.store import Round, Store


class RoundBook:
    """The rounds that have begun, as the store has them, and the game numbers that they own."""

    def __init__(self, store: Store, rules: Rules) -> None:
        self.store, self.rules = store, rules
        self.rounds = store.rounds()
        self.played = Counter(dict(store.query("SELECT round, count(*) FROM games GROUP BY round")))
        self._forfeits: dict[str, Counter[str]] = {}
        self._show_bids = False
        ends = [r.settings.get("first", 1) + (r.games or 0) for r in self.rounds.values()]
        self._next: int = max(
            *ends, *store.query("SELECT coalesce(max(game), 0) + 1 FROM games")[0], 1
        )

    def show_bids(self, shown: bool) -> None:
        """Whether open rounds, present and future, show the bids of their finished games."""
        self._show_bids = shown
        for round in self.unfinished():
            self._save(dataclasses.replace(round, show_bids=shown))

    def unfinished(self) -> list[Round]:
        return [round for round in self.rounds.values() if round.open]

    def forfeits(self, round: str) -> Counter[str]:
        """For each agent, the stored games in which it never answered."""
        if round not in self._forfeits:
            sql = (
                "SELECT agent, count(*) FROM games JOIN seats USING (game) "
                "WHERE round = ? AND response_max IS NULL GROUP BY agent"
            )
            self._forfeits[round] = Counter(dict(self.store.query(sql, round)))
        return self._forfeits[round]

    def new_name(self, stem: str) -> str:
        """A number is never used again, even after its round has been deleted."""
        taken = (int(m[2]) for m in map(OWN_NAME.fullmatch, self.rounds) if m and m[1] == stem)
        return f"{stem}-{max(taken, default=0) + 1}"

    def rename(self, old: str, new: str) -> None:
        self.store.rename_round(old, new)
        self.rounds = self.store.rounds()
        for round in list(self.rounds.values()):
            links = {k: new for k in ("after", "same_markets_as") if round.settings.get(k) == old}
            if links:
                self._save(dataclasses.replace(round, settings={**round.settings, **links}))
        self.played[new] = self.played.pop(old, 0)
        self._forfeits.pop(old, None)
        tell("round_renamed", f"{old} is now called {new}", round=new, was=old)

    async def delete(self, name: str) -> None:
        await asyncio.to_thread(self.store.delete_round, name)
        self.rounds.pop(name, None)
        text = f"{name} is deleted, as one of the oldest ladders"
        tell("ladder_deleted", text, round=name, games=self.played.pop(name, 0))

    def reserve(self, games: int) -> int:
        """The first of this many unused game numbers."""
        self._next += games
        return self._next - games

    def begin(self, name: str, games: int | None, **settings: object) -> Round:
        return self.add(Round(name, self.rules, new_seed(), games, settings=settings))

    def add(self, round: Round) -> Round:
        """Begin a round whose rules and seed are given."""
        return self._save(dataclasses.replace(round, open=True, show_bids=self._show_bids))

    def announce(self, round: Round) -> int:
        """Tell the host that it begins or resumes. Returns the number of its stored games."""
        done = self.played[round.name]
        left = (round.games or 0) - done
        text = f"{round.name} {'resumes' if done else 'begins'}: {left} games to play"
        tell("round_began", text, round=round.name, games=round.games, done=done)
        return done

    def end(self, round: Round) -> None:
        """This publishes its seeds and bids."""
        self._save(dataclasses.replace(round, open=False))
        text = f"{round.name} has ended"
        if not round.is_ladder:
            folder, graded = shlex.quote(str(self.store.folder)), round.supplements or round.name
            text += (
                f". For its grades: adarena gradebook {folder} --round {graded}. "
                f"For its games: adarena export {folder} --round {round.name}"
            )
        tell("round_ended", text, round=round.name, games=self.played[round.name])

    def _save(self, round: Round) -> Round:
        self.store.save_round(round)
        self.rounds[round.name] = round
        return round
