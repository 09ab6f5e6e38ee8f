from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import sim
import sim.gym
from hal import STOP, Wheels
from hal.errors import BadInput
from models.control.observation import ObservationEncoder
from sim.outputs import palette

EXAMPLE_DIRECTORY = Path(__file__).parents[2] / "examples/gym"
WALL = {"walls": [{"from": [-1, 0.4], "to": [1, 0.4]}]}
OTHER_CAR = {
    "size": [0.15, 0.22],
    "tick": 0.05,
    "sonars": {"left": "absent", "rear": {"at": [0, -0.11], "bearing": 180}},
    "compass": "absent",
    "encoders": {"counts_per_revolution": 40},
    "gyro": True,
    "bumper": True,
}


def make_environment(ticks_per_step=1, render_mode=None, **data):
    scenario = sim.Scenario.from_dict({"duration": 3, **data})
    return gymnasium.make(
        "sonarbench/Scenario-v0", scenario=scenario, ticks_per_step=ticks_per_step, render_mode=render_mode
    )


def run_episode(environment, action, **reset_arguments):
    """Return the observations, the total reward, and the last step's flags and info."""
    observations, total_reward, terminated, truncated = (
        [environment.reset(**reset_arguments)[0]],
        0,
        False,
        False,
    )
    while not (terminated or truncated):
        observation, reward, terminated, truncated, info = environment.step(np.float32(action))
        assert observation in environment.observation_space
        observations.append(observation)
        total_reward += reward
    return np.array(observations), total_reward, terminated, truncated, info


def get_column(environment, observations, name):
    return observations[:, environment.unwrapped.observation_names.index(name)]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("model", [{}, OTHER_CAR], ids=["default", "other"])
def test_environment_passes_check_env(model):
    with make_environment(car={"model": model}, world={"clutter": 3}, goal={"distance": 3}) as environment:
        check_env(environment.unwrapped)


def test_observations_and_digest_equal_those_of_a_controller():
    data = {"duration": 1.5, "world": WALL, "faults": [{"sensor": "front", "kind": "noise"}], "seed": 5}
    expected_observations = []

    class Recorder:
        def __init__(self, setup):
            self.encoder, self.wheels = ObservationEncoder(setup), STOP

        def step(self, frame):
            expected_observations.append(self.encoder.encode_frame(frame, self.wheels))
            self.wheels = Wheels(0.5, 0.25)
            return self.wheels

    expected_result = sim.run(sim.Scenario.from_dict(data), board=lambda: sim.LocalBoard(Recorder))
    with make_environment(**{**data, "seed": 0}) as environment:
        observations, _, terminated, truncated, info = run_episode(environment, (0.5, 0.25), seed=5)
    np.testing.assert_array_equal(observations[:-1], expected_observations)
    assert (terminated, truncated, info["result"].digest) == (False, True, expected_result.digest)


def test_spaces_and_readings_follow_car():
    with make_environment(10, car={"model": OTHER_CAR}, variation="none") as environment:
        observations = run_episode(environment, (1, 1))[0]
        sensors = {name.partition(".")[0] for name in environment.unwrapped.observation_names}
        assert {"rear", "left_encoder", "gyro", "bumper"} <= sensors and not {"left", "compass"} & sensors
        counts_per_step = 0.2 * 0.5 / (2 * np.pi * 0.0225) * 40
        assert get_column(environment, observations, "left_encoder.0")[3] == pytest.approx(
            counts_per_step, abs=2
        )


def test_observation_size_follows_user_sensor(write_file):
    write_file(
        "pair.py",
        "class Pair:\n def simulate_signal(self, world): return b'12'\n"
        " def decode_signal(self, signal): return tuple(signal)",
    )
    with make_environment(car={"model": {"sensors": {"pair": {"use": "pair.py:Pair"}}}}) as environment:
        assert environment.reset()[0][-5:-2].tolist() == [49, 50, 1]


def test_fault_changes_observation():
    with make_environment(
        5, world=WALL, faults=[{"sensor": "front", "kind": "off", "start": 1}]
    ) as environment:
        responding = get_column(environment, run_episode(environment, STOP)[0], "front.responding")
    assert responding[1:7].all() and not responding[8:].any()


