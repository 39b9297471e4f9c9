"""`--attr-post-ops`. Each entry reads as a function, since its operand follows from each problem's dst."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import attrs

from tvmdnn.descriptors import MemoryDesc, algorithms, post_ops
from tvmdnn.descriptors import benchdnn_terms as terms
from tvmdnn.errors import InvalidArgument
from tvmdnn.formats import values
from tvmdnn.formats.case import Case, tensor

#: An integer mask, or a policy's name.
Policy = int | str


@attrs.frozen
class Host:
    """The primitive that a chain is fused into."""

    case: Case
    kind: str
    dst: MemoryDesc


Maker = Callable[[Host], post_ops.PostOp]

_policy_name = values.word("policy", {name: name for name in terms.POLICY_MASKS})
_kind = values.word(
    "post-op",
    {name: name for name in ("sum", "prelu", "dw", "mul_inplace", *algorithms.BINARY)} | values.ELTWISE_WORDS,
    "eltwise_",
    "binary_",
)


def policy(text: str) -> Policy:
    return values.count(text) if text.isdigit() else _policy_name(text)


def entries(text: str) -> list[list[str]]:
    """The fields of each entry of a chain. Old files join entries with `;`, and `1e+3` is one number."""
    return [entry.split(":") for entry in re.split(r"(?<![0-9.][eE])\+|;", text)] if text else []


def read_fields(fields: Sequence[str], *readers: tuple[Callable[[str], Any], Any]) -> list[Any]:
    """Read positional fields, each with its (reader, default)."""
    if len(fields) > len(readers):
        raise InvalidArgument(f"{fields[len(readers)]!r} is one field too many")
    given = [read(field) for field, (read, _) in zip(fields, readers, strict=False)]
    return given + [default for _, default in readers[len(given) :]]


def read_chain(text: str) -> tuple[Maker, ...] | values.Pending:
    chain = [_entry(*fields) for fields in entries(text)]
    waiting = (entry for entry in chain if isinstance(entry, values.Pending))
    return next(waiting, tuple(entry for entry in chain if not isinstance(entry, values.Pending)))


def _entry(word: str, *fields: str) -> Maker | values.Pending:
    kind = "dw" if word.lower().startswith("dw_k") else _kind(word)
    if kind in ("dw", "mul_inplace"):
        return values.Pending(f"the {kind} post-op")
    if kind == "sum":
        details = read_fields(fields, (values.real, 1), (values.integer, 0), (values.optional_type, None))
        return lambda host: post_ops.Sum(*details)
    if kind == "prelu":
        [varies] = read_fields(fields, (policy, 0))
        return lambda host: post_ops.Prelu(mask_of(varies, host.dst.rank))
    if kind in algorithms.ELTWISE:
        constants = read_fields(fields, (values.real, 0), (values.real, 0), (values.real, 1))
        return lambda host: post_ops.Eltwise(kind, *constants)
    if not fields:
        raise InvalidArgument(f"the {kind} post-op needs its operand's type, as in {kind}:f32")
    if kind != "select":
        operand = _operand(fields)
        return lambda host: post_ops.Binary(kind, operand(host))
    operand_fields, condition_fields = read_fields(fields, (str, ""), (str, "per_tensor"))
    operand, condition = _operand(operand_fields.split(".")), _operand(["s8", *condition_fields.split(".")])
    return lambda host: post_ops.Binary(kind, operand(host), condition(host))


def _operand(fields: Sequence[str]) -> Callable[[Host], MemoryDesc]:
    dtype, varies, tag, strides = read_fields(
        fields, (values.data_type, None), (policy, 0), (values.tag, "any"), (values.dims, ())
    )

    def make(host: Host) -> MemoryDesc:
        dims = broadcast_dims(host.dst, mask_of(varies, host.dst.rank))
        operand = tensor("a post-op's operand", dims, dtype, tag, strides)
        is_activation = dims == host.dst.dims and host.kind not in terms.PRODUCTS
        return host.case.activation(operand) if is_activation else operand

    return make


def mask_of(varies: Policy, rank: int, kind: str = "", argument: str = "", grouped: bool = False) -> int:
    return varies if isinstance(varies, int) else terms.policy_mask(varies, rank, kind, argument, grouped)


def broadcast_dims(dst: MemoryDesc, mask: int) -> tuple[int, ...]:
    """The dims of an operand that varies along `mask`. Like benchdnn, this drops the bits past the rank."""
    return post_ops.masked_dims(dst.dims, mask % (1 << dst.rank), "an operand")
