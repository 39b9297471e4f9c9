"""The `--attr-*` options, which all drivers share."""

import re
from collections.abc import Mapping

import attrs

from tvmdnn.descriptors import Attr, Dropout, MemoryDesc, Quantization
from tvmdnn.descriptors import benchdnn_terms as terms
from tvmdnn.descriptors.attributes import ACCUMULATION_MODES, FPMATH_MODES
from tvmdnn.errors import InvalidArgument
from tvmdnn.formats import values
from tvmdnn.formats.case import Case, tensor
from tvmdnn.formats.post_ops import Host, Policy, entries, mask_of, policy, read_chain, read_fields
from tvmdnn.formats.values import Option, same


@attrs.frozen
class _Quantized:
    argument: str
    varies: Policy
    dtype: str | None
    groups: tuple[int, ...]


_named = values.word("argument", {word: name for name, word in terms.ARGUMENTS.items()} | same("weights"))
_rounded = values.word("argument", same("dst", "diff_src", "diff_weights"))
_is_stochastic = values.word("rounding mode", {"environment": False, "stochastic": True})
_fpmath_mode = values.word("fpmath mode", same(*FPMATH_MODES))


def _argument(text: str) -> str:
    numbered = re.fullmatch(r"msrc([0-9]{1,9})", text.lower())
    return f"src_{int(numbered[1])}" if numbered else _named(text)


def _quantization(text: str) -> tuple[_Quantized, ...] | values.Pending:
    """`argument:policy[:value][:type[:groups]]+...`. The value is a run-time argument, so it is dropped."""
    found = []
    for argument, *fields in entries(text):
        if argument.lower().startswith("attr_post_op_dw"):
            return values.Pending("the dw post-op")
        if not fields:
            raise InvalidArgument(f"{argument!r} needs a policy, as in src:common:2 or wei:per_oc")
        if len(fields) > 1 and re.match(r"[-+.0-9]", fields[1]):
            values.real(fields.pop(1).removesuffix("*"))  # Old files mark a run-time value with a star.
        details = read_fields(fields, (policy, 0), (values.data_type, None), (values.dims, ()))
        found.append(_Quantized(_argument(argument), *details))
    return tuple(found)


def _fpmath(text: str) -> list[object]:
    return read_fields(text.split(":"), (_fpmath_mode, "strict"), (values.boolean, False))


def _rounding(text: str) -> list[str]:
    modes = [read_fields(fields, (_rounded, None), (_is_stochastic, None)) for fields in entries(text)]
    if any(stochastic is None for _, stochastic in modes):
        raise InvalidArgument("each argument needs a mode, as in dst:stochastic")
    return [argument for argument, stochastic in modes if stochastic]


def _dropout(text: str) -> tuple[str | None, bool, bool] | None:
    """(the mask's tag, whether there is an offset, whether the scalars are on the host)."""
    probability, _, tag, offset, on_host = read_fields(
        text.split(":"),
        (values.real, 0),
        (values.integer, 0),
        (lambda tag: None if tag.lower() == "undef" else values.tag(tag), "any"),
        (values.integer, 0),
        (values.boolean, False),
    )
    if not 0 <= probability <= 1:
        raise InvalidArgument(f"a probability lies between 0 and 1, and {probability} does not")
    return (tag, offset != 0, on_host) if probability else None


OPTIONS = {
    **{option: Option(_quantization) for option in terms.QUANTIZATION_OPTIONS.values()},
    "attr-post-ops": Option(read_chain),
    "attr-fpmath": Option(_fpmath, "strict"),
    "attr-acc-mode": Option(values.word("accumulation mode", same(*ACCUMULATION_MODES)), "strict"),
    "attr-deterministic": Option(values.boolean, "false"),
    "attr-scratchpad": Option(values.word("scratchpad mode", same("library", "user")), "library"),
    "attr-rounding-mode": Option(_rounding),
    "attr-dropout": Option(_dropout, "0"),
    "attr-oscale": values.pending("oneDNN 2's output scale (use --attr-scales)", "none"),
}


def build(case: Case, kind: str, tensors: Mapping[str, MemoryDesc | None]) -> Attr:
    """The attributes of a primitive that has these tensors."""
    present = {name: own for name, own in tensors.items() if own}
    host = Host(case, kind, present["dst"])
    fpmath, apply_to_int = case["attr-fpmath"]
    dropout = None
    if case["attr-dropout"]:
        tag, use_offset, on_host = case["attr-dropout"]
        mask = tensor("the dropout mask", host.dst.dims, "u8", tag) if tag else None
        dropout = Dropout(mask, "s64", use_offset, on_host)
    quantized = {
        field: tuple(_resolved(entry, kind, present) for entry in case[option])
        for field, option in terms.QUANTIZATION_OPTIONS.items()
    }
    return Attr(
        post_ops=tuple(make(host) for make in case["attr-post-ops"]),
        scales=quantized["scales"],
        zero_points=quantized["zero_points"],
        precomputed_reductions=quantized["precomputed_reductions"],
        fpmath=fpmath,
        fpmath_apply_to_int=apply_to_int,
        accumulation=case["attr-acc-mode"],
        deterministic=case["attr-deterministic"],
        scratchpad=case["attr-scratchpad"],
        dropout=dropout,
        stochastic_rounding=case["attr-rounding-mode"],
    )


def _resolved(entry: _Quantized, kind: str, tensors: Mapping[str, MemoryDesc]) -> tuple[str, Quantization]:
    argument = entry.argument
    if argument in ("src", "src_0"):  # oneDNN has one number for both.
        argument = "src" if "src" in tensors else "src_0"
    rank = tensors.get(argument, tensors["dst"]).rank
    grouped = argument == "weights" and "src" in tensors and rank > tensors["src"].rank
    mask = mask_of(entry.varies, rank, kind, argument, grouped)
    mode = terms.POLICY_MODES.get(str(entry.varies), "static")
    return argument, Quantization(mask, entry.groups, entry.dtype, mode)
