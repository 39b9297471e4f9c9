"""PyTorch's tensors as arguments, and its operators as a second opinion."""

import functools

import pytest

import tvmdnn as dnn

torch = pytest.importorskip("torch")
functional = torch.nn.functional


def describe(tensor, tag="abx"):
    return dnn.MemoryDesc(tuple(tensor.shape), "f32", tag)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("tag", ["nchw", "nhwc"])
def test_grouped_dilated_convolution(tag):
    x, layer = torch.randn(2, 12, 17, 15), torch.nn.Conv2d(12, 18, 3, (2, 1), (1, 2), (1, 2), groups=3)
    weights = layer.weight.reshape(3, 6, 4, 3, 3)
    geometry = {"stride": layer.stride, "padding": layer.padding, "dilation": layer.dilation}
    conv = dnn.Convolution(describe(x, tag), describe(weights, "any"), bias=describe(layer.bias), **geometry)
    torch.testing.assert_close(dnn.compile(conv).bind(weights=weights, bias=layer.bias)(src=x), layer(x))


def test_deconvolution_with_output_padding():
    x, w = torch.randn(1, 5, 6, 7), torch.randn(5, 9, 3, 3)
    weights = w.transpose(0, 1)
    deconv = dnn.Deconvolution(describe(x), describe(weights, "any"), stride=2, padding=[(1, 0)] * 2)
    wanted = functional.conv_transpose2d(x, w, stride=2, padding=1, output_padding=1)
    torch.testing.assert_close(dnn.compile(deconv)(src=x, weights=weights), wanted)


def test_layer_normalization_and_its_gradients():
    x, scale, shift = (torch.randn(dims, requires_grad=True) for dims in ((3, 5, 20), 20, 20))
    y, diff_dst = functional.layer_norm(x, (20,), scale, shift), torch.randn(3, 5, 20)
    norm = functools.partial(dnn.LayerNormalization, describe(x), use_scale=True, use_shift=True)
    dst, mean, variance = dnn.compile(norm(direction="forward_training"))(src=x, scale=scale, shift=shift)
    backward = dnn.compile(norm(direction="backward"))
    gradients = backward(src=x, diff_dst=diff_dst, mean=mean, variance=variance, scale=scale)
    torch.testing.assert_close((dst, *gradients), (y, *torch.autograd.grad(y, (x, scale, shift), diff_dst)))


def test_max_pooling_passes_its_workspace_on():
    x = torch.randn(2, 5, 9, 8, requires_grad=True)
    y, diff_dst = functional.max_pool2d(x, 3, 2, 1), torch.randn(2, 5, 5, 4)
    pool = functools.partial(dnn.Pooling, describe(x), kernel=3, stride=2, padding=1)
    dst, workspace = dnn.compile(pool(direction="forward_training"))(src=x)
    diff_src = dnn.compile(pool(direction="backward_data"))(diff_dst=diff_dst, workspace=workspace)
    torch.testing.assert_close((dst, diff_src), (y, *torch.autograd.grad(y, x, diff_dst)))


def test_lazy_negation_and_version_counters():
    x = torch.randn(5, 4)
    relu, out = dnn.compile(dnn.Eltwise(describe(x), algorithm="relu")), torch.empty(4, 5).T
    version = out._version
    assert relu(src=torch._neg_view(x), dst=out) is out
    assert torch.equal(out, functional.relu(-x)) and out._version > version
    with pytest.raises(dnn.InvalidArgument, match="require grad"):
        relu(src=x, dst=torch.empty(5, 4, requires_grad=True))
    for wrong in (x.double(), x.bfloat16(), x.to("meta"), x.to_sparse()):
        with pytest.raises(dnn.InvalidArgument, match="src"):
            relu(src=wrong)
