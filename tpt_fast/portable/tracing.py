"""Plain Python arithmetic as ONNX nodes, so that a rule is exported from the function that we run.

The function is called with `Number`s. Where it branches on one, as `if`, `min` and `max` do, it is run again for each
outcome, and a `Where` chooses between the results.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from onnx import NodeProto, helper, numpy_helper


class Nodes:
    """A graph in the making. Values go by their names, and the same step is written only once."""

    def __init__(self) -> None:
        self.written: list[NodeProto] = []
        self.outcomes: dict[str, bool] = {}
        """Of the conditions on the branch that is being traced."""
        self._names: dict[bytes, str] = {}

    def add(self, operator: str, *inputs: "str | Number | float | np.ndarray", **attributes: Any) -> str:
        node = helper.make_node(operator, list(map(self.name_of, inputs)), [], **attributes)
        if (key := node.SerializeToString()) not in self._names:
            self._names[key] = f"{operator}_{len(self.written)}"
            node.output.append(self._names[key])
            self.written.append(node)
        return self._names[key]

    def name_of(self, value: "str | Number | float | np.ndarray") -> str:
        if isinstance(value, str | Number):
            return value if isinstance(value, str) else value.name
        array = value if isinstance(value, np.ndarray) else np.array([value], np.float64)
        return self.add("Constant", value=numpy_helper.from_array(array))

    def trace(self, function: Callable[[], Sequence[Any]]) -> list["Number"]:
        try:
            return [Number(self, self.name_of(each)) for each in function()]
        except _Branch as branch:
            (condition,), before, sides = branch.args, self.outcomes, []
        for outcome in (True, False):
            self.outcomes = before | {condition: outcome}
            sides.append(self.trace(function))
        self.outcomes = before
        pairs = zip(*sides, strict=True)
        return [
            yes if yes.name == no.name else Number(self, self.add("Where", condition, yes, no)) for yes, no in pairs
        ]


class _Branch(Exception):
    pass


def _operator(name: str, reflected: bool = False) -> Callable[["Number", Any], Any]:
    def apply(self: "Number", other: Any) -> "Number":
        return Number(self.nodes, self.nodes.add(name, *((other, self) if reflected else (self, other))))

    return apply


class Number:
    """A float64 [1], which holds any picture's sizes and their products exactly, or a comparison's result."""

    def __init__(self, nodes: Nodes, name: str) -> None:
        self.nodes, self.name = nodes, name

    __add__, __radd__ = _operator("Add"), _operator("Add", reflected=True)
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", reflected=True)
    __mul__, __rmul__ = _operator("Mul"), _operator("Mul", reflected=True)
    __truediv__ = _operator("Div")
    __lt__, __le__ = _operator("Less"), _operator("LessOrEqual")
    __gt__, __ge__ = _operator("Greater"), _operator("GreaterOrEqual")
    __eq__ = _operator("Equal")

    def __floordiv__(self, other: Any) -> "Number":
        return Number(self.nodes, self.nodes.add("Floor", self / other))

    def __round__(self) -> "Number":
        return Number(self.nodes, self.nodes.add("Round", self))  # halves go to the even side, as in Python

    def __bool__(self) -> bool:
        if self.name not in self.nodes.outcomes:
            raise _Branch(self.name)
        return self.nodes.outcomes[self.name]
