"""Parsing and type-checking a requirement's expression. It is only ever a syntax tree, and never executed."""

import ast
import math
import warnings
from collections.abc import Collection, Iterable, Mapping
from enum import Enum
from itertools import pairwise
from typing import NamedTuple

from hal import Car
from hal.errors import InvalidValueError, format_unknown_name
from hal.frame import STATUSES

MAX_LENGTH = 1000  # characters
MAX_DEPTH = 40
TELEMETRY_PREFIX, ZONE_PREFIX = "telemetry.", "zone."

_ARITHMETIC_OPERATORS = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow)
_SYNTAX_SUMMARY = "an expression has names, numbers, arithmetic, comparisons, and, or, not, abs, min and max"


class ValueType(Enum):
    NUMBER = "a number"
    BOOLEAN = "true or false"
    TEXT = "text"


Variables = Mapping[str, ValueType]


class Condition(NamedTuple):
    """A valid Boolean expression. In `tree`, each variable is an `ast.Name` whose `id` may contain a dot."""

    text: str
    tree: ast.expr
    variables: Variables  # those that it uses, in order
    states: tuple[str, ...]  # the strings that it compares with `state`


def build_variables(car: Car, zone_names: Iterable[str], has_goal: bool) -> Variables:
    """Return the type of every variable except the telemetry, whose names only the run reveals."""
    sensor_names = [*car.sonars, *(name for name in car.sensor_names if name not in car.sonar_names)]
    numbers = ["time", "x", "y", "heading", "speed", "turn_rate", "clearance", "left_wheel", "right_wheel"]
    numbers += ["goal_distance"] if has_goal else []
    numbers += [*(f"{name}.range" for name in car.sonars), *(f"{name}.trust" for name in sensor_names)]
    booleans = ["stopped", "contact", *(ZONE_PREFIX + name for name in zone_names)]
    booleans += (f"{name}.fault" for name in (*sensor_names, "left_wheel", "right_wheel", "camera"))
    return {
        **dict.fromkeys(numbers, ValueType.NUMBER),
        **dict.fromkeys(booleans, ValueType.BOOLEAN),
        **dict.fromkeys(["state", *(f"{name}.status" for name in car.sonars)], ValueType.TEXT),
    }


def parse_condition(text: str, variables: Variables) -> Condition:
    """Parse `text`. Raises InvalidValueError unless it is a Boolean expression over `variables`."""
    text = " ".join(text.strip().splitlines())
    if len(text) > MAX_LENGTH:
        raise InvalidValueError(f"an expression has at most {MAX_LENGTH:,} characters, not {len(text):,}")
    if "#" in text:
        raise InvalidValueError("an expression can't contain '#'; move the comment out of the string")
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text, mode="eval").body
    except (SyntaxError, ValueError, MemoryError, RecursionError) as error:
        hint = "; write == to compare" if " = " in text else ""
        raise InvalidValueError(
            f"invalid expression {text!r:.80}: {getattr(error, 'msg', 'it is malformed')}{hint}"
        ) from None
    _validate_depth(tree)
    tree = _NameFlattener(variables).visit(tree)
    checker = _TypeChecker(variables)
    checker.require_boolean(tree)
    if not checker.used_variables:
        raise InvalidValueError(f"{text!r:.80} uses no variable, so it doesn't depend on the run")
    return Condition(text, tree, checker.used_variables, tuple(checker.states))


def get_text_literals(node: ast.expr) -> list[str]:
    """Return the strings of a string literal, or of a tuple or list of them. Otherwise return none."""
    items = node.elts if isinstance(node, ast.Tuple | ast.List) else [node]
    texts = [item.value for item in items if isinstance(item, ast.Constant) and isinstance(item.value, str)]
    return texts if len(texts) == len(items) else []


def _validate_depth(tree: ast.AST) -> None:
    nodes = [tree]
    for _ in range(MAX_DEPTH):
        nodes = [child for node in nodes for child in ast.iter_child_nodes(node)]
    if nodes:
        raise InvalidValueError(f"the expression is nested deeper than the limit of {MAX_DEPTH} levels")


def _build_syntax_error(node: ast.AST, reason: str = _SYNTAX_SUMMARY) -> InvalidValueError:
    return InvalidValueError(f"`{ast.unparse(node):.80}` is not allowed: {reason}")


class _NameFlattener(ast.NodeTransformer):
    """Replaces `a.b` with one name. Zones and sensors are keys in a file, so their case is ignored."""

    def __init__(self, variable_names: Collection[str]) -> None:
        self._variable_names = variable_names

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        if not isinstance(node.value, ast.Name):
            raise _build_syntax_error(node)
        name = f"{node.value.id}.{node.attr}"
        return ast.Name(name.lower() if name.lower() in self._variable_names else name)


