"""The stage forms: what a lowering hands to the templates.

A stage is a tensor expression over logical indices. Its tensors are `te.placeholder`s, and the view of
the same name says where their elements lie.
"""

from collections.abc import Mapping
from typing import Any

import attrs

from tvmdnn.schedules.index import Expr, Index

#: The (size, stride) of each mixed-radix digit of one dim's index, outermost first.
Digits = tuple[tuple[int, int], ...]

#: The buffer of the tensors that are no argument.
SCRATCHPAD = "scratchpad"
#: A buffer that is never stored: each element is its own offset. It lets a value depend on where it lies.
COORDINATES = "coordinates"


@attrs.frozen
class View:
    """How a tensor lies in a buffer."""

    buffer: str
    dims: tuple[int, ...]
    dtype: str
    #: None leaves the layout to the template.
    digits: tuple[Digits, ...] | None
    offset: Index | int = 0
    #: Whether there is nothing outside `dims`.
    bounded: bool = True


@attrs.frozen
class Packing:
    """The layout that a template picked: dims from the outermost in, then (dim, size) of each inner block."""

    order: tuple[int, ...]
    blocks: tuple[tuple[int, int], ...] = ()


@attrs.frozen(eq=False)
class Stage:
    """At every point of `axes`, each (element, value) of `stores` is stored.

    A point is passed over where one of its elements lies outside its tensor. With no reduction in its
    values, a stage is a map. With one, which may be of a tuple, it is a contraction. A term that would read
    outside a tensor is left out of the reduction: that is how padding is said.
    """

    axes: tuple[Any, ...]
    stores: tuple[tuple[Expr, Expr], ...]
    views: Mapping[str, View]
    #: (element, value) pairs that are stored for each term of the reduction, while its operands are at hand.
    term_stores: tuple[tuple[Expr, Expr], ...] = ()
    #: Whether the reduction does not commute, and needs its terms in row-major order.
    in_order: bool = False
    #: By name, the (start, extent) to which some axes are narrowed.
    window: Mapping[str, tuple[Index, int]] = attrs.Factory(dict)


@attrs.frozen(eq=False)
class Passes:
    """Stages that share some axes, along which none reads what another wrote at a different place."""

    stages: tuple[Stage, ...]
    #: By name, each shared axis and the dim of the private tensors that it indexes.
    shared: Mapping[str, int]
    #: Tensors that only these stages use. They have no room yet, and need it for a few rows at a time.
    private: tuple[str, ...] = ()


@attrs.frozen(eq=False)
class Program:
    """Stages that run in order."""

    stages: tuple[Stage | Passes, ...]
    #: The start of the scratchpad holds the tensors that pass between stages.
    temporary_bytes: int = 0
