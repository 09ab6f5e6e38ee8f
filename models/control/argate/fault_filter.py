"""A hidden Markov model of which sonars are faulty. Bit `i` of a state is set if sonar `i` is.

Probabilities are integers in 64-bit floats, so that every sum is exact in any order.
"""

from functools import reduce
from itertools import accumulate, repeat
from operator import mul

import numpy as np

from hal import Car, Frame
from models.control.argate.comparisons import Comparison, PingComparator
from models.control.argate.network import INPUT_SCALE, AgreementNetwork, quantize_inputs
from models.control.fsm.dimensions import convert_to_ticks
from models.control.fsm.odometry import Odometry

TRANSITION_PERIOD, _UPDATE_PERIOD = 0.25, 0.15  # seconds
_ONSET_RATE, _RECOVERY_RATE = 0.003, 0.03  # per second. Without evidence, a probability tends to 1/11.
_INITIAL_PROBABILITY = 0.1
_BELIEF_SCALE, _TRANSITION_SCALE = 2.0**30, 2.0**20
_STEPS_PER_NAT, _MAX_STEP_COUNT = 32, 512  # an update's log likelihoods are rounded and clipped to these
_STEP_RATIO = 0.9692332344763441  # exp(-1 / _STEPS_PER_NAT); `exp` differs between platforms
_LIKELIHOODS = np.array(list(accumulate(repeat(_STEP_RATIO, _MAX_STEP_COUNT), mul, initial=1.0)))


def build_fault_masks(sonar_count: int) -> np.ndarray:
    """Return (sonars, states): 1 where the sonar is faulty in the state."""
    return (np.arange(2**sonar_count) >> np.arange(sonar_count)[:, None] & 1).astype(np.float64)


def build_hypothesis_masks(sonar_count: int) -> np.ndarray:
    """Return (pinged sonars, reference sonars, hypotheses, states): 1 where the hypothesis holds."""
    reference = build_fault_masks(sonar_count)
    pinged = reference[:, None]
    return np.stack([pinged * (1 - reference), (1 - pinged) * reference, pinged * reference], 2)


def build_initial_belief(sonar_count: int) -> np.ndarray:
    return reduce(np.kron, [np.array([1 - _INITIAL_PROBABILITY, _INITIAL_PROBABILITY])] * sonar_count)


def build_transition_matrix(sonar_count: int) -> np.ndarray:
    """Return (states, next states): the probabilities over `TRANSITION_PERIOD`, for independent sonars."""
    onset, recovery = _ONSET_RATE * TRANSITION_PERIOD, _RECOVERY_RATE * TRANSITION_PERIOD
    return reduce(np.kron, [np.array([[1 - onset, onset], [recovery, 1 - recovery]])] * sonar_count)


class FaultFilter:
    """Accumulates the network's evidence, so that a disagreement is attributed by the sonars' other results.

    Attributes:
        fault_probabilities: For each of `Car.sonar_names`.
    """

    def __init__(self, car: Car, odometry: Odometry, network: AgreementNetwork) -> None:
        sonar_count = len(car.sonar_names)
        self._comparator, self._network = PingComparator(car, odometry), network
        self._hypothesis_masks = build_hypothesis_masks(sonar_count) * _STEPS_PER_NAT
        self._marginal_masks = np.vstack([build_fault_masks(sonar_count), np.ones(2**sonar_count)])
        self._transition_matrix = np.rint(build_transition_matrix(sonar_count) * _TRANSITION_SCALE)
        self._transition_count = 0
        # Updates are out of phase with fsm's planning, which has the same period.
        self._update_ticks = convert_to_ticks(car, _UPDATE_PERIOD)
        self._ticks_until_update = (self._update_ticks + 1) // 2
        self._pending_comparisons: list[Comparison] = []
        self._set_belief(build_initial_belief(sonar_count))

    def add_frame(self, frame: Frame) -> None:
        self._pending_comparisons += self._comparator.compare_ping(frame)
        self._ticks_until_update -= 1
        if self._ticks_until_update:
            return
        self._ticks_until_update = self._update_ticks
        while frame.time >= (self._transition_count + 1) * TRANSITION_PERIOD:
            self._transition_count += 1
            self._set_belief(self._belief @ self._transition_matrix)
        if self._pending_comparisons:
            self._apply_evidence()

    def _apply_evidence(self) -> None:
        sonar_indices, reference_indices, rows = zip(*self._pending_comparisons, strict=True)
        self._pending_comparisons.clear()
        inputs, network = quantize_inputs(rows) / INPUT_SCALE, self._network
        evidence = network.compute_evidence(inputs, network.predict_outcomes(inputs)).ravel()
        steps = evidence @ self._hypothesis_masks[sonar_indices, reference_indices].reshape(len(evidence), -1)
        step_counts = (max(steps.tolist()) + 0.5 - steps).astype(np.int64)
        self._set_belief(self._belief * _LIKELIHOODS[np.minimum(step_counts, _MAX_STEP_COUNT)])

    def _set_belief(self, weights: np.ndarray) -> None:
        self._belief = np.rint(weights * (_BELIEF_SCALE / max(weights.tolist())))
        *faulty_totals, total = (self._marginal_masks @ self._belief).tolist()
        self.fault_probabilities: list[float] = [faulty_total / total for faulty_total in faulty_totals]