class _TypeChecker:
    def __init__(self, variables: Variables) -> None:
        self.used_variables: dict[str, ValueType] = {}
        self.states: list[str] = []
        self._variables = variables

    def require_boolean(self, node: ast.expr) -> None:
        if (value_type := self._infer_type(node)) is not ValueType.BOOLEAN:
            raise InvalidValueError(
                f"`{ast.unparse(node):.80}` is {value_type.value}, but a condition is needed; "
                "compare it with a value"
            )

    def _require_numbers(self, *nodes: ast.expr) -> ValueType:
        """As in Python, a Boolean counts as 0 or 1."""
        for node in nodes:
            if self._infer_type(node) is ValueType.TEXT:
                raise InvalidValueError(f"`{ast.unparse(node):.80}` is text, but a number is needed")
        return ValueType.NUMBER

    def _infer_type(self, node: ast.expr) -> ValueType:
        match node:
            case ast.Name(name):
                return self._resolve_name(name)
            case ast.Constant(bool()):
                return ValueType.BOOLEAN
            case ast.Constant(str()):
                return ValueType.TEXT
            case ast.Constant(int(value) | float(value)):
                if value > math.nextafter(math.inf, 0):
                    raise _build_syntax_error(node, "a number must be finite")
                return ValueType.NUMBER
            case ast.BinOp(left, operator, right) if isinstance(operator, _ARITHMETIC_OPERATORS):
                return self._require_numbers(left, right)
            case ast.UnaryOp(ast.USub() | ast.UAdd(), operand) | ast.Call(ast.Name("abs"), [operand], []):
                return self._require_numbers(operand)
            case ast.Call(ast.Name("min" | "max"), [_, _, *_] as arguments, []):
                return self._require_numbers(*arguments)
            case ast.Call():
                raise _build_syntax_error(node, "the only calls are abs(a), min(a, b, …) and max(a, b, …)")
            case ast.UnaryOp(ast.Not(), operand):
                self.require_boolean(operand)
            case ast.BoolOp(_, operands):
                for operand in operands:
                    self.require_boolean(operand)
            case ast.Compare(first, operators, others):
                for comparator, (left, right) in zip(operators, pairwise([first, *others]), strict=True):
                    self._validate_comparison(left, comparator, right)
            case _:
                raise _build_syntax_error(node)
        return ValueType.BOOLEAN

    def _resolve_name(self, name: str) -> ValueType:
        if name not in self._variables and not name.startswith(TELEMETRY_PREFIX):
            if name == "goal_distance":
                raise InvalidValueError("`goal_distance` needs a goal with `distance` or `at`")
            if name.startswith(ZONE_PREFIX):
                zones = (
                    key.removeprefix(ZONE_PREFIX) for key in self._variables if key.startswith(ZONE_PREFIX)
                )
                raise InvalidValueError(format_unknown_name("zone", name.removeprefix(ZONE_PREFIX), zones))
            raise InvalidValueError(
                format_unknown_name("name", name, [*self._variables, f"{TELEMETRY_PREFIX}NAME"])
            )
        return self.used_variables.setdefault(name, self._variables.get(name, ValueType.NUMBER))

    def _validate_comparison(self, left: ast.expr, operator: ast.cmpop, right: ast.expr) -> None:
        comparison = ast.Compare(left, [operator], [right])
        is_equality = isinstance(operator, ast.Eq | ast.NotEq)
        variable, literal = (right, left) if is_equality and self._is_text_variable(right) else (left, right)
        if self._is_text_variable(variable):
            assert isinstance(variable, ast.Name)
            texts = get_text_literals(literal)
            is_membership = isinstance(operator, ast.In | ast.NotIn)
            if not texts or not (is_equality if isinstance(literal, ast.Constant) else is_membership):
                raise _build_syntax_error(
                    comparison,
                    f"compare {variable.id} with quoted text, as in == 'a', != 'a' or in ('a', 'b')",
                )
            self._resolve_name(variable.id)
            if variable.id == "state":
                self.states += texts
            elif unknown_statuses := [text for text in texts if text.casefold() not in STATUSES]:
                raise InvalidValueError(format_unknown_name("status", unknown_statuses[0], STATUSES))
        elif isinstance(operator, ast.Is | ast.IsNot | ast.In | ast.NotIn):
            self._infer_type(left)  # an unknown name is the more useful error
            raise _build_syntax_error(comparison, "compare numbers with <, <=, >, >=, == or !=")
        else:
            self._require_numbers(left, right)

    def _is_text_variable(self, node: ast.expr) -> bool:
        return isinstance(node, ast.Name) and self._variables.get(node.id) is ValueType.TEXT
