"""The elementwise steps of which the elementwise primitives and the post-op chain are made."""

from collections.abc import Callable, Mapping

import attrs
import numpy as np

from tvmdnn.descriptors import post_ops
from tvmdnn.errors import Unsupported
from tvmdnn.reference import eltwise
from tvmdnn.reference.estimates import Array, Estimate, as_f32, ulps
from tvmdnn.reference.inexact import Inexact, Operand

COMPARISONS: dict[str, np.ufunc] = {
    "ge": np.greater_equal,
    "gt": np.greater,
    "le": np.less_equal,
    "lt": np.less,
    "eq": np.equal,
    "ne": np.not_equal,
}
_ROUNDED: dict[str, np.ufunc] = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide}
_EXACT: dict[str, np.ufunc] = {"max": np.maximum, "min": np.minimum}


def _one_ulp(x: Array, y: Array) -> Array:
    return ulps(1, y)


@attrs.frozen
class Steps:
    """Takes estimates through steps. The defaults are tvmdnn's accuracy; a peer may promise less."""

    #: The error allowed to an eltwise algorithm, by its forward name, in place of its formula's.
    eltwise_error: Callable[[str], eltwise.ErrorBound] | None = None
    #: Whether a step that is given NaN or an infinity must follow its formula.
    defines_non_finite: bool = True

    def eltwise(self, x: Estimate, algorithm: str, alpha: float, beta: float) -> Estimate:
        formula, a, b = eltwise.formula(algorithm), as_f32(alpha), as_f32(beta)
        error = self.eltwise_error(eltwise.forward_name(algorithm)) if self.eltwise_error else formula.error
        return self.admitted(x).through(
            lambda x: formula.function(x, a, b),
            (lambda x, y: error(x, y, a, b)) if error else None,
            formula.turns,
        )

    def call(self, algorithm: str, x: Operand, alpha: float = 1, beta: float = 0) -> Inexact:
        """An eltwise algorithm inside a larger formula."""
        return Inexact.of(self.eltwise(Inexact.of(x).estimate(), algorithm, alpha, beta))

    def prelu(self, x: Estimate, weights: Array) -> Estimate:
        return self.admitted(x).through(lambda x: np.where(x > 0, x, x * weights), _one_ulp, turns=[0])

    def binary(self, x: Estimate, algorithm: str, other: Array, condition: Array | None = None) -> Estimate:
        """`x` has dst's shape, and the other operands broadcast to it."""
        if condition is not None:
            return x.through(lambda x: np.where(condition, x, other))
        if algorithm in _ROUNDED:
            return x.through(lambda x: _ROUNDED[algorithm](x, other), _one_ulp)
        x = self.admitted(x, other)
        if algorithm in _EXACT:
            return x.through(lambda x: _EXACT[algorithm](x, other))
        return x.through(lambda x: COMPARISONS[algorithm](x, other).astype(np.float64), turns=[other])

    def post_op(self, x: Estimate, op: post_ops.PostOp, name: str, inputs: Mapping[str, Array]) -> Estimate:
        """`name` is the argument that holds the post-op's operand, if it has one."""
        match op:
            case post_ops.Eltwise():
                x = self.eltwise(x, op.algorithm, op.alpha, op.beta)
                return x if op.scale == 1 else self.binary(x, "mul", np.array(as_f32(op.scale)))
            case post_ops.Binary():
                return self.binary(x, op.algorithm, inputs[name], inputs.get(f"{name}_condition"))
            case post_ops.Prelu():
                return self.prelu(x, inputs[name])
            case post_ops.Sum():
                term = as_f32(op.scale) * (inputs["dst"] - op.zero_point)
                return x.through(lambda x: x + term, lambda x, y: ulps(1, np.abs(term) + np.abs(y)))
        raise Unsupported(f"the reference has no {type(op).__name__} post-op")

    def admitted(self, x: Estimate, *others: Array) -> Estimate:
        """`x`, undecided where it or another operand is outside of what the implementation defines."""
        if not self.defines_non_finite:
            for operand in (x.value, *others):
                x = x.undecided_at(~np.isfinite(operand))
        return x
