"""The parts of a benchdnn line that several drivers share: directions, types, layouts and keyed sizes."""

from collections.abc import Sequence

from tvmdnn.descriptors import benchdnn_terms as terms
from tvmdnn.descriptors import windows
from tvmdnn.descriptors.attribute_spelling import Options, layout, require
from tvmdnn.descriptors.convolution import Deconvolution, Filtering
from tvmdnn.descriptors.memory import MemoryDesc
from tvmdnn.descriptors.spatial import Pooling

#: A driver's own options, and its shape.
Line = tuple[Options, str]

#: By (direction, whether a bias is implied).
DIRECTION_WORDS = {meaning: word for word, meaning in terms.DIRECTIONS.items()}


def listed(values: Sequence[str]) -> str:
    """Each tensor's value, or the one that they share."""
    return values[0] if len(set(values)) == 1 else ":".join(values)


def types(*tensors: MemoryDesc) -> str:
    return listed([tensor.dtype for tensor in tensors])


def layouts(**tensors: tuple[MemoryDesc, str]) -> Options:
    """From each tag option's (tensor, default): those options, and `--strides` for what no tag describes."""
    tags, strides = zip(*(layout(*own) for own in tensors.values()), strict=True)
    return dict(zip(tensors, tags, strict=True)) | {"strides": ":".join(strides) if any(strides) else ""}


def spatial(**values: Sequence[int | None]) -> dict[str, str]:
    """For each key letter, `ih5iw7` and the like. A square or a cube states its first axis only."""
    axes = list(zip(*values.values(), strict=True))
    letters = "dhw"[3 - len(axes) :][: 1 if len(set(axes)) == 1 else 3]
    return {
        key: "".join(f"{key}{axis}{n}" for axis, n in zip(letters, own, strict=False) if n is not None)
        for key, own in values.items()
    }


def image(tensor: MemoryDesc) -> str:
    """`mb2ic3ih5`."""
    require(2 <= tensor.rank <= 5 and all(tensor.dims[2:]))  # A spatial size of 0 is one that is left out.
    batch, channels, *sizes = tensor.dims
    return f"mb{batch}ic{channels}{spatial(i=sizes)['i']}"


def window(desc: Filtering | Pooling) -> tuple[str, str]:
    """The keys up to the input's sizes, and those from the output's on."""
    require(all(desc.src.dims[2:] + desc.dst.dims[2:]))
    keys = spatial(
        i=desc.src.dims[2:],
        o=desc.dst.dims[2:],
        k=desc.kernel,
        s=[None if step == 1 else step for step in desc.stride],
        p=_stated_padding(desc),
        d=[step - 1 or None for step in desc.dilation],
    )
    return f"mb{desc.src.dims[0]}ic{desc.src.dims[1]}{keys.pop('i')}", "".join(keys.values())


def _stated_padding(desc: Filtering | Pooling) -> list[int | None]:
    """benchdnn takes no negative number, but it may derive one for a padding that is left out."""
    sizes, counts = desc.src.dims[2:], desc.dst.dims[2:]
    if isinstance(desc, Deconvolution):
        sizes, counts = counts, sizes
    spans = windows.extents(desc.kernel, desc.dilation)
    for (before, _), *axis in zip(desc.padding, sizes, counts, spans, desc.stride, strict=True):
        require(before >= 0 or before == terms.implied_padding(*axis))
    return [before if before >= 0 else None for before, _ in desc.padding]
