"""Train a policy for clutter with PPO, and export its weights for policy.py. See docs/gym.md."""

import argparse
import time
from pathlib import Path

import gymnasium
import numpy as np
import torch
from policy import FRACTION_BITS, TICKS_PER_STEP, FeatureHistory, convert_action_to_wheels
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

import sim.gym
from sonarbench_common.atomic_write import write_atomically

SCENARIO_PATH = Path(__file__).with_name("clutter.yaml")
_SAFE_CLEARANCE = 0.15
_ENVIRONMENT_COUNT, _ROLLOUT_STEPS = 8, 256


class PolicyInterface(gymnasium.Wrapper):
    """Uses the exported controller's features and actions, and adds a penalty for a small clearance."""

    def __init__(self, environment: gymnasium.Env) -> None:
        super().__init__(environment)
        self._observation_names = environment.unwrapped.observation_names
        self.observation_space = gymnasium.spaces.Box(-2, 2, (FeatureHistory(self._observation_names).size,))

    def reset(self, **arguments):
        observation, info = self.env.reset(**arguments)
        self._features = FeatureHistory(self._observation_names)
        return self._features.add_observation(observation), info

    def step(self, action):
        observation, _, terminated, truncated, info = self.env.step(convert_action_to_wheels(action))
        # The policy can't observe the distance to the goal, so arrival must not look like a loss of reward.
        has_arrived = terminated and not info["collisions"]
        reward = 2 * info["progress"] - 3 * info["collisions"] - max(_SAFE_CLEARANCE - info["clearance"], 0)
        features = self._features.add_observation(observation)
        return features, reward, terminated and not has_arrived, truncated or has_arrived, info


def create_environment() -> gymnasium.Env:
    scenario = sim.load(SCENARIO_PATH).changed({"duration": 60})
    return PolicyInterface(
        gymnasium.make(sim.gym.ENVIRONMENT_ID, scenario=scenario, ticks_per_step=TICKS_PER_STEP)
    )


def train_policy(step_count: int, seed: int) -> PPO:
    model = PPO(
        "MlpPolicy",
        make_vec_env(create_environment, _ENVIRONMENT_COUNT, seed=seed),
        learning_rate=lambda remaining_fraction: 1e-3 * (0.1 + 0.9 * remaining_fraction),
        n_steps=min(_ROLLOUT_STEPS, max(step_count // _ENVIRONMENT_COUNT, 32)),
        batch_size=256,
        gamma=0.97,
        gae_lambda=0.9,
        policy_kwargs={"net_arch": [64, 64], "activation_fn": torch.nn.ReLU, "log_std_init": -0.7},
        seed=seed,
        device="cpu",
        verbose=1,
    )
    return model.learn(step_count, log_interval=10)


def export_policy(model: PPO, path: Path) -> None:
    """Write the mean action's layers as fixed-point integers."""
    modules = [*model.policy.mlp_extractor.policy_net, model.policy.action_net]
    layers = [module for module in modules if isinstance(module, torch.nn.Linear)]
    arrays = {
        f"{name}{index}": np.rint(parameter.detach().numpy() * 2**FRACTION_BITS).astype(np.int32)
        for index, layer in enumerate(layers)
        for name, parameter in layer.named_parameters()
    }
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        np.savez_compressed(file, **arrays)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="the .npz file to write")
    parser.add_argument("--steps", type=int, default=160_000, help="the number of environment steps")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.out.suffix != ".npz" or not options.out.parent.is_dir():
        parser.error(f"--out must be a .npz file in an existing directory, not {options.out}")
    torch.set_num_threads(1)  # the network is too small to gain from more
    export_policy(train_policy(options.steps, options.seed), options.out)
    print(f"Wrote {options.out}, after {time.process_time():.0f} s of CPU time.")


if __name__ == "__main__":
    main()
