"""The parts of a benchdnn line that all drivers share: layouts, numbers and the `--attr-*` options."""

from collections.abc import Sequence

from tvmdnn.descriptors import benchdnn_terms as terms
from tvmdnn.descriptors import post_ops
from tvmdnn.descriptors.attributes import PARAMETER_TYPES, Dropout, Quantization
from tvmdnn.descriptors.joining import Joining
from tvmdnn.descriptors.memory import MemoryDesc
from tvmdnn.descriptors.primitive import Primitive

#: Option names and values. An empty value is the default, and is left out.
Options = dict[str, str]

# Scales and zero points are run-time arguments, but benchdnn wants a value for a single one.
_SOME_VALUE = "2"
_MODE_POLICIES = {mode: policy for policy, mode in terms.POLICY_MODES.items()}


class Unspellable(Exception):
    """benchdnn's syntax cannot say this descriptor."""


def require(can_be_said: bool) -> None:
    if not can_be_said:
        raise Unspellable


def number(value: float) -> str:
    return repr(value).removesuffix(".0").replace("e+", "e")  # A plus sign would start the next post-op.


def join_dims(dims: Sequence[int]) -> str:
    return "x".join(map(str, dims))


def varying_mask(tensor: MemoryDesc) -> int:
    """The mask of the dims along which `tensor` is not broadcast."""
    return sum(1 << dim for dim, size in enumerate(tensor.dims) if size != 1)


def layout(tensor: MemoryDesc, default: str) -> tuple[str, str]:
    """(tag, strides). At most one is stated, and neither for the `default` tag."""
    if tensor.is_dense:
        return "" if tensor == tensor.with_tag(default) else tensor.tag, ""
    require(not tensor.blocks and not tensor.offset and tensor.padded_dims == tensor.dims)
    return "", join_dims(tensor.strides)


def attribute_options(desc: Primitive) -> Options:
    attr = desc.attr
    options = {
        option: "+".join(_quantization(desc, field, *entry) for entry in getattr(attr, field))
        for field, option in terms.QUANTIZATION_OPTIONS.items()
    }
    fpmath = attr.fpmath + (":true" if attr.fpmath_apply_to_int else "")
    return options | {
        "attr-post-ops": "+".join(_post_op(op) for op in attr.post_ops),
        "attr-fpmath": "" if fpmath == "strict" else fpmath,
        "attr-acc-mode": "" if attr.accumulation == "strict" else attr.accumulation,
        "attr-deterministic": "true" if attr.deterministic else "",
        "attr-scratchpad": "" if attr.scratchpad == "library" else attr.scratchpad,
        "attr-rounding-mode": "+".join(f"{argument}:stochastic" for argument in attr.stochastic_rounding),
        "attr-dropout": _dropout(desc, attr.dropout) if attr.dropout else "",
    }


def _fields(*fields: tuple[str, str], separator: str = ":") -> str:
    """Join (value, default) pairs, without the defaults at the end."""
    last = max((place for place, (value, default) in enumerate(fields) if value != default), default=-1)
    return separator.join(value for value, _ in fields[: last + 1])


def _quantization(desc: Primitive, field: str, argument: str, entry: Quantization) -> str:
    is_numbered = isinstance(desc, Joining) and argument != "dst"
    require(is_numbered or argument in terms.ARGUMENTS)
    word = argument.replace("src_", "msrc") if is_numbered else terms.ARGUMENTS[argument]
    rank, grouped = (desc.inputs | desc.outputs)[argument].rank, getattr(desc, "is_grouped", False)
    policies = [_MODE_POLICIES[entry.mode]] if entry.mode in _MODE_POLICIES else ["common", "per_oc"]
    named = [p for p in policies if terms.policy_mask(p, rank, desc.kind, argument, grouped) == entry.mask]
    require(bool(named) or entry.mode == "static")
    if field == "precomputed_reductions":  # benchdnn takes neither these policies nor a value here.
        policy = named[0] if entry.mode != "static" else str(entry.mask)
    else:
        policy = (named[0] if named else str(entry.mask)) + ("" if entry.mask else f":{_SOME_VALUE}")
    return _fields(
        (f"{word}:{policy}", ""),
        (entry.dtype or "", PARAMETER_TYPES[field][0]),
        (join_dims(entry.groups), ""),
    )


def _post_op(op: post_ops.PostOp) -> str:
    match op:
        case post_ops.Sum():
            return _fields(
                ("sum", ""), (number(op.scale), "1"), (str(op.zero_point), "0"), (op.dtype or "", "")
            )
        case post_ops.Eltwise():
            constants = (number(op.alpha), "0"), (number(op.beta), "0"), (number(op.scale), "1")
            return _fields((terms.ELTWISE_ALGORITHMS[op.algorithm], ""), *constants)
        case post_ops.Prelu():
            return _fields(("prelu", ""), (str(op.mask), "0"))
        case post_ops.Binary(condition=None):
            return f"{op.algorithm}:{_operand(op.src_1, ':')}"
        case post_ops.Binary(condition=MemoryDesc(dtype="s8", is_dense=True) as condition):
            require(op.src_1.is_dense)
            own = _fields((str(varying_mask(condition)), ""), (condition.tag, "any"), separator=".")
            return f"select:{_operand(op.src_1, '.')}:{own}"
    raise Unspellable


def _operand(tensor: MemoryDesc, separator: str) -> str:
    tag, strides = layout(tensor, "any")
    fields = (tensor.dtype, ""), (str(varying_mask(tensor)), "0"), (tag or "any", "any"), (strides, "")
    return _fields(*fields, separator=separator)


def _dropout(desc: Primitive, dropout: Dropout) -> str:
    mask = dropout.mask
    require(dropout.seed_dtype == "s64")
    require(
        not mask or (mask.dtype == "u8" and mask.is_dense and mask.dims == getattr(desc, "dst", mask).dims)
    )
    return _fields(
        ("0.5", ""),  # The probability, the seed and the offset are run-time arguments.
        ("0", "0"),
        (mask.tag if mask else "undef", "any"),
        ("1" if dropout.use_offset else "0", "0"),
        ("true" if dropout.host_scalars else "false", "false"),
    )
