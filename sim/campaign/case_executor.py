"""Running a campaign's cases on an executor, and tracking the files that they read."""

from collections import deque
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, Protocol, Self, TypeVar

from hal.errors import BenchError
from sim.campaign.case_runner import InvalidCase, ScenarioFunction, Value, run_case_with_file_access
from sim.campaign.input_bundle import InputBundle
from sim.campaign.inputs import CampaignInputs
from sim.evaluation.result import Check, Result
from sim.execution import TaskRunner, create_executor
from sim.execution.runner import run
from sim.scenario.scenario_data import CLASS_REFERENCE_KINDS, ScenarioData, find_file_references, get_value
from sonarbench_common.yaml import Document


class HasScenarioData(Protocol):
    @property
    def data(self) -> ScenarioData: ...


Case = TypeVar("Case", bound=HasScenarioData)


class _ProbeCase(NamedTuple):
    data: ScenarioData


class CaseExecutor:
    """A context manager that runs cases. `jobs` and `scheduler` are passed to `create_executor`."""

    def __init__(self, inputs: CampaignInputs, jobs: int | None = 1, scheduler: str | None = None) -> None:
        self.inputs = inputs
        self._source = Document(None, inputs.source.file, inputs.source.line_numbers)
        self._probe_cases: list[_ProbeCase] = []  # verified locally, but not yet on the cluster
        self._bundle = self._build_bundle() if scheduler else None
        runner: TaskRunner = (
            self._bundle.run_case if self._bundle else partial(run_case_with_file_access, source=self._source)
        )
        self._create_executor = partial(create_executor, jobs, scheduler, runner)
        self._executor = self._create_executor()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._executor.close()

    def map(
        self, function: ScenarioFunction[Value], cases: Iterable[Case], eager: bool = True
    ) -> Iterator[tuple[Case, Value | InvalidCase]]:
        """Yield `(case, function(scenario))` in order. `function` must be picklable; see `Executor.map`."""
        self._verify_controllers_on_cluster()
        remaining_cases = iter(cases)
        pending_cases: deque[Case] = deque()

        def submit_case(case: Case) -> Any:
            pending_cases.append(case)
            return case.data  # the task runner builds the Scenario

        while True:
            results: Iterator[Any] = self._executor.map(function, map(submit_case, remaining_cases), eager)
            for value, access in results:
                if self._bundle and self._bundle.add_missing_files(access):
                    break
                self.inputs.opened_files.record_access(access, is_local=not self._bundle)
                self.inputs.check_unchanged()
                yield pending_cases.popleft(), value
            else:
                return
            # The bundle gained files: resend it, and repeat the pending cases.
            self._executor.close()
            self._executor = self._create_executor()
            remaining_cases = chain(list(pending_cases), remaining_cases)
            pending_cases.clear()

    def _build_bundle(self) -> InputBundle:
        """Return the input bundle, with the files that the user's code opens in one local run.

        A run on a worker can't find them all: a controller may open a file only if it exists.
        """
        bundle = InputBundle(self._source, self.inputs.files)
        cases = {self._get_custom_classes(data): data for data in reversed(self.inputs.scenarios)}
        for classes, data in cases.items():
            if classes:
                result, access = run_case_with_file_access(run, data, self._source)
                if not _find_crash(result):
                    self._probe_cases.append(_ProbeCase(data))
                self.inputs.opened_files.record_access(access, is_local=True)
        bundle.add_local_files(self.inputs.opened_files.fingerprints)
        return bundle

    def _get_custom_classes(self, data: ScenarioData) -> tuple[str, ...]:
        """Return the values in `data` that name a user's code, directly or through a car's file."""
        return tuple(
            get_value(data, key)
            for key, reference in find_file_references(data).items()
            if reference.kind in CLASS_REFERENCE_KINDS
            or (reference.kind == "car" and len(self.inputs.files[reference]) > 1)
        )

    def _verify_controllers_on_cluster(self) -> None:
        """Raise BenchError if a user's code fails only on a worker, which is an environment error."""
        probes, self._probe_cases = self._probe_cases, []
        for _, result in self.map(run, probes) if probes else ():
            if crash := _find_crash(result):
                raise BenchError(
                    f"the {crash.name} runs locally but not on a worker, which may lack a package or "
                    f"a file: {crash.message}"
                )


def _find_crash(result: Result | InvalidCase) -> Check | None:
    failures = [] if isinstance(result, InvalidCase) else result.failures
    return next((check for check in failures if check.is_crash), None)


def create_case_executor(
    inputs: CampaignInputs, jobs: int | None = None, scheduler: str | None = None
) -> CaseExecutor:
    """Return an executor that uses every local core, unless `jobs` or `scheduler` is set."""
    return CaseExecutor(inputs, jobs, scheduler)
