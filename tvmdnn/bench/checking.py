"""Running a kernel on seeded inputs, and holding its results against the reference."""

from collections.abc import Callable, Mapping
from typing import Protocol

import attrs
import numpy as np

from tvmdnn.descriptors import Primitive
from tvmdnn.errors import Unsupported
from tvmdnn.reference import Expected, expect, make_inputs
from tvmdnn.runtime.arrays import MACHINE_BYTES, Array
from tvmdnn.runtime.kernel import Kernel
from tvmdnn.runtime.memory import Memory
from tvmdnn.runtime.trial import Trial

#: The reference holds about four float64 arrays of each argument's size.
_REFERENCE_BYTES_AN_ELEMENT = 32


class Exported(Protocol):
    """A kernel of an exported library."""

    def run(self, inputs: Mapping[str, Array]) -> Mapping[str, Array]: ...

    def prepare(self, inputs: Mapping[str, Array]) -> Callable[[], object]: ...


@attrs.frozen(eq=False)
class Checked:
    inputs: Mapping[str, Array]
    outputs: Mapping[str, Array]
    expected: Expected
    #: What is wrong with the outputs, if anything.
    fault: str | None
    #: One more call on the same inputs.
    run: Callable[[], object]


def require_room_to_check(desc: Primitive) -> None:
    """Refuse at once a problem that would only fail, or be killed, after filling the memory."""
    tensors = (desc.inputs | desc.outputs).values()
    needed = sum(
        own.size * _REFERENCE_BYTES_AN_ELEMENT + (0 if own.is_any else own.nbytes) for own in tensors
    )
    if needed > MACHINE_BYTES:
        raise Unsupported(
            f"checking this problem needs about {needed:,} bytes of memory, "
            f"and this machine has {MACHINE_BYTES:,}"
        )


def check(desc: Primitive, kernel: Kernel | Exported, seed: int) -> Checked:
    inputs = make_inputs(desc, seed)
    outputs: Mapping[str, Array]
    if isinstance(kernel, Kernel):
        trial = Trial(kernel, inputs)
        outputs, run = trial.outputs(), trial.run
        padding_fault = _padding_fault(desc, run())
    else:
        outputs, run, padding_fault = kernel.run(inputs), kernel.prepare(inputs), None
    expected = expect(desc, inputs)
    return Checked(inputs, outputs, expected, expected.mismatch(outputs) or padding_fault, run)


def _padding_fault(desc: Primitive, result: object) -> str | None:
    """`result` is what a call returned."""
    for name, output in zip(desc.outputs, result if isinstance(result, tuple) else [result], strict=True):
        if isinstance(output, Memory):
            stray = output.elements.reshape(output.desc.padded_dims) != 0
            stray[tuple(map(slice, output.shape))] = False
            if stray.any():
                return f"{np.count_nonzero(stray)} elements of {name}'s padding are not zero"
    return None
