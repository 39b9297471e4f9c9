"""Convolution and deconvolution, in every direction, as one contraction of two of their three tensors."""

from tvmdnn.descriptors import Convolution
from tvmdnn.descriptors.convolution import Filtering
from tvmdnn.lowering import windows
from tvmdnn.lowering.axes import Axis, Box
from tvmdnn.lowering.epilogue import result, result_name
from tvmdnn.lowering.operands import Operands
from tvmdnn.lowering.staging import has_channels_inside
from tvmdnn.lowering.weighted import bias_gradient, contract, role_of
from tvmdnn.schedules.stages import Stage


def filtering(desc: Filtering, operands: Operands) -> list[Stage]:
    wide, narrow = ("src", "dst") if isinstance(desc, Convolution) else ("dst", "src")
    made = role_of(result_name(desc))
    walk = {wide: windows.to_wide, narrow: windows.to_narrow, "weights": windows.to_taps}[made]
    walks = list(map(walk, windows.spatial_dims(desc, getattr(desc, wide), getattr(desc, narrow))))
    filters, channels = desc.weights.dims[-len(walks) - 2 : -len(walks)]
    # Of these three, the sum runs over the one that the result lacks.
    outer = {
        "weights": Axis.named("mb", desc.dst.dims[0], made == "weights"),
        None: Axis.named("g", desc.groups),
        "src": Axis.named("oc", filters, made == "src"),
        "dst": Axis.named("ic", channels, made == "dst"),
    }
    image, group, column, channel = (own.var for own in outer.values())
    spatial = {wide: [own.wide for own in walks], narrow: [own.narrow for own in walks]}
    indices = {
        "src": [image, group * channels + channel, *spatial["src"]],
        "dst": [image, group * filters + column, *spatial["dst"]],
        "weights": [*[group] * desc.is_grouped, column, channel, *(own.tap for own in walks)],
    }
    depth, taps = outer.pop(made), [own.summed for own in walks]
    value = contract(desc, operands, indices, [depth, *taps] if made == "weights" else [*taps, depth])
    axes = [*outer.values(), *(axis for own in walks for axis in own.axes)]
    layout = operands.descs[result_name(desc)]
    if made != wide or desc.stride[-1] == 1 or has_channels_inside(layout):
        return [
            operands.stage(axes, result(desc, operands, indices[made], value)),
            *bias_gradient(desc, operands),
        ]
    # A phase's outputs lie apart along the rows, and here along the channels too. Storing them one by one
    # would cost more than computing them, so they go channels-last first, and are transposed whole.
    sums, box = operands.temporary(layout.with_tag("axb")), Box.of(layout.dims)
    return [
        operands.stage(axes, operands.store(sums, indices[made], value)),
        operands.stage(box.axes, result(desc, operands, box.index, operands.element(sums, box.index))),
    ]
