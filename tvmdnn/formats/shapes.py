"""Problem tokens: dims such as `2x3:3x4`, or keyed sizes such as `mb1ic3ih8oc4kh3`, and then a name."""

import re
from collections.abc import Callable, Mapping

import attrs

from tvmdnn.errors import InvalidArgument
from tvmdnn.formats import values

_KEYED_SIZE = re.compile(r"([a-z]+)(-?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?)")


@attrs.frozen
class Shape:
    #: Of a dims shape: each tensor's dims.
    dims: tuple[tuple[int, ...], ...] = ()
    #: Of a keyed shape: the sizes that belong to no spatial axis.
    sizes: Mapping[str, int] = attrs.field(factory=dict)
    #: Of a keyed shape: the numbers that need not be whole, such as `eps`.
    constants: Mapping[str, float] = attrs.field(factory=dict)
    #: Of a keyed shape: for each spatial axis, outermost first, its stated sizes by their first letter.
    axes: tuple[Mapping[str, int], ...] = ()


def split_name(token: str) -> tuple[str, str]:
    """The shape, in lower case and without underscores, and the name. No key holds an n."""
    shape, *name = re.split("[nN]", token, maxsplit=1)
    return shape.lower().replace("_", ""), "".join(name).replace('"', "")


def of_dims(example: str, *counts: int) -> Callable[[str], Shape]:
    """A reader of the dims of as many tensors as one of `counts` says, or of any number without them."""

    def read(text: str) -> Shape:
        tensors = text.split(":")
        is_miscounted = counts and len(tensors) not in counts
        if is_miscounted or not all(re.fullmatch(r"[0-9]+(x[0-9]+)*", own) for own in tensors):
            raise InvalidArgument(f"it must look like {example}")
        return Shape(dims=tuple(map(values.dims, tensors)))

    return read


def keyed(
    example: str, plain: str, spatial: str, needed: str, *, constants: str = "", flat: bool = False
) -> Callable[[str], Shape]:
    """A reader of keyed sizes.

    `plain` lists the keys of no axis, `constants` those of real numbers, and each letter of `spatial` makes
    a key for d, h and w. `needed` lists the plain keys, and the letters of each axis, that have no default.
    A `flat` shape needs no axis.
    """
    keys = [*plain.split(), *(letter + axis for letter in spatial for axis in "dhw"), *constants.split()]

    def read(text: str) -> Shape:
        if not text or _KEYED_SIZE.sub("", text):
            raise InvalidArgument(f"it must look like {example}")
        stated, reals = {}, {}
        for key, size in _KEYED_SIZE.findall(text):
            if key not in keys:
                raise InvalidArgument(f"{key!r} is not one of its keys, which are {', '.join(keys)}")
            if key in constants.split():
                reals[key] = values.real(size)
            else:
                stated[key] = values.integer(size) if key[0] == "p" else values.count(size)
        axes = {axis: {c: stated[c + axis] for c in spatial if c + axis in stated} for axis in "dhw"}
        # A stride of 1 or any other size of 0 is as good as left out.
        axes = {axis: own for axis, own in axes.items() if any(n != (c == "s") for c, n in own.items())}
        if not axes and not flat:
            raise InvalidArgument(f"it needs a spatial size, as in {example}")
        wanted = [key + axis for key in needed.split() for axis in ([""] if key in keys else axes)]
        if missing := [key for key in wanted if key not in stated]:
            raise InvalidArgument(f"it does not state {', '.join(missing)}")
        sizes = {key: stated[key] for key in plain.split() if key in stated}
        return Shape(sizes=sizes, constants=reals, axes=_completed(axes))

    return read


def _completed(axes: dict[str, dict[str, int]]) -> tuple[Mapping[str, int], ...]:
    """h alone is a square, and d alone a cube."""
    stated = "".join(axes)
    if stated in ("dh", "dw"):
        raise InvalidArgument("with sizes for d, it must state those of both h and w, or of neither")
    return tuple(axes.values()) * {"d": 3, "h": 2}.get(stated, 1)
