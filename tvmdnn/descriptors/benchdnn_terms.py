"""benchdnn's names and implied values, shared by the reader and the writer of its lines."""

from tvmdnn.descriptors import algorithms
from tvmdnn.descriptors.dtypes import DATA_TYPES

#: Each `--dir`: the direction, and whether it implies a bias.
DIRECTIONS = {
    "FWD_I": ("forward_inference", False),
    "FWD_D": ("forward_training", False),
    "FWD_B": ("forward_training", True),
    "BWD_D": ("backward_data", False),
    "BWD_W": ("backward_weights", False),
    "BWD_WB": ("backward_weights", True),
    "BWD_DW": ("backward", False),
}

#: benchdnn's word for each algorithm.
CONVOLUTION_ALGORITHMS = {"direct": "direct", "auto": "auto", "winograd": "wino"}
ELTWISE_ALGORITHMS = {name: name.replace(algorithms.USES_DST, "_dst") for name in algorithms.ELTWISE}
SOFTMAX_ALGORITHMS = {"accurate": "SOFTMAX", "log": "LOGSOFTMAX", "inf_as_zero": "SOFTMAX_INF_AS_ZERO"}
POOLING_ALGORITHMS = {"max": "max", "avg_include_padding": "avg_p", "avg_exclude_padding": "avg_np"}
LRN_ALGORITHMS = {"across_channels": "ACROSS", "within_channel": "WITHIN"}

#: The field that each letter of `--flags` sets.
FLAGS = {
    "G": "use_global_stats",
    "C": "use_scale",
    "H": "use_shift",
    "R": "fuse_relu",
    "A": "fuse_add_relu",
    "M": "rms",
}

#: For each constant of an LRN, its key in a shape and its value there unless stated.
LRN_CONSTANTS = {"size": ("ls", 5), "alpha": ("alpha", 1 / 8192), "beta": ("beta", 0.75), "k": ("k", 1)}

#: The kinds whose tensors are matrices: they have no channels, and their policies count from the last dim.
PRODUCTS = ("matmul", "gemm")

#: benchdnn's word for each argument that takes scales or zero points. A concat's sources are `msrcN`.
ARGUMENTS = {"src": "src", "src_0": "src0", "src_1": "src1", "weights": "wei", "dst": "dst"}

#: The option that sets each quantization field of `Attr`.
QUANTIZATION_OPTIONS = {
    "scales": "attr-scales",
    "zero_points": "attr-zero-points",
    "precomputed_reductions": "attr-precomputed-reductions",
}

#: The policies that also choose a quantization mode.
POLICY_MODES = {"host_scalar": "host_scalar", "mx": "dynamic_mx", "dynamic_fp": "dynamic_fp"}

#: Each policy's mask, unless the kind and the argument say otherwise. -1 is every dim.
POLICY_MASKS = {
    "common": 0,
    "host_scalar": 0,
    "per_oc": 2,
    "per_ocic": 3,
    "per_dim_0": 1,
    "per_dim_1": 2,
    "per_dim_01": 3,
    "per_dim_2": 4,
    "per_dim_3": 8,
    "per_tensor": -1,
    "mx": -1,
    "dynamic_fp": -1,
}


def policy_mask(policy: str, rank: int, kind: str = "", argument: str = "", grouped: bool = False) -> int:
    """The mask that `policy` means for an argument of `rank` dims."""
    special = {}
    if kind in PRODUCTS and rank >= 2:
        special = {"per_oc": 1 << rank - 1, "per_dim_1": 1 << rank - 1, "per_ocic": 3 << rank - 2}
    elif argument == "weights":
        special = {"per_oc": 3, "per_ocic": 7} if grouped else {"per_oc": 1}
    mask = special.get(policy, POLICY_MASKS[policy])
    return (1 << rank) - 1 if mask < 0 else mask


def implied_bias_type(weights_type: str) -> str:
    """The type of the bias that FWD_B and BWD_WB imply."""
    return "f32" if DATA_TYPES[weights_type].is_integer else weights_type


def implied_padding(size: int, count: int, span: int, step: int) -> int:
    """The padding before, where a shape states only that `count` windows slide over `size` elements."""
    return divide_toward_zero((count - 1) * step + span - size, 2)


def divide_toward_zero(dividend: int, divisor: int) -> int:
    return dividend // divisor if dividend >= 0 else -(-dividend // divisor)
