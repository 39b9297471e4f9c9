"""Pooling reduces each window. Its gradient sums over the windows that reach a place."""

import functools
from collections.abc import Sequence

import numpy as np
from tvm import tirx

from tvmdnn.descriptors import Pooling
from tvmdnn.lowering import windows
from tvmdnn.lowering.axes import axes_of, variables
from tvmdnn.lowering.epilogue import result
from tvmdnn.lowering.folds import last_maximum, reduced, total
from tvmdnn.lowering.operands import Operands, real
from tvmdnn.lowering.staging import gains_from_channels_last, via_channels_last
from tvmdnn.schedules.index import Expr, int64
from tvmdnn.schedules.stages import Passes, Stage

#: The maximum of a window that holds nothing.
LOWEST = float(np.finfo(np.float32).min)


def pooling(desc: Pooling, operands: Operands) -> Sequence[Stage | Passes]:
    if not desc.is_forward and desc.stride[-1] > 1 and gains_from_channels_last(operands.descs["diff_src"]):
        return via_channels_last(pooling, desc, operands, (0, 1))
    dims = windows.spatial_dims(desc, desc.src, desc.dst)
    walks = list(map(windows.to_narrow if desc.is_forward else windows.to_wide, dims))
    outer = axes_of(desc.src.dims[:2])
    axes, summed = [*outer, *(axis for own in walks for axis in own.axes)], [own.summed for own in walks]
    wide, narrow = (
        [*variables(outer), *(getattr(own, side) for own in walks)] for side in ("wide", "narrow")
    )
    taps = [own.tap for own in walks]

    if not desc.is_forward:
        term = operands.element("diff_dst", narrow)
        if desc.algorithm == "max":
            won = tirx.EQ(operands.element("workspace", narrow), operands.number(desc.kernel, taps))
            value = total(tirx.Select(won, term, real(0)), summed)
        else:
            varying, fixed = _weights(desc, operands, dims, narrow[2:])
            value = total(operands.within(desc.kernel, taps, term * varying), summed) * fixed
        return [operands.stage(axes, result(desc, operands, wide, value if desc.dst.size else real(0)))]

    term = operands.element("src", wide)
    if desc.algorithm != "max":
        value = total(term, summed) * tirx.Mul(*_weights(desc, operands, dims, narrow[2:]))
        return [operands.stage(axes, result(desc, operands, narrow, value))]
    if "workspace" in operands:
        taps = [dim.taps - 1 - own for dim, own in zip(dims, taps, strict=True)]
        wide[2:] = map(windows.Dim.under, dims, narrow[2:], taps, strict=True)
        value, *saved = last_maximum(
            operands.element("src", wide), operands.number(desc.kernel, taps), summed
        )
    else:
        value, saved = reduced("max", term, summed), []
    if desc.has_empty_windows:
        counts = (stop - start for start, stop in map(_taps_inside, dims, narrow[2:], strict=True))
        value = tirx.Select(operands.coordinate(functools.reduce(tirx.Min, counts)) < 1, real(LOWEST), value)
    stores = [
        result(desc, operands, narrow, value),
        *(operands.store("workspace", narrow, own) for own in saved),
    ]
    return [operands.stage(axes, *stores, in_order=bool(saved))]


def _taps_inside(dim: windows.Dim, place: Expr) -> tuple[Expr, Expr]:
    """The start and the stop of the taps of one window that lie inside src."""
    start = dim.under(place, int64(0))
    return (
        tirx.Max((dim.dilation - 1 - start) // dim.dilation, int64(0)),
        tirx.Min((dim.wide - 1 - start) // dim.dilation + 1, int64(dim.taps)),
    )


def _weights(
    desc: Pooling, operands: Operands, dims: Sequence[windows.Dim], places: Sequence[Expr]
) -> tuple[Expr, Expr]:
    """One over a window's count, as a factor that varies among windows and one that does not."""
    varying, count = real(1), 1
    for dim, place in zip(dims, places, strict=True):
        overhangs = dim.padding > 0 or dim.under(dim.narrow - 1, dim.taps - 1) >= dim.wide
        if desc.algorithm == "avg_exclude_padding" and overhangs:
            varying *= operands.element(
                operands.table([dim.narrow], functools.partial(_share, operands, dim)), [place]
            )
        else:
            count *= dim.taps
    return varying, real(1 / count)


def _share(operands: Operands, dim: windows.Dim, place: Expr) -> Expr:
    start, stop = _taps_inside(dim, place)
    return 1 / operands.coordinate(stop - start)
