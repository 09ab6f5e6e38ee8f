"""A condition's robustness at each tick of a block: its signed distance from changing its truth value.

Robustness is never 0, so its sign is the exact truth value, even where `<` and `<=` differ. A Boolean
variable has infinite robustness, which leaves the numeric comparisons to decide the margin.
"""

import ast
from collections.abc import Mapping
from functools import reduce
from itertools import pairwise
from math import inf, nan
from typing import Any

import numpy as np

from sim.evaluation.result import MIN_MARGIN
from sim.scenario.expression import Condition, ValueType, get_text_literals

# By variable: numbers, a Boolean's robustness, or strings. A missing value is NaN.
Columns = Mapping[str, np.ndarray]

_ARITHMETIC_FUNCTIONS: dict[type, np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
}


def compute_robustness(
    condition: Condition, columns: Columns, missing: float = -inf, missing_range: float = -inf
) -> np.ndarray:
    """Return the robustness of `condition` at each tick of `columns`.

    A comparison with a missing value is neither true nor false. With `missing` at -inf the result is positive
    where the condition is certainly true, and at +inf where it may be true. `missing_range` replaces
    `missing` where the absent value is a sonar's range.
    """
    with np.errstate(all="ignore"):
        return _Interpreter(condition, columns).evaluate_condition(condition.tree, missing, missing_range)


def convert_to_robustness(is_true: Any) -> np.ndarray:
    return np.where(is_true, inf, -inf)


class _Interpreter:
    def __init__(self, condition: Condition, columns: Columns) -> None:
        self._variables, self._columns = condition.variables, columns

    def evaluate_condition(self, node: ast.expr, missing: float, missing_range: float) -> Any:
        match node:
            case ast.UnaryOp(ast.Not(), operand):
                return -self.evaluate_condition(operand, -missing, -missing_range)
            case ast.BoolOp(operator, operands):
                return reduce(
                    np.minimum if isinstance(operator, ast.And) else np.maximum,
                    [self.evaluate_condition(operand, missing, missing_range) for operand in operands],
                )
            case ast.Compare(first, operators, others):
                comparisons = zip(operators, pairwise([first, *others]), strict=True)
                return reduce(
                    np.minimum,
                    [
                        self._replace_missing(self._compare(operator, *pair), pair, missing, missing_range)
                        for operator, pair in comparisons
                    ],
                )
            case ast.Name(name):
                return self._replace_missing(self._columns[name], (), missing, missing_range)
        assert isinstance(node, ast.Constant)
        return inf if node.value else -inf

    def _replace_missing(
        self, robustness: Any, operands: tuple[ast.expr, ...], missing: float, missing_range: float
    ) -> Any:
        is_missing = np.isnan(robustness)
        if not is_missing.any():
            return robustness
        robustness = np.where(is_missing, missing, robustness)
        for node in (node for operand in operands for node in ast.walk(operand)):
            if isinstance(node, ast.Name) and node.id.endswith(".range") and "telemetry." not in node.id:
                robustness = np.where(
                    is_missing & np.isnan(self._columns[node.id]), missing_range, robustness
                )
        return robustness

    def _compare(self, operator: ast.cmpop, left: ast.expr, right: ast.expr) -> Any:
        if texts := {text.casefold() for text in get_text_literals(left) + get_text_literals(right)}:
            variable = left if isinstance(left, ast.Name) else right
            assert isinstance(variable, ast.Name)
            matches = convert_to_robustness([text.casefold() in texts for text in self._columns[variable.id]])
            return matches if isinstance(operator, ast.Eq | ast.In) else -matches
        difference = self._evaluate_number(left) - self._evaluate_number(right)
        if isinstance(operator, ast.Eq | ast.NotEq):
            difference = np.abs(difference)
        robustness = -difference if isinstance(operator, ast.Lt | ast.LtE | ast.Eq) else difference
        is_inclusive = isinstance(operator, ast.LtE | ast.GtE | ast.Eq)
        return np.where(robustness == 0, MIN_MARGIN if is_inclusive else -MIN_MARGIN, robustness)

    def _evaluate_number(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(int(value) | float(value)):
                return np.float64(value)
            case ast.Name(name) if self._variables[name] is ValueType.NUMBER:
                return self._columns[name]
            case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
                return self._evaluate_number(operand) * (-1 if isinstance(sign, ast.USub) else 1)
            case ast.BinOp(left, operator, right):
                return _apply_operator(operator, self._evaluate_number(left), self._evaluate_number(right))
            case ast.Call(ast.Name("abs"), [argument]):
                return np.abs(self._evaluate_number(argument))
            case ast.Call(ast.Name(name), arguments):
                function = np.minimum if name == "min" else np.maximum  # both propagate NaN
                return reduce(function, map(self._evaluate_number, arguments))
        is_true, may_be_true = (self.evaluate_condition(node, bound, bound) > 0 for bound in (-inf, inf))
        return np.where(is_true == may_be_true, is_true, nan)


def _apply_operator(operator: ast.operator, left: Any, right: Any) -> Any:
    """Return NaN for a missing operand or a division by zero, where IEEE 754 may give 1 or an infinity."""
    result = _ARITHMETIC_FUNCTIONS[type(operator)](left, right)
    if isinstance(operator, ast.Pow):
        return np.where(np.isnan(left) | np.isnan(right) | ((left == 0) & (right < 0)), nan, result)
    return np.where(right == 0, nan, result) if isinstance(operator, ast.Div | ast.FloorDiv) else result
