"""Applying a scenario's faults in file order, each during its window. `PIN_FAULT_KINDS` come last."""

from collections import Counter, defaultdict
from collections.abc import Generator, Mapping
from random import Random
from typing import TYPE_CHECKING, Any

import simpy

from sim.faults.channels import CompassChannel, SonarChannel, WheelChannel
from sim.faults.kinds import PIN_FAULT_KINDS, FaultInjection
from sim.scenario import Scenario
from sim.scenario.camera import IMAGE_FAULT_TARGET
from sim.scenario.faults import Fault
from sim.sensors.compass import Compass
from sim.sensors.model import Channel, SensorModel

if TYPE_CHECKING:
    from sim.faults.camera_disturbance import CameraDisturbance


class FaultInjector:
    def __init__(
        self,
        scenario: Scenario,
        compass: Compass | None,
        models: Mapping[str, SensorModel],
        clock: simpy.Environment,
    ) -> None:
        self.active_indices: tuple[int, ...] = ()  # the indices in `scenario.faults` of the active faults
        self.sonar_channel = SonarChannel()
        self.injections: list[dict[str, FaultInjection | CameraDisturbance]] = []  # for each fault, by target
        self._injections_by_target: dict[str, list[FaultInjection | CameraDisturbance]] = defaultdict(list)
        channels: dict[str, Channel] = {
            **dict.fromkeys(scenario.car.model.sonars, self.sonar_channel),
            **({"compass": CompassChannel(compass)} if compass else {}),
            **dict.fromkeys(("left_wheel", "right_wheel"), WheelChannel()),
            **models,
        }
        label_counts: Counter[str] = Counter()
        for fault_index, fault in enumerate(scenario.faults):
            self.injections.append({})
            for target in fault.get_targets(scenario.car.model):
                # The label omits `fault_index`, so adding another fault doesn't change this random stream.
                seed_label = f"{scenario.seed}/{target}/{fault.kind}/{fault.start}"
                label_counts[seed_label] += 1
                random = Random(f"{seed_label}/{label_counts[seed_label]}")
                if target == "camera" and scenario.car.camera:
                    from sim.faults import camera_disturbance

                    self.injections[fault_index][target] = camera_disturbance.CameraDisturbance(
                        fault, scenario.car.camera, random
                    )
                elif target in channels:  # a sensor whose recorded signals are replayed has no model
                    self.injections[fault_index][target] = FaultInjection(fault, channels[target], random)
            clock.process(self._run_fault_window(clock, fault_index, fault))
        stages = {kind: stage for stage, kind in enumerate(PIN_FAULT_KINDS, 1)}
        for _, injections in sorted(
            zip(scenario.faults, self.injections, strict=True), key=lambda item: stages.get(item[0].kind, 0)
        ):
            for target, injection in injections.items():
                self._injections_by_target[IMAGE_FAULT_TARGET if target == "camera" else target].append(
                    injection
                )

    def apply_faults(self, target: str, signal: Any, time: float) -> Any:
        for injection in self._injections_by_target[target]:
            signal = injection.apply_fault(signal, time)
        return signal

    def _run_fault_window(
        self, clock: simpy.Environment, fault_index: int, fault: Fault
    ) -> Generator[simpy.Event, None, None]:
        # Switch 0.5 µs early, so that the window includes a sample at `start` and excludes one at `end`.
        if fault.start:
            yield clock.timeout(max(fault.start * 1e6 - 0.5, 0))
        self._set_fault_active(fault_index, True)
        if fault.end is not None:
            yield clock.timeout(max(fault.end * 1e6 - 0.5 - clock.now, 0))
            self._set_fault_active(fault_index, False)

    def _set_fault_active(self, fault_index: int, is_active: bool) -> None:
        self.active_indices = tuple(sorted({*self.active_indices} ^ {fault_index}))
        for injection in self.injections[fault_index].values():
            injection.is_active = is_active
