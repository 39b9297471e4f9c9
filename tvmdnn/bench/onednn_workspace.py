"""oneDNN's workspaces are opaque, so its own forward pass must write them. Here is what to run it on."""

import itertools
from collections.abc import Mapping

import attrs
import numpy as np

from tvmdnn.descriptors import Attr, BatchNormalization, Pooling, Primitive
from tvmdnn.errors import InvalidArgument
from tvmdnn.reference.estimates import Array


def forward_pass(desc: Primitive, inputs: Mapping[str, Array]) -> tuple[Primitive, Mapping[str, Array]]:
    """A forward problem, with its inputs, whose workspace says what these backward inputs do."""
    changes: dict[str, object] = {"direction": "forward_training", "attr": Attr()}
    if isinstance(desc, Pooling):
        inputs = {"src": _with_maxima(desc, inputs["workspace"])}
    elif isinstance(desc, BatchNormalization):
        # With these statistics, each result has the sign of its source.
        changes |= {"use_global_stats": True, "use_scale": False, "use_shift": False}
        signs, zeros = np.where(inputs["workspace"], 1, -1), np.zeros(desc.src.dims[1])
        inputs = {"src": signs, "src_1": signs, "mean": zeros, "variance": zeros + 1}
    return attrs.evolve(desc, **changes), inputs  # type: ignore[arg-type]


def _with_maxima(desc: Pooling, workspace: Array) -> Array:
    """A source whose maxima are under these taps: each is raised above its window's others until all are."""
    sizes, counts = desc.src.dims[2:], desc.dst.dims[2:]
    padding = [(0, 0), (0, 0), *((max(before, 0), max(after, 0)) for before, after in desc.padding)]
    # The padding is so low that it never competes, and stays so.
    padded = np.pad(np.zeros(desc.src.dims, np.float32), padding, constant_values=-np.inf)
    taps = []
    for number, tap in enumerate(itertools.product(*map(range, desc.kernel))):
        starts = (
            k * step - min(pair[0], 0) for k, step, pair in zip(tap, desc.dilation, desc.padding, strict=True)
        )
        box = (
            slice(first, first + n * step, step)
            for first, n, step in zip(starts, counts, desc.stride, strict=True)
        )
        taps.append((padded[:, :, *box], workspace == number))
    for _ in range(desc.src.size + 1):
        rivals = np.full(desc.dst.dims, -np.inf, np.float32)
        for values, wins in taps:
            np.maximum(rivals, values, out=rivals, where=~wins)
        losing = [(values, wins & (values <= rivals) & (values >= 0)) for values, wins in taps]
        if not any(places.any() for _, places in losing):
            return padded[
                :, :, *(slice(pair[0], pair[0] + n) for pair, n in zip(padding[2:], sizes, strict=True))
            ]
        for values, places in losing:
            np.maximum(values, rivals + 1, out=values, where=places)
    raise InvalidArgument(
        "no source gives this workspace, in which overlapping windows contradict each other"
    )
