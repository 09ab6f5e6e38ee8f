"""A Gymnasium environment that steps an `Episode`, with the agent as its controller."""

from collections import deque
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np

from hal import STOP, ControllerError, Decoder, Frame, Signals, Tick
from hal.errors import BadInput
from hal.step import round_command
from models.control.observation import ObservationEncoder
from sim.campaign.case_runner import InvalidCase, run_case
from sim.campaign.parameter_space import ParameterSpace
from sim.episode import Episode
from sim.evaluation.result import Check
from sim.scenario import Scenario, load

if TYPE_CHECKING:
    from sim.gym.renderer import TopViewRenderer

GOAL_REWARD, COLLISION_REWARD = 1.0, -1.0
_MAX_RESET_ATTEMPTS = 100
_MAX_PROBE_TICKS = 100  # for a user-defined sensor's first reading


class _AgentBoard:
    """A `Board` that answers each frame with `wheels`. `frame` is the next one to be answered."""

    kind, controller_name = "simulation", "agent"
    states: tuple[str, ...] | None = None
    frame: Frame

    def start(self, scenario: Scenario) -> None:
        self.wheels = STOP
        self._decoder = Decoder(scenario.car.model)
        self._pending_frames: deque[tuple[int, Frame]] = deque()

    def send(self, signals: Signals) -> None:
        number = self._decoder.tick_count
        self.frame = self._decoder.decode_signals(signals)
        self._pending_frames.append((number, self.frame))

    def receive(self) -> Tick:
        number, frame = self._pending_frames.popleft()
        return Tick(number, frame, self.wheels)

    def finish(self) -> tuple[list[Check], dict[str, Any]]:
        return [], {}

    def close(self) -> None:
        pass


