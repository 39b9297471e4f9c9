"""Layouts and views, against offsets that NumPy works out by reshaping and transposing."""

import math
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tvmdnn.descriptors import MemoryDesc
from tvmdnn.descriptors.dtypes import DATA_TYPES
from tvmdnn.errors import InvalidArgument


def tag_offsets(dims, tag):
    """Number a buffer's cells in physical order, then gather each dim's axes together."""
    axes = [
        (int(size or 0), ord(letter.lower()) - ord("a")) for size, letter in re.findall(r"(\d*)(\D)", tag)
    ]
    widths = [math.prod(size or 1 for size, dim in axes if dim == own) for own in range(len(dims))]
    counts = [-(-size // width) for size, width in zip(dims, widths, strict=True)]
    shape = [size or counts[dim] for size, dim in axes]
    cells = np.arange(math.prod(shape)).reshape(shape)
    cells = cells.transpose(sorted(range(len(axes)), key=lambda axis: axes[axis][1]))
    return cells.reshape(np.multiply(counts, widths))[tuple(map(slice, dims))], cells.size


def offsets(desc):
    """Each element's offset, by the descriptor's own account."""
    total = np.full(desc.dims, desc.offset)
    for index, digits in zip(np.indices(desc.dims), desc.digits, strict=True):
        places = np.unravel_index(index, [size for size, _ in digits])
        total += sum(place * stride for place, (_, stride) in zip(places, digits, strict=True))
    return total


@st.composite
def layouts(draw):
    dims = draw(st.lists(st.sampled_from([1, 2, 3, 4, 6, 8]), min_size=1, max_size=4))
    order = draw(st.permutations("abcd"[: len(dims)]))
    blocks = draw(st.lists(st.tuples(st.integers(2, 4), st.sampled_from(order)), max_size=3))
    outer = "".join(c.upper() if any(c == dim for _, dim in blocks) else c for c in order)
    return dims, outer + "".join(f"{size}{dim}" for size, dim in blocks)


@given(layouts())
def test_a_tag_places_every_element(layout):
    desc, (expected, cells) = MemoryDesc(layout[0], "f16", layout[1]), tag_offsets(*layout)
    np.testing.assert_array_equal(offsets(desc), expected)
    assert (desc.nbytes, math.prod(desc.padded_dims), desc.is_dense) == (2 * cells, cells, True)
    assert eval(repr(desc)) == desc


@given(layouts(), st.data())
def test_permute(layout, data):
    axes = data.draw(st.permutations(range(len(layout[0]))))
    view = MemoryDesc(layout[0], "f32", layout[1]).permute(axes)
    np.testing.assert_array_equal(offsets(view), tag_offsets(*layout)[0].transpose(axes))


@settings(max_examples=300)
@given(layouts(), st.data())
def test_submemory_then_reshape(layout, data):
    desc, expected = MemoryDesc(layout[0], "f32", layout[1]), tag_offsets(*layout)[0]
    if data.draw(st.booleans()):
        box = []
        for dim, size in enumerate(desc.dims):
            width = math.prod(n for own, n in desc.blocks if own == dim)
            start = data.draw(st.sampled_from(range(0, size, width)))
            box.append(slice(start, data.draw(st.sampled_from([*range(start + width, size, width), size]))))
        expected = expected[tuple(box)]
        desc = desc.submemory(expected.shape, [own.start for own in box])
        np.testing.assert_array_equal(offsets(desc), expected)
        assert desc.nbytes > 4 * expected.max()
        assert eval(repr(desc)) == desc

    dims, rest = [], desc.size
    for _ in range(data.draw(st.integers(0, 3))):
        dims.append(data.draw(st.sampled_from([n for n in range(1, rest + 1) if rest % n == 0])))
        rest //= dims[-1]
    try:
        view = desc.reshape([*dims, rest])
    except InvalidArgument as error:
        assert "without a copy" in str(error)
        assert desc != desc.with_tag("abx")
    else:
        np.testing.assert_array_equal(offsets(view), expected.reshape(view.dims))


@pytest.mark.parametrize(
    ("dims", "tag", "new_dims", "new_tag"),
    [
        ((2, 20, 3, 5), "nChw16c", (2, 20, 15), "aBc16b"),
        ((2, 6, 3, 5), "nhwc", (2, 6, 15), "acb"),
        ((32, 16, 3), "ABc16b16a", (2, 16, 16, 3), "aBCd16c16b"),
    ],
)
def test_reshape_keeps_blocks(dims, tag, new_dims, new_tag):
    view, expected = MemoryDesc(dims, tag=tag).reshape(new_dims), MemoryDesc(new_dims, tag=new_tag)
    np.testing.assert_array_equal(offsets(view), offsets(expected))


@pytest.mark.parametrize(
    ("alias", "letters"),
    [
        ("nchw", "abcd"),
        ("NHWC", "acdb"),
        ("chwn", "bcda"),
        ("nChw16c", "aBcd16b"),
        ("hwio", "cdba"),
        ("hwigo", "decab"),
        ("OIhw4i16o4i", "ABcd4b16a4b"),
        ("Goidhw8g", "Abcdef8a"),
        ("ntc", "bac"),
        ("ldgoi", "abdec"),
        ("x", "a"),
        ("abx", "a"),
        ("axb", "acdeb"),
        ("xba", "cdba"),
        ("aBx8b", "aBc8b"),
    ],
)
def test_aliases(alias, letters):
    rank = len(re.split(r"\d", letters)[0])
    assert MemoryDesc([40] * rank, tag=alias).tag == letters


def test_strides():
    array = np.arange(240).reshape(4, 6, 10)[:, ::2, :7].transpose(2, 0, 1)
    desc = MemoryDesc(array.shape, strides=[stride // array.itemsize for stride in array.strides])
    np.testing.assert_array_equal(offsets(desc), array)
    assert (desc.tag, desc.is_dense, desc.nbytes) == ("bca", False, 4 * (array.max() + 1))


def test_equal_placements_are_equal_descriptors():
    assert MemoryDesc((2, 3), strides=(1, 2)) == MemoryDesc((2, 3), tag="ba")
    assert MemoryDesc((2, 3, 1, 1), tag="nhwc") == MemoryDesc((2, 3, 1, 1), tag="nchw")
    assert MemoryDesc((1, 3), strides=(99, 1)) == MemoryDesc((1, 3))
    assert MemoryDesc((2, 3), tag="any") != MemoryDesc((2, 3))


def test_sizes():
    assert len(DATA_TYPES) == 16
    assert MemoryDesc((3, 3), "s4").nbytes == 5
    assert MemoryDesc((2, 0, 3), tag="aBc8b").nbytes == 0
    assert MemoryDesc((2, 3), padded_dims=(2, 8)).strides == (8, 1)
    assert MemoryDesc([1] * 12).rank == 12


BLOCKED = MemoryDesc((2, 20), tag="aB8b")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: MemoryDesc([1] * 13), "1 to 12 dims"),
        (lambda: MemoryDesc([]), "1 to 12 dims"),
        (lambda: MemoryDesc([2**31, 2**30]), "63 bits"),
        (lambda: MemoryDesc([2, -1]), "negative"),
        (lambda: MemoryDesc([2.5]), "integer"),
        (lambda: MemoryDesc([2], "float32"), "unknown data type 'float32'"),
        (lambda: MemoryDesc([2, 3], tag="nhwc"), "for 4 dims, but the tensor has 2"),
        (lambda: MemoryDesc([2, 3], tag="aa"), "unknown tag"),
        (lambda: MemoryDesc([2, 3], tag="ab8b"), "capital"),
        (lambda: MemoryDesc([2, 3], tag="aB0b"), "not letters followed by blocks"),
        (lambda: MemoryDesc([2, 3], strides=[2, 1]), "overlap"),
        (lambda: MemoryDesc([2, 3], strides=[3, -1]), "backwards"),
        (lambda: MemoryDesc([2, 3], strides=[1]), "one value for each"),
        (lambda: MemoryDesc([2, 3], tag="any", offset=1), "takes no strides"),
        (lambda: MemoryDesc([2, 3], tag="any").submemory([1, 1], [0, 0]), "no layout"),
        (lambda: BLOCKED.permute([0, 0]), "not a permutation"),
        (lambda: BLOCKED.reshape([41]), "sizes differ"),
        (lambda: BLOCKED.reshape([40]), "without a copy"),
        (lambda: MemoryDesc([2, 2], tag="ba").reshape([4]), "without a copy"),
        (lambda: BLOCKED.submemory([2, 8], [0, 4]), "cuts a block"),
        (lambda: BLOCKED.submemory([2, 8], [1, 0]), "does not lie inside"),
    ],
)
def test_faults_are_named(make, message):
    with pytest.raises(InvalidArgument, match=message):
        make()
