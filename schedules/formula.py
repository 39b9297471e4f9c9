"""Reading a stage's tensor expressions, and computing them on vectors."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs
from tvm import ir, tirx

from tvmdnn.schedules import functions
from tvmdnn.schedules.access import Access
from tvmdnn.schedules.code import Code, Value
from tvmdnn.schedules.index import Expr, Index, Variable, axis
from tvmdnn.schedules.stages import Packing, Passes, Stage, View

#: For each node type or function name: its vector code, and about how many instructions that takes.
OPERATIONS: dict[Any, tuple[Callable[..., Value], int]] = {
    tirx.Add: (operator.add, 1),
    tirx.Sub: (operator.sub, 1),
    tirx.Mul: (operator.mul, 1),
    tirx.Div: (operator.truediv, 6),
    tirx.Max: (lambda a, b: b.at_least(a), 1),
    tirx.Min: (lambda a, b: b.at_most(a), 1),
    tirx.LT: (operator.lt, 1),
    tirx.LE: (operator.le, 1),
    tirx.GT: (operator.gt, 1),
    tirx.GE: (operator.ge, 1),
    tirx.EQ: (Value.equals, 1),
    tirx.And: (operator.and_, 1),
    tirx.Or: (operator.or_, 1),
    tirx.Not: (operator.invert, 1),
    tirx.Select: (Value.select, 1),
    "tirx.isnan": (lambda x: ~x.equals(x), 1),
    "tirx.fabs": (abs, 1),
    "tirx.sqrt": (lambda x: x.call("llvm.sqrt"), 8),
    "tirx.round": (functions.round_half_even, 5),
    "tirx.exp": (functions.exp, 15),
    "tirx.log": (functions.log, 25),
    "tirx.log1p": (functions.log1p, 35),
    "tirx.tanh": (functions.tanh, 25),
    "powf": (functions.power, 50),
    "expm1f": (functions.expm1, 20),
    "normcdff": (functions.normal_cdf, 24),
    # The second operand is read only for its bounds, which leave terms out.
    "within": (lambda value, bounds: value, 0),
}
_INDEX_OPERATIONS: dict[Any, Callable[[Index, Index], Index]] = {
    tirx.Add: operator.add,
    tirx.Sub: operator.sub,
    tirx.Mul: lambda a, b: b * a.constant if b.terms else a * b.constant,
    tirx.FloorDiv: lambda a, b: a // b.constant,
    tirx.FloorMod: lambda a, b: a % b.constant,
    tirx.Min: Index.min,
    tirx.Max: Index.max,
}


def _split(node: Expr) -> tuple[Any, Sequence[Expr]]:
    """A node's operation and its operands. Loads, sums and constants have none."""
    if isinstance(node, ir.Call):
        if node.op.name == "tirx.call_pure_extern":
            return node.args[0].value, list(node.args)[1:]
        return node.op.name, () if node.op.name == "te.tensor_load" else list(node.args)
    if isinstance(node, tirx.Select):
        return tirx.Select, (node.condition, node.true_value, node.false_value)
    if isinstance(node, tirx.Cast):
        return tirx.Cast, (node.value,)
    return type(node), [getattr(node, name) for name in ("a", "b") if hasattr(node, name)]