class ScenarioEnv(gymnasium.Env[np.ndarray, np.ndarray]):
    """Drives a scenario's car. An action is the two wheel commands; an observation encodes the frame.

    Args:
        scenario: A scenario, or the path of its file. Its controller is not used.
        ticks_per_step: The number of ticks for which each action is held.
        render_mode: "rgb_array" or None.

    Attributes:
        observation_names: The name of each element of an observation.
        reading_sizes: The number of values in each user-defined sensor's reading, by name.
        episode: The current run, or None before the first `reset`.

    Raises:
        BadInput: The scenario is invalid.
        ValueError: `ticks_per_step` or `render_mode` is invalid.
    """

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(
        self, scenario: Scenario | Path | str, ticks_per_step: int = 1, render_mode: str | None = None
    ) -> None:
        if not isinstance(ticks_per_step, int | np.integer) or ticks_per_step < 1:
            raise ValueError(f"ticks_per_step must be a positive integer, not {ticks_per_step!r}")
        if render_mode not in (None, *self.metadata["render_modes"]):
            raise ValueError(f"render_mode must be 'rgb_array' or None, not {render_mode!r}")
        self._scenario = scenario = scenario if isinstance(scenario, Scenario) else load(scenario)
        self._parameter_space = ParameterSpace(scenario) if scenario.vary else None
        self._ticks_per_step, self.render_mode = ticks_per_step, render_mode
        self.metadata = {**self.metadata, "render_fps": 1 / (ticks_per_step * scenario.car.model.tick)}
        self.episode: Episode | None = None
        self._board, self._exit_stack = _AgentBoard(), ExitStack()
        self._renderer: TopViewRenderer | None = None
        self.reading_sizes = _probe_reading_sizes(scenario) if scenario.car.model.sensors else {}
        bounds = ObservationEncoder(scenario.setup, self.reading_sizes).bounds
        self.observation_names = tuple(bounds)
        low, high = np.array(list(bounds.values()), np.float32).T
        self.observation_space = gymnasium.spaces.Box(low, high)
        self.action_space = gymnasium.spaces.Box(-1, 1, (2,))

    def reset(
        self, *, seed: int | None = None, options: Mapping[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Start a new run.

        Args:
            seed: The scenario's seed for this run, as `sim run --seed`. Later runs draw theirs from it.
            options: Scenario values to override in this run, by dotted key, as `sim run --set`.

        Returns:
            The first observation, and an info with the run's `seed`.

        Raises:
            BadInput: An option is invalid or changes the observation's elements, or no case can start.
        """
        super().reset(seed=seed)
        self.close()
        self.episode = episode = self._exit_stack.enter_context(self._create_episode(seed, options or {}))
        scenario = episode.scenario
        self._encoder = ObservationEncoder(scenario.setup, self.reading_sizes)
        if tuple(self._encoder.bounds) != self.observation_names:
            self.close()
            raise BadInput(
                "the car's sensors can't vary, since they define the observation space", scenario.name
            )
        self._goal_distance = episode.goal_tracker.measure_distance(scenario.car.at)
        self._ends_on_collision, self._is_in_contact = scenario.expect.collisions.max == 0, False
        episode.start_tick()
        if episode.is_finished:  # a user-defined sensor raised
            raise ControllerError(episode.result().failures[0].message)
        return self._encoder.encode_frame(self._board.frame, STOP), {"seed": scenario.seed}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        """Hold `action` for `ticks_per_step` ticks, or until the run ends.

        Args:
            action: The left and right wheel commands, which are clamped to [-1, 1] and rounded to 0.001.

        Returns:
            The observation, the reward, whether the run terminated, whether it reached the scenario's
            duration, and an info with ground truth. The last info also has the run's `result`.

        Raises:
            ValueError: `action` is not two finite numbers.
            gymnasium.error.ResetNeeded: There is no run in progress.
        """
        episode, board = self.episode, self._board
        if episode is None or episode.is_finished:
            raise gymnasium.error.ResetNeeded("there is no run in progress; call reset()")
        try:
            board.wheels = round_command(action.tolist() if isinstance(action, np.ndarray) else action)
        except ControllerError:
            raise ValueError(f"an action must be two finite numbers, not {action!r:.80}") from None
        world, collision_count = episode.world, 0
        for _ in range(self._ticks_per_step):
            episode.step()
            is_in_contact = world.contact is not None
            collision_count += is_in_contact and not self._is_in_contact
            self._is_in_contact = is_in_contact
            if is_in_contact and self._ends_on_collision:
                episode.is_finished = True
            if episode.is_finished:
                break
        x, y, heading = world.pose
        goal_distance = episode.goal_tracker.measure_distance((x, y))
        progress, self._goal_distance = self._goal_distance - goal_distance, goal_distance
        reward, terminated, truncated = progress + COLLISION_REWARD * collision_count, False, False
        info: dict[str, Any] = {
            "x": x,
            "y": y,
            "heading": heading,
            "clearance": world.clearance,
            "progress": progress,
            "waypoint_index": episode.goal_tracker.waypoint_index,
            "collisions": collision_count,
        }
        if episode.is_finished:
            result = episode.result()
            info |= {"result": result, "is_success": result.passed}
            reward += GOAL_REWARD * result.reached_goal
            has_failed = bool(
                world.failure or result.traceback or (is_in_contact and self._ends_on_collision)
            )
            terminated = result.reached_goal or has_failed
            truncated = not terminated
        return self._encoder.encode_frame(board.frame, board.wheels), reward, terminated, truncated, info

    def render(self) -> Any:
        """Return a top view around the car as an RGB array, or None without a `render_mode`.

        Raises:
            gymnasium.error.ResetNeeded: No run has started.
        """
        if self.render_mode is None:
            return None
        if self.episode is None:
            raise gymnasium.error.ResetNeeded("there is no run to render; call reset()")
        from sim.gym.renderer import TopViewRenderer

        self._renderer = self._renderer or TopViewRenderer(self.episode)
        return self._renderer.render_frame(self._board.frame)

    def close(self) -> None:
        """Release the current run's physics client. The environment can be reset again."""
        self._exit_stack.close()
        self.episode = self._renderer = None

    def _create_episode(self, seed: int | None, overrides: Mapping[str, Any]) -> Episode:
        """Start the run of `seed`. With `vary`, draw cases until one is valid."""
        run_seed = int(self.np_random.integers(2**31)) if seed is None else seed
        if not (space := self._parameter_space):
            return Episode(self._scenario.changed({"seed": run_seed, **overrides}), self._board)
        for _ in range(_MAX_RESET_ATTEMPTS):
            data = space.build_scenario_data({**space.sample_case(run_seed), "seed": run_seed})
            episode = run_case(
                lambda scenario: Episode(scenario.changed(overrides), self._board),
                data,
                self._scenario.source,
            )
            if not isinstance(episode, InvalidCase):
                return episode
            message, run_seed = episode.message, int(self.np_random.integers(2**31))
        raise BadInput(f"{_MAX_RESET_ATTEMPTS} cases in a row were invalid: {message}", self._scenario.name)


def _probe_reading_sizes(scenario: Scenario) -> dict[str, int]:
    """Return the size of each user-defined sensor's first reading, with the car parked and without faults."""
    sizes: dict[str, int] = {}
    with Episode(scenario.changed({"faults": [], "expect": {}}), _AgentBoard()) as episode:
        for _, record in zip(range(_MAX_PROBE_TICKS), episode, strict=False):
            for name in scenario.car.model.sensors:
                if (reading := record.tick.frame.sensors[name]) is not None:
                    sizes.setdefault(name, len(reading) if isinstance(reading, tuple) else 1)
    return sizes