@pytest.mark.parametrize(
    ("data", "reward", "is_success"),
    [({"goal": {"distance": 0.3}}, 1.3, True), ({"world": WALL}, 0.295 - 1, False)],
    ids=["goal", "collision"],
)
def test_episode_terminates_with_reward(data, reward, is_success):
    with make_environment(4, **data) as environment:
        _, total_reward, terminated, truncated, info = run_episode(environment, (1, 1))
        assert (terminated, truncated, info["is_success"]) == (True, False, is_success)
        assert total_reward == pytest.approx(reward, abs=0.02)
        with pytest.raises(gymnasium.error.ResetNeeded):
            environment.step(STOP)


def test_reset_samples_vary_reproducibly_and_skips_invalid_cases():
    vary = {"car.at.1": [0.1, 0.2, 0.4]}  # the last is inside the wall
    with make_environment(world=WALL, vary=vary) as environment:

        def sample_starts(seeds):
            return [
                environment.reset(seed=seed) and environment.unwrapped.episode.world.pose.y for seed in seeds
            ]

        starts = sample_starts([1, *[None] * 9])
        assert set(starts) == {0.1, 0.2} and starts == sample_starts([1, *[None] * 9])


def test_invalid_action_and_sensor_override_are_rejected():
    with make_environment() as environment:
        environment.reset()
        with pytest.raises(ValueError, match="two finite numbers"):
            environment.step(np.float32([np.nan, 0]))
        with pytest.raises(BadInput, match="observation space"):
            environment.reset(options={"car.model.gyro": True})


def test_render_draws_car_and_obstacle():
    with make_environment(render_mode="rgb_array", world={"boxes": [{"at": [1, 1]}]}) as environment:
        environment.reset()
        image = environment.render()
    assert f"#{bytes(image[245, 240]).hex()}" == palette.CAR
    assert f"#{bytes(image[120, 360]).hex()}" == palette.MATERIALS["hard"]


def test_vector_environments_agree_across_processes(write_file):
    path, observations = write_file("short.yaml", "duration: 0.3\nworld: {clutter: 3}"), []
    for mode in ("sync", "async"):
        environments = gymnasium.make_vec("sonarbench/Scenario-v0", 2, mode, scenario=path, ticks_per_step=5)
        environments.reset(seed=0)
        observations.append([environments.step(np.ones((2, 2), np.float32))[0] for _ in range(5)])
        environments.close()
    np.testing.assert_array_equal(*observations)
    assert not np.array_equal(*observations[0][0])


def test_example_policy_reaches_goal(run_sim):
    assert run_sim("run", EXAMPLE_DIRECTORY / "clutter.yaml").status == 0


def test_example_export_matches_trained_network(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE_DIRECTORY)
    import policy
    import train

    model = train.train_policy(step_count=256, seed=0)
    model.get_env().close()
    model.policy.action_net.weight.data *= 20  # a barely trained policy's actions are all near 0
    train.export_policy(model, tmp_path / "policy.npz")
    exported = policy.Policy(sim.Scenario().setup, tmp_path / "policy.npz")
    features = (
        np.random.default_rng(0).uniform(-1, 1, (20, *model.observation_space.shape)).astype(np.float32)
    )
    expected_actions = model.predict(features, deterministic=True)[0]
    assert np.abs(expected_actions).max() > 0.1
    np.testing.assert_allclose(list(map(exported.compute_action, features)), expected_actions, atol=0.003)


def test_reward_follows_route_and_ends_after_stop():
    goal = {"via": [[0, 0.6]], "at": [0, 0.1], "within": 0.1, "stop": True}
    environment = make_environment(10, goal=goal, duration=9, variation="none")
    environment.reset(seed=0)
    commands = [1] * 9 + [-1] * 7 + [0] * 5
    _, rewards, terminations, _, infos = zip(
        *(environment.step([value] * 2) for value in commands), strict=True
    )
    assert min(rewards[:9] + rewards[10:16]) > 0
    assert [infos[0]["waypoint_index"], infos[9]["waypoint_index"]] == [0, 1]
    assert terminations == (False,) * 20 + (True,)
    assert infos[-1]["is_success"]
