"""Several learners in one game, as a PettingZoo parallel environment."""

from collections.abc import Mapping, Sequence
from typing import Any

from gymnasium import Space
from gymnasium.error import ResetNeeded
from gymnasium.utils.seeding import np_random
from numpy.typing import ArrayLike

from adarena import GameInfo, Report
from adarena_lab.experiments.runner import Agents, RulesLike
from adarena_lab.policy import Observation
from adarena_lab.rl.episodes import Arrangement, Episodes, Vary, started
from adarena_lab.rl.state import state_of, state_space
from adarena_server.running.roster import HEURISTICS

try:
    from pettingzoo import ParallelEnv
except ImportError:  # It has no release for Python 3.15. The same methods work without its base.

    class ParallelEnv:  # type: ignore[no-redef]
        def __class_getitem__(cls, _: object) -> type:
            return cls


Infos = dict[str, dict[str, Any]]


class AdArenaParallelEnv(ParallelEnv[str, Observation, ArrayLike]):
    """A step is a day, and an episode is a game. The learners are `advertiser_0` and onwards.

    Args:
        learners: How many seats learn. Default: all.
        against: The agents that take turns in any other seats.
        controls: What an action sets: `bid`, and any of `ad`, `limit` and `total_limit`.
        symmetric: Actions run from -1 to 1, as most trainers expect, and not from 0 to 1.
        vary: Given the environment's generator, the options of each episode.
    """

    def __init__(
        self,
        learners: int | None = None,
        against: Agents = HEURISTICS,
        rules: RulesLike = "tac2010",
        controls: Sequence[str] = ("bid",),
        render_mode: None = None,
        *,
        symmetric: bool = False,
        vary: Vary | None = None,
    ) -> None:
        self.metadata = {"name": "adarena_v0", "render_modes": []}
        self.render_mode = render_mode
        self._arrangement = Arrangement(rules, against, learners, controls, symmetric, vary)
        self.possible_agents = [f"advertiser_{n}" for n in range(self._arrangement.learners)]
        self.agents: list[str] = []
        self.observation_spaces, self.action_spaces = {}, {}
        for name in self.possible_agents:
            self.observation_spaces[name], self.action_spaces[name] = self._arrangement.spaces()
        self.state_space = state_space(self._arrangement.rules.advertisers)
        self._episode: Episodes | None = None
        self._rng = np_random()[0]

    def observation_space(self, agent: str) -> Space[Observation]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Space[ArrayLike]:
        return self.action_spaces[agent]

    @property
    def games(self) -> dict[str, GameInfo]:
        """What each learner was told at the start, as an agent would see it."""
        learners = started(self._episode).learners
        return {name: learners[seat] for seat, name in enumerate(self.possible_agents)}

    @property
    def reports(self) -> dict[str, Report]:
        """The reports behind the latest observations."""
        games = started(self._episode).games
        return {name: games.report(0, seat) for seat, name in enumerate(self.possible_agents)}

    def state(self) -> Observation:
        """The whole game with what is hidden, for a critic. `state_layout` names its parts."""
        return state_of(started(self._episode).games)

    def close(self) -> None:
        if self._episode:
            self._episode.close()

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Observation], Infos]:
        if seed is not None:
            self._rng = np_random(seed)[0]
        draw, names = self._arrangement.draw(self._rng, options), self.possible_agents
        self.close()
        self.agents = list(names)
        self._episode = Episodes(self._arrangement, [draw])
        observations = dict(zip(names, self._episode.observe(), strict=True))
        return observations, {name: {"game_seed": draw.fixture.seed} for name in names}

    def step(
        self, actions: Mapping[str, ArrayLike]
    ) -> tuple[dict[str, Observation], dict[str, float], dict[str, bool], dict[str, bool], Infos]:
        names, episode = self.agents, started(self._episode)
        if not names:
            raise ResetNeeded("the game is over: call reset()")
        if missing := [name for name in names if name not in actions]:
            raise ValueError(f"every learner needs an action, and {missing[0]} has none")
        rewards = episode.play(episode.actor.orders([actions[name] for name in names])).tolist()
        observations = episode.observe()
        if over := episode.games.over:
            self.agents = []
        return (
            {name: observations[row] for row, name in enumerate(names)},
            dict(zip(names, rewards, strict=True)),
            dict.fromkeys(names, over),
            dict.fromkeys(names, False),
            dict(zip(names, episode.figures_by_row(), strict=True)),
        )
