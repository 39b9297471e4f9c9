"""The lines of the kinds with a src, weights and a bias: convolutions and products."""

from tvmdnn.descriptors import benchdnn_terms as terms
from tvmdnn.descriptors.attribute_spelling import Options, join_dims, require, varying_mask
from tvmdnn.descriptors.convolution import Convolution, Filtering
from tvmdnn.descriptors.matmul import Gemm, InnerProduct, Matmul, Product
from tvmdnn.descriptors.tensor_spelling import DIRECTION_WORDS, Line, image, layouts, types, window
from tvmdnn.descriptors.weighted import Weighted


def _operand_layouts(desc: Weighted | Product) -> Options:
    return layouts(stag=(desc.src, "any"), wtag=(desc.weights, "any"), dtag=(desc.dst, "any"))


def _weighted(desc: Weighted) -> Options:
    bias = desc.bias
    require(not bias or bias == bias.with_tag("a"))
    implied = bias is not None and bias.dtype == terms.implied_bias_type(desc.weights.dtype)
    implied = implied and (desc.direction, True) in DIRECTION_WORDS
    options = {
        "dir": DIRECTION_WORDS[desc.direction, implied],
        "dt": types(desc.src, desc.weights, desc.dst),
        "bia-dt": bias.dtype if bias and not implied else "",
        **_operand_layouts(desc),
    }
    require(isinstance(desc, Convolution) or not options["strides"])
    # In a keyed shape, 0 means that the size is left out.
    require(all(desc.src.dims[1:] + desc.dst.dims[1:]))
    return options


def filtering(desc: Filtering) -> Line:
    options = _weighted(desc)
    options["alg"] = "" if desc.algorithm == "direct" else terms.CONVOLUTION_ALGORITHMS[desc.algorithm]
    groups = f"g{desc.groups}" if desc.is_grouped else ""
    before, after = window(desc)
    return options, f"{groups}{before}oc{desc.dst.dims[1]}{after}"


def inner_product(desc: InnerProduct) -> Line:
    return _weighted(desc), f"{image(desc.src)}oc{desc.dst.dims[1]}"


def _product(desc: Product, **own: str) -> Line:
    options = {"dt": types(desc.src, desc.weights, desc.dst)}
    if desc.bias:
        require(desc.bias == desc.bias.with_tag("abx"))
        mask = varying_mask(desc.bias)
        options |= {"bia-dt": desc.bias.dtype, "bia_mask": "" if mask == 2 else str(mask)}
    options |= _operand_layouts(desc) | own
    return options, f"{join_dims(desc.src.dims)}:{join_dims(desc.weights.dims)}"


def matmul(desc: Matmul) -> Line:
    return _product(desc, reduce=desc.reduce or "")


def gemm(desc: Gemm) -> Line:
    return _product(desc, sum_ab="" if desc.sum_ab == "none" else desc.sum_ab)
