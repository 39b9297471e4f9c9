"""`compile`: a descriptor's kernel, with the best knobs on record."""

import logging
from collections.abc import Callable

from tvmdnn.descriptors import Primitive
from tvmdnn.errors import InvalidArgument
from tvmdnn.runtime import kernel as kernels
from tvmdnn.runtime.kernel import Kernel
from tvmdnn.runtime.target import Target
from tvmdnn.schedules.versions import Knobs
from tvmdnn.tuning.records import Choice, lookup

log = logging.getLogger("tvmdnn")


def compile(desc: Primitive, target: str | None = None, threads: int | None = None) -> Kernel:
    """The kernel for a descriptor, tuned if there is a record for it. This never tunes."""
    if not isinstance(desc, Primitive):
        hint = "; tvmdnn.parse makes one from a benchdnn line" if isinstance(desc, str) else ""
        raise InvalidArgument(f"compile takes one primitive descriptor, not a {type(desc).__name__}{hint}")
    machine = Target.of(target, threads)
    kernel, choice = with_best_knobs(desc, machine, lambda knobs: kernels.build(desc, machine, knobs))
    kernel.origin = choice.origin
    return kernel


def with_best_knobs[T](
    desc: Primitive, target: Target, build: Callable[[Knobs | None], T]
) -> tuple[T, Choice]:
    """Call `build` with the recorded knobs, or with None if there are none or it refuses them."""
    choice = lookup(desc, target)
    if choice.knobs is None:
        return build(None), choice
    try:
        return build(choice.knobs), choice
    except InvalidArgument as error:
        built = build(None)  # If this is refused too, the record was not at fault.
        log.warning("%s: %s; using the default knobs", choice.origin, error)
        return built, Choice()
