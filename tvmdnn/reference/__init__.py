"""The oracle: each primitive in float64 NumPy, and how far from it a right kernel may be."""

from tvmdnn.reference.expected import Expected
from tvmdnn.reference.inputs import forward_pass, make_inputs
from tvmdnn.reference.oracle import evaluate, expect

__all__ = ["Expected", "evaluate", "expect", "forward_pass", "make_inputs"]
