"""`compile`: a descriptor's kernel, with the best knobs on record."""

from tvmdnn.descriptors import Primitive
from tvmdnn.runtime.kernel import Kernel, build
from tvmdnn.runtime.target import Target


def compile(desc: Primitive, target: str | None = None, threads: int | None = None) -> Kernel:
    return build(desc, Target.of(target, threads))
