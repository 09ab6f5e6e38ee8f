"""rtamt is the oracle for verdicts and margins, on generated formulas and traces."""

import math
import os
from random import Random

import pytest

from hal import STOP, Car, Frame, Tick
from sim.evaluation.requirements import evaluator
from sim.evaluation.requirements.columns import RunContext
from sim.evaluation.result import Record
from sim.scenario.requirements import Requirement

rtamt = pytest.importorskip("rtamt", reason="rtamt doesn't support Python 3.13")

CASE_COUNT = int(os.environ.get("SONARBENCH_RTAMT_CASES", 30))  # for each form
SIGNALS = ("a", "b", "c")
TICK = Car().tick


def generate_term(random, depth):
    """Return the same arithmetic term in sonarbench's syntax and in rtamt's."""
    if depth == 0 or random.random() < 0.3:
        name = random.choice(SIGNALS)
        return f"telemetry.{name}", name
    left, right = generate_term(random, depth - 1), generate_term(random, depth - 1)
    template = random.choice(["({} + {})", "({} - {})", "({} * {})", "abs({})", "({} / (abs({}) + 1))"])
    return tuple(template.format(*pair) for pair in zip(left, right, strict=True))


def generate_condition(random, depth):
    if depth == 0 or random.random() < 0.3:
        operator = random.choice(["<", "<=", ">", ">="])
        bound = round(random.uniform(0.01, 1.5), 3)
        if random.random() < 0.2:  # rtamt has no min or max, but they distribute over a comparison
            function, left, right = random.choice(["min", "max"]), *(generate_term(random, 1) for _ in "lr")
            connective = "and" if (function == "min") == (">" in operator) else "or"
            return (
                f"{function}({left[0]}, {right[0]}) {operator} {bound}",
                f"(({left[1]} {operator} {bound}) {connective} ({right[1]} {operator} {bound}))",
            )
        return tuple(f"({term} {operator} {bound})" for term in generate_term(random, 2))
    left, right = generate_condition(random, depth - 1), generate_condition(random, depth - 1)
    template = random.choice(["({} and {})", "({} or {})", "(not {})"])
    return tuple(template.format(*pair) for pair in zip(left, right, strict=True))


def generate_trace(random):
    length, trace = random.randint(30, 120), {}
    for name in SIGNALS:
        amplitude, period, phase = random.uniform(0.2, 2), random.uniform(2, 20), random.uniform(0, 7)
        trace[name] = [
            amplitude * math.sin(i / period + phase) + random.gauss(0, 0.03) for i in range(length)
        ]
    return trace


def evaluate_with_rtamt(formula, trace):
    """Return the robustness at each tick."""
    specification = rtamt.StlDiscreteTimeOfflineSpecification()
    for name in trace:
        specification.declare_var(name, "float")
    specification.spec = formula
    specification.parse()
    return [value for _, value in specification.evaluate({"time": list(range(len(trace["a"]))), **trace})]


def evaluate_with_monitor(requirement, trace):
    monitor = evaluator.RequirementEvaluator(
        [Requirement(**requirement)], RunContext(Car(), {}, None, []), None
    )
    for number, values in enumerate(zip(*trace.values(), strict=True)):
        tick = Tick(
            number, Frame(number * TICK, (), None), STOP, telemetry=dict(zip(trace, values, strict=True))
        )
        monitor.add_record(Record(tick, None, (0, 0, 0), None, 1, None, ()))
    (check,) = monitor.evaluate_checks()
    return check


def compute_expected_response(when, then, within, hold, trace):
    """Return `(passed, tested, margin)`. A trigger is Boolean, and ticks after the end may have any value."""
    length, padding_length = len(trace["a"]), within + hold + 1
    is_triggered = [value > 0 for value in evaluate_with_rtamt(when, trace)] if when else [True] * length
    if not any(is_triggered):
        return False, False, evaluate_with_rtamt(f"eventually({when})", trace)[0]
    formula = f"always(rise(b > 0) implies (eventually[0:{within}](always[0:{hold}](a > 0))))"
    triggers = [1e9 if flag else -1e9 for flag in is_triggered] + [-1e9] * padding_length
    responses = evaluate_with_rtamt(then, trace)
    certain, possible = (
        evaluate_with_rtamt(formula, {"a": responses + [padding] * padding_length, "b": triggers})[0]
        for padding in (-1e6, 1e6)
    )
    if certain < 0 < possible:
        return False, False, None
    return certain > 0, True, certain if certain > 0 else possible


@pytest.mark.parametrize("form", ["always", "eventually", "implication", "response", "deadline"])
def test_monitor_agrees_with_rtamt(form, monkeypatch):
    verdicts = set()
    for seed in range(CASE_COUNT):
        random = Random(f"{form}/{seed}")
        monkeypatch.setattr(evaluator, "BLOCK_TICKS", random.choice([1, 7, 16, 256]))
        trace, when, then = (
            generate_trace(random),
            generate_condition(random, 1),
            generate_condition(random, 2),
        )
        within, hold = random.randint(0, 20), random.choice([0, random.randint(1, 10)])
        window = {"within": round(within * TICK, 2), "hold": round(hold * TICK, 2)}
        if form == "response":
            requirement = {"when": when[0], "then": then[0], **window}
            passed, tested, margin = compute_expected_response(when[1], then[1], within, hold, trace)
        elif form == "deadline":
            requirement = {"eventually": then[0], **window}
            passed, tested, margin = compute_expected_response(None, then[1], within, hold, trace)
        else:
            requirement, formula, tested = {form: then[0]}, f"{form}({then[1]})", True
            if form == "implication":
                requirement, formula = {"when": when[0], "then": then[0]}, f"eventually({when[1]})"
                if tested := evaluate_with_rtamt(formula, trace)[0] > 0:
                    formula = f"always({when[1]} implies {then[1]})"
            margin = evaluate_with_rtamt(formula, trace)[0]
            passed = margin > 0
        check = evaluate_with_monitor(requirement, trace)
        assert (check.passed, check.tested) == (passed, tested), (seed, requirement)
        assert check.margin < 0 if margin is None else check.margin == pytest.approx(margin, abs=1e-8), seed
        verdicts.add(passed)
    assert verdicts == {True, False}
