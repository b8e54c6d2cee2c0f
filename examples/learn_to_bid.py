"""Learn a bidding policy in the vectorised environment, then enter it in a tournament.

    python learn_to_bid.py                                  # writes policy.npy; needs the rl extra
    adarena tournament learn_to_bid.py value margin pacer position

The learner is the cross-entropy method: try policies around the current one, move to the best.
"""

import sys
from pathlib import Path

import numpy as np

from adarena_lab.policy import PolicyAgent, observation_layout

AT = observation_layout()
WEIGHTS = 5


def policy(weights, observations):
    """Each query's bid, as a share of its value. Takes one policy and observation, or a stack."""
    weights = weights[..., None]
    match, position = observations[..., AT["match"]], observations[..., AT["position"]]
    sales, capacity = observations[..., AT["sales"]], observations[..., AT["capacity"]]
    features = (1, match - 0.5, position - 0.3, 5 * (sales - 0.5), 5 * (capacity - 0.5))
    total = sum(weights[..., index, :] * feature for index, feature in enumerate(features))
    return 1 / (1 + np.exp(-total))


class Learned(PolicyAgent):
    weights = "policy.npy"

    def __init__(self):
        self._weights = np.load(self.weights)

    def act(self, observation):
        return policy(self._weights, observation)


def learn(generations=20, population=24, seed=0):
    import gymnasium

    envs = gymnasium.make_vec("adarena_lab.rl:AdArena-v0", population)
    rng = np.random.default_rng(seed)
    mean, spread = np.zeros(WEIGHTS), np.full(WEIGHTS, 0.7)
    for generation in range(generations):
        candidates = rng.normal(mean, spread, (population, WEIGHTS))
        # All candidates play the same market, so that luck does not choose among them.
        observations, _ = envs.reset(options={"game_seed": rng.integers(2**63)})
        scores, over = np.zeros(population), [False]
        while not over[0]:
            observations, rewards, over, _, _ = envs.step(policy(candidates, observations))
            scores += rewards
        best = candidates[np.argsort(scores)[-population // 4 :]]
        mean += 0.5 * (best.mean(axis=0) - mean)
        spread += 0.2 * (best.std(axis=0) - spread)
        print(f"generation {generation + 1}: median score {np.median(scores):,.0f}")
    return mean


if __name__ == "__main__":
    from adarena_lab import tournament

    if Path(Learned.weights).exists():
        sys.exit(f"{Learned.weights} exists; move it away to learn again")
    np.save(Learned.weights, learn())
    field = ["value", "margin", "pacer", "position", "value", "pacer", "position"]
    print(tournament(Learned, field, games=100, seed=1, history=False))
