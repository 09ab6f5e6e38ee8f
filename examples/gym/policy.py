"""A trained policy as a controller. It needs only NumPy, so it also runs on the board."""

from collections import deque
from pathlib import Path

import numpy as np

from hal import STOP, Frame, Setup, Wheels
from models.control.observation import ObservationEncoder

TICKS_PER_STEP = 10
HISTORY_LENGTH = 4  # observations: a sonar loses a wall as soon as the car turns away from its normal
FRACTION_BITS = 12  # the network computes in integers, so that x86-64 and ARMv7 give the same commands
_MAX_RELEVANT_RANGE = 1.0


class FeatureHistory:
    """Converts each observation of one run to the network's input."""

    def __init__(self, observation_names: tuple[str, ...]) -> None:
        self._range_indices = [
            index for index, name in enumerate(observation_names) if name.endswith(".range")
        ]
        other_names = ("compass.goal_sin", "compass.goal_cos", "left_wheel", "right_wheel")
        self._other_indices = [observation_names.index(name) for name in other_names]
        self.size = HISTORY_LENGTH * (len(self._range_indices) + len(other_names))
        self._history: deque[np.ndarray] = deque(maxlen=HISTORY_LENGTH)

    def add_observation(self, observation: np.ndarray) -> np.ndarray:
        proximities = np.maximum(1 - observation[self._range_indices] / np.float32(_MAX_RELEVANT_RANGE), 0)
        features = np.concatenate([2 * proximities * proximities, observation[self._other_indices]])
        self._history.extend([features] * (1 if self._history else HISTORY_LENGTH))
        return np.concatenate(self._history)


def convert_action_to_wheels(action: np.ndarray) -> Wheels:
    """Map (speed, turn) to wheel commands. The zero action drives forward, which speeds up exploration."""
    speed, turn = np.clip(action, -1, 1).tolist()
    forward = 0.5 + 0.7 * speed
    return Wheels(*(round(min(max(forward + sign * 0.7 * turn, -1.0), 1.0), 3) for sign in (1, -1)))


class Policy:
    required_sensors = ("compass",)

    def __init__(self, setup: Setup, weights: Path) -> None:
        with np.load(weights, allow_pickle=False) as arrays:
            self._layers = [
                (arrays[f"weight{index}"].astype(np.int64), arrays[f"bias{index}"].astype(np.int64))
                for index in range(len(arrays) // 2)
            ]
        self._encoder = ObservationEncoder(setup)
        self._features = FeatureHistory(tuple(self._encoder.bounds))
        self._tick_count, self._wheels = 0, STOP

    def step(self, frame: Frame) -> Wheels:
        if self._tick_count % TICKS_PER_STEP == 0:
            features = self._features.add_observation(self._encoder.encode_frame(frame, self._wheels))
            self._wheels = convert_action_to_wheels(self.compute_action(features))
        self._tick_count += 1
        return self._wheels

    def compute_action(self, features: np.ndarray) -> np.ndarray:
        values = np.rint(features * 2**FRACTION_BITS).astype(np.int64)
        for index, (weight, bias) in enumerate(self._layers):
            values = (weight @ (np.maximum(values, 0) if index else values) >> FRACTION_BITS) + bias
        return values / 2**FRACTION_BITS
