"""The stage forms: what a lowering hands to the templates.

A stage is a tensor expression over logical indices. Its tensors are `te.placeholder`s, and the view of
the same name says where their elements lie.
"""

from collections.abc import Mapping
from typing import Any

import attrs

from tvmdnn.schedules.index import Expr

#: The (size, stride) of each mixed-radix digit of one dim's index, outermost first.
Digits = tuple[tuple[int, int], ...]

#: The buffer of the tensors that are no argument.
SCRATCHPAD = "scratchpad"


@attrs.frozen
class View:
    """How a tensor lies in a buffer."""

    buffer: str
    dims: tuple[int, ...]
    dtype: str
    #: None leaves the layout to the template.
    digits: tuple[Digits, ...] | None
    offset: int = 0


@attrs.frozen
class Packing:
    """The layout that a template picked: dims from the outermost in, then (dim, size) of each inner block."""

    order: tuple[int, ...]
    blocks: tuple[tuple[int, int], ...] = ()


@attrs.frozen(eq=False)
class Stage:
    """At every point of `axes`, each (element, value) of `stores` is stored.

    A point is passed over where one of its elements lies outside its tensor. With no `te.sum` in its
    values, a stage is a map. With one, it is a contraction, and a term that would read outside a tensor
    is left out of the sum: that is how padding is said.
    """

    axes: tuple[Any, ...]
    stores: tuple[tuple[Expr, Expr], ...]
    views: Mapping[str, View]


@attrs.frozen(eq=False)
class Program:
    """Stages that run in order. The first is the one that takes the time, and whose knobs are tuned."""

    stages: tuple[Stage, ...]
    #: The start of the scratchpad holds the tensors that pass between stages.
    temporary_bytes: int = 0