@attrs.frozen(eq=False)
class Formula:
    """Expressions as a list of steps, each on the results of earlier ones. Shared nodes appear once."""

    #: (operation, places of its operands, its constant)
    steps: tuple[tuple[Any, tuple[int, ...], Any], ...]
    results: tuple[int, ...]
    #: The loads, reductions and variables, which the caller computes.
    leaves: tuple[Expr, ...]

    @staticmethod
    def of(*exprs: Expr) -> Formula:
        steps: list[tuple[Any, tuple[int, ...], Any]] = []
        places: dict[Expr, int] = {}
        leaves: list[Expr] = []

        def visit(node: Expr) -> int:
            step: tuple[Any, tuple[int, ...], Any]
            if node not in places:
                kind, operands = _split(node)
                if kind in ("te.tensor_load", tirx.Reduce, tirx.Var):
                    step = ("leaf", (), len(leaves))
                    leaves.append(node)
                elif kind in (tirx.FloatImm, tirx.IntImm):
                    step = ("constant", (), (node.value, str(node.ty.dtype)))
                elif kind == "powf":
                    step = (kind, (visit(operands[0]),), operands[1].value)
                else:
                    step = (
                        kind,
                        tuple(map(visit, operands)),
                        str(node.ty.dtype) if kind is tirx.Cast else None,
                    )
                places[node] = len(steps)
                steps.append(step)
            return places[node]

        results = tuple(map(visit, exprs))
        return Formula(tuple(steps), results, tuple(leaves))

    @property
    def cost(self) -> int:
        """About how many instructions it takes."""
        return sum(OPERATIONS[kind][1] if kind in OPERATIONS else kind == "leaf" for kind, _, _ in self.steps)

    @property
    def arithmetic(self) -> int:
        """The same without the loads."""
        return self.cost - len(self.leaves)

    @property
    def is_product(self) -> bool:
        """Whether the formula is no more than the product of its two leaves."""
        return [kind for kind, _, _ in self.steps] == ["leaf", "leaf", tirx.Mul]

    def compute(self, code: Code, lanes: int, leaves: Sequence[Value]) -> list[Value]:
        values: list[Value] = []
        for kind, places, constant in self.steps:
            operands = [values[place] for place in places]
            if kind == "leaf":
                values.append(leaves[constant])
            elif kind == "constant":
                values.append(code.constant(constant[0], constant[1], lanes))
            elif kind is tirx.Cast:
                values.append(operands[0].cast(constant))
            else:
                values.append(OPERATIONS[kind][0](*operands, *([] if constant is None else [constant])))
        return [values[place] for place in self.results]


class Reader:
    """Turns a stage's axes into variables, and its loads into accesses."""

    def __init__(self, stage: Stage) -> None:
        self._views, self._window = stage.views, stage.window
        self._values: dict[Expr, Index] = {}

    def axes(self, iterators: Sequence[Any]) -> list[Variable]:
        """Those of extent 1 are left out."""
        variables = []
        for own in iterators:
            start, extent = self._window.get(own.var.name, (Index(), int(own.dom.extent)))
            variables += [axis(own.var.name, extent)] * (extent > 1)
            self._values[own.var] = start + variables[-1].index if extent > 1 else start
        return variables

    def element(self, load: Expr) -> tuple[View, list[Index]]:
        tensor, *index = load.args
        return self._views[tensor.name], [self._index(own) for own in index]

    def access(self, load: Expr, packings: Mapping[str, Packing] | None = None) -> Access:
        view, index = self.element(load)
        return Access.of(view, index, (packings or {}).get(view.buffer))

    def _index(self, node: Expr) -> Index:
        if isinstance(node, tirx.IntImm):
            return Index(constant=node.value)
        if isinstance(node, tirx.Cast):
            return self._index(node.value)
        if type(node) in _INDEX_OPERATIONS:
            return _INDEX_OPERATIONS[type(node)](self._index(node.a), self._index(node.b))
        return self._values[node]


def reduction_of(stage: Stage) -> Expr | None:
    leaves = Formula.of(*(value for _, value in stage.stores)).leaves
    return next((leaf for leaf in leaves if isinstance(leaf, tirx.Reduce)), None)


class Reducer:
    """How a reduction starts, and joins two partial results. Each is a tuple of values: its state."""

    def __init__(self, combiner: Expr) -> None:
        self.identity: list[float] = [own.value for own in combiner.identity_element]
        self.formula = Formula.of(*combiner.result)
        places = {own: place for place, own in enumerate([*combiner.lhs, *combiner.rhs])}
        self._places = [places[leaf] for leaf in self.formula.leaves]
        self.is_sum = [kind for kind, _, _ in self.formula.steps] == ["leaf", "leaf", tirx.Add]
        #: One sum or several. Their errors depend on how the terms are grouped.
        self.only_adds = {kind for kind, _, _ in self.formula.steps} == {"leaf", tirx.Add}

    def join(self, earlier: Sequence[Value], later: Sequence[Value]) -> list[Value]:
        both = [*earlier, *later]
        return self.formula.compute(both[0].code, both[0].lanes, [both[place] for place in self._places])


def size_of(stage: Stage | Passes) -> int:
    """How many terms, or values, a stage computes."""
    if isinstance(stage, Passes):
        return sum(map(size_of, stage.stages))
    total = reduction_of(stage)
    return math.prod(int(own.dom.extent) for own in (*stage.axes, *(() if total is None else total.axis)))
