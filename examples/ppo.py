"""Train a bidder with Stable-Baselines3's PPO, then enter it in a tournament.

    python ppo.py    # writes ppo.npz; needs the sb3 extra, which the tournament does not
    adarena tournament ppo.py value margin pacer position value pacer position

A day's profit says little about any one of sixteen bids. So the network reads a summary of each
observation, and turns four dials that set all the orders.
"""

import sys
from pathlib import Path

import numpy as np

from adarena import LEVELS
from adarena_lab.policy import PolicyAgent, observation_layout

AT = observation_layout()
CONTROLS = ("bid", "ad", "total_limit")
WORDS_LACKING = 2 - np.array(LEVELS)
DIALS, FEATURES = 4, 21


def plain(observations, part, half):
    """Undoes the x / (x + half) by which an observation shows a figure."""
    shown = observations[:, AT[part]]
    return half * shown / (1 - shown)


class Dashboard:
    """Between the network and the game, for some games at once, in training and in play alike."""

    def __init__(self, games):
        self._sales = np.ones((games, 4))  # The last reported days', in days' worth of capacity.
        self._dials = np.zeros((games, 2 * DIALS))  # Those of today, and of yesterday.

    def read(self, observations):
        self._seen = seen = observations
        self._quota = quota = plain(seen, "capacity", 450)[:, 0] / 5
        sales, cost = plain(seen, "conversions", 10).sum(1), plain(seen, "cost", 50).sum(1)
        self._sales = np.column_stack([sales / quota, self._sales[:, :-1]])
        day, liked = 60 * seen[:, AT["day"]], seen[:, AT["match"]] ** 3
        features = [
            self._sales - 1.2,
            self._dials,
            np.log((cost + 10) / (sales + 3) / 3.5),
            np.log((plain(seen, "impressions", 500) * liked).sum(1) / 1000 + 0.2),
            4 * (seen[:, AT["position"]] * liked).sum(1) / liked.sum(1) - 1,
            3 * np.log(quota / 90),
            10 * (seen[:, AT["squashing"]] - 0.44),
            np.exp(-day / 3),
            day / 30 - 1,
            2 * np.exp(np.minimum(day - 58, 0)),
            2 * np.exp((day - 58) / 4),
        ]
        return np.column_stack(features).astype(np.float32)

    def actions(self, dials):
        """The environment's actions, from -1 to 1, for these positions of the dials."""
        self._dials = np.column_stack([dials, self._dials[:, :DIALS]])
        level, breadth, taste, budget = dials.T[:, :, None]
        match = self._seen[:, AT["match"]] - 0.6
        bids = 0.23 * np.exp(0.8 * level + 0.5 * breadth * WORDS_LACKING + taste * match)
        limit = 6 * self._quota[:, None] * np.exp(1.5 * budget)
        ads = np.broadcast_to(WORDS_LACKING < 2, bids.shape)  # Generic for the empty query only.
        return 2 * np.column_stack([bids, ads, limit / (limit + 1000)]) - 1


class Trained(PolicyAgent):
    controls, symmetric = CONTROLS, True
    weights = "ppo.npz"

    def __init__(self):
        with np.load(self.weights) as file:
            arrays = list(file.values())
        self._layers = list(zip(arrays[::2], arrays[1::2], strict=True))
        self._dashboard = Dashboard(1)

    def act(self, observation):
        signal = self._dashboard.read(observation[None])
        for weights, biases in self._layers[:-1]:
            signal = np.tanh(signal @ weights.T + biases)
        weights, biases = self._layers[-1]
        return self._dashboard.actions(np.clip(signal @ weights.T + biases, -1, 1))[0]


def learn(rounds=60, games=64, seed=0):
    """Each round plays this many games. Returns the policy's weights and biases, layer by layer."""
    import torch
    from gymnasium.spaces import Box
    from stable_baselines3 import PPO
    from stable_baselines3.common.vec_env import VecEnvWrapper

    from adarena_lab.rl.sb3 import AdArenaVecEnv

    class Dialled(VecEnvWrapper):
        played = 0

        def reset(self):
            self.dashboard = Dashboard(games)
            return self.dashboard.read(self.venv.reset())

        def step_async(self, dials):
            self.venv.step_async(self.dashboard.actions(dials))

        def step_wait(self):
            observations, profits, over, infos = self.venv.step_wait()
            if over.all():
                self.dashboard, self.played = Dashboard(games), self.played + games
                mean = np.mean([info["balance"] for info in infos])
                print(f"{self.played:,} games: mean score {mean:,.0f}", flush=True)
            return self.dashboard.read(observations), (profits - 900) / 1000, over, infos

    torch.set_num_threads(1)  # The network is too small for more, and the engine has the cores.
    spaces = Box(-np.inf, np.inf, (FEATURES,)), Box(-1, 1, (DIALS,))
    model = PPO(
        "MlpPolicy",
        Dialled(AdArenaVecEnv(games, controls=CONTROLS), *spaces),
        learning_rate=lambda left: 1e-3 * left,
        n_steps=60,
        batch_size=60 * games // 8,
        n_epochs=4,
        gamma=0.95,
        gae_lambda=0.8,
        policy_kwargs={"log_std_init": -1.2},
        seed=seed,
        device="cpu",
    )
    policy = model.learn(rounds * games * 60).policy
    layers = [*policy.mlp_extractor.policy_net.parameters(), *policy.action_net.parameters()]
    return [layer.detach().numpy() for layer in layers]


if __name__ == "__main__":
    from adarena_lab import tournament

    if Path(Trained.weights).exists():
        sys.exit(f"{Trained.weights} exists; move it away to learn again")
    np.savez(Trained.weights, *learn())
    field = ["value", "margin", "pacer", "position", "value", "pacer", "position"]
    print(tournament(Trained, field, games=200, seed=1, history=False))
