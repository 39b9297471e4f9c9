"""Batch files: state, includes, filters, and the ways in which files get saved."""

import io
import itertools
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tvmdnn.errors import InvalidArgument, Unsupported
from tvmdnn.formats import Overrides, load, read
from tvmdnn.formats.values import posix_regex

SAMPLE = """# Größen
--eltwise --dt=f32, \\
    f16 # two types

3x5_n"first" --reset
7
"""
SAMPLE_PROBLEMS = [
    "--eltwise --dir=FWD_D --dt=f32 --alg=relu 3x5_nfirst",
    "--eltwise --dir=FWD_D --dt=f16 --alg=relu 3x5_nfirst",
    "--eltwise --dir=FWD_D --dt=f32 --alg=relu 7",
]


@pytest.fixture
def write(tmp_path):
    def write(content, name="batch"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return str(path)

    return write


def types(source):
    return [problem.descriptor.src.dtype for problem in read(source)]


@pytest.mark.parametrize(
    "content",
    [SAMPLE, "\ufeff" + SAMPLE, SAMPLE.replace("\n", "\r\n"), SAMPLE.replace(" ", "\t"), SAMPLE.rstrip()],
)
def test_the_same_problems_however_the_file_is_saved(write, content):
    path = write(content)
    expected = zip(SAMPLE_PROBLEMS, (f"{path}:{line}" for line in (5, 5, 6)), strict=True)
    assert [(problem.text, problem.where) for problem in read(path)] == list(expected)


def test_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(SAMPLE.encode("utf-8-sig"))))
    assert [problem.text for problem in read("-")] == SAMPLE_PROBLEMS


def test_lists_stay_in_force_and_multiply():
    problems = list(read("--eltwise --dt=f32,f16 --attr-post-ops=,add:f32,mul:f32 3 4"))
    assert len({problem.descriptor for problem in problems}) == len(problems) == 12


def test_each_driver_keeps_its_own_lists():
    assert types("--eltwise --dt=f16 4 --ip ic2oc2 --reset --eltwise 4") == ["f16", "f32", "f16"]


def test_a_huge_product_is_streamed():
    numbers = ",".join(map(str, range(1, 2001)))
    problems = read(f"--eltwise --alg=linear --alpha={numbers} --beta={numbers} --mb={numbers} 4")
    assert len(list(itertools.islice(problems, 3))) == 3


def test_includes_share_state_both_ways(write):
    write("4 --dt=s8 --batch=sibling", "sub/inner")
    write("5", "sub/sibling")
    path = write("--eltwise --dt=f16 --batch=sub/inner 6 --batch=sibling")
    assert types(path) == ["f16", "s8", "s8", "s8"]


def test_includes_nest_32_deep(write):
    write("--eltwise 4", "0")
    paths = [write(f"--batch={depth}", str(depth + 1)) for depth in range(33)]
    assert types(paths[31]) == ["f32"]
    with pytest.raises(InvalidArgument, match="more than 32 deep"):
        types(paths[32])


def test_a_cycle_is_refused(write):
    other = write("\n--batch=batch", "other")
    with pytest.raises(InvalidArgument, match=f"^{re.escape(other)}:2: .*cycle"):
        types(write("--batch=other"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("--eltwise\n\n--tags=ab", ":3: .*did you mean --tag"),
        ("--eltwise 4\n--batch=absent", ":2: .*no such file"),
        ("--eltwise\n--batch=.", ":2: .*no such file"),
        (b"--eltwise\n\xff\xfe", ":2: .*UTF-8"),
        (b"\x7fELF\x02\x00\x00", ":1: .*binary"),
        ("--eltwise 4".encode("utf-16"), ":1: .*UTF-8"),
        pytest.param(b"4" * 2**21, ":1: .*longer than", id="endless line"),
        ("4", ":1: .*--driver"),
    ],
)
def test_faults_name_file_and_line(write, content, message):
    path = write(content)
    with pytest.raises(InvalidArgument, match=f"^{re.escape(path)}{message}"):
        list(read(path))


@pytest.mark.parametrize("name", ["", "absent", "x" * 5000])
def test_a_path_that_is_no_file(tmp_path, name):
    with pytest.raises(InvalidArgument, match="cannot read"):
        list(read(str(tmp_path / name)))


def test_a_file_may_be_named_like_a_shape(write, tmp_path, monkeypatch):
    write("--eltwise 9", "3x3")
    monkeypatch.chdir(tmp_path)
    assert [problem.descriptor.src.dims for problem in read("3x3")] == [(9,)]


def test_match_filters_until_a_reset():
    line = "--eltwise --dt=f32,f16 --match=f16.*keep 3_nkeep 4_ndrop --reset 5"
    assert [(p.descriptor.src.dtype, p.descriptor.src.dims) for p in read(line)] == [
        ("f16", (3,)),
        ("f32", (5,)),
    ]


@pytest.mark.parametrize(
    ("pattern", "hit", "miss"),
    [
        ("sum+relu", "sum+relu", "summrelu"),
        ("a|b(c)?", "a|b(c)?", "a"),
        (r"^\(ab\)\{2\}$", "abab", "ababab"),
        (r"x\|y", "y", "z"),
        ("*a^$b", "*a^$b", "ab"),
        (r"n[[:digit:]\]", "n\\", "n:"),
        ("[^]a-c]", "d", "]b"),
    ],
)
def test_match_is_a_basic_regular_expression(pattern, hit, miss):
    assert posix_regex(pattern).search(hit)
    assert not posix_regex(pattern).search(miss)


def test_load_gives_the_distinct_valid_descriptors(write):
    path = write("ic3oc4_nfirst mb9ic3oc4_nagain --stag=abcd ic5oc6 --stag= ic7oc8_nlast")
    assert [(d.name, d.src.dims) for d in load(path, "ip", mb=1)] == [("first", (1, 3)), ("last", (1, 7))]


def test_load_refuses_what_it_cannot_give(write):
    with pytest.raises(InvalidArgument, match=r"no valid problem; .*:1: .*columns"):
        load(write("--matmul 2x3:4x5"))
    with pytest.raises(InvalidArgument, match="no valid problem"):
        load(write(""))
    with pytest.raises(Unsupported, match=":2: the sdpa driver"):
        load(write("--eltwise 4\n--sdpa 2x3"))


LINES = [
    "--conv --dir=FWD_I --dt=u8:s8:f32 --stag=aBx8b --attr-scales=wei:per_oc g2mb1ic4ih5oc4oh5kh3sh1ph1dh0",
    "--deconv --cfg=f32 --attr-post-ops=sum:1:0:s32+prelu:1+select:f32.1.abx:2 ic4iw5oc4kw3sw2",
    "--matmul --bia-dt=f32 --bia_mask=1 --strides=8x1:: --attr-zero-points=wei:3:s8:2x1 3x4:4x5:3x5",
    "--binary --match=[a-z]\\{1\\} --alg=select --stag=ab:ba --attr-rounding-mode=dst:stochastic 3x4:3:1x4",
    "--eltwise --mb=2 --alpha=1e3 --attr-dropout=0.5:1:ab:1:true --attr-post-ops=add:f32:3:any:9x1 3x4",
    "--gemm --mb=2 --sum_ab=a_row 1x3x4:1x4x5:1x3x5 --reduction --alg=norm_lp_max --p=2 --eps=1 3x4:3",
    "--gnorm --flags=GC g2mb1ic4ih3eps1e-5 --lnorm --stat_tag=a --eps=1 3x4 --lrn ic4iw3ls3alpha.5k2",
    "--pool --tag=axb:abx --alg=avg_np ic2ih5oh3kh3sh2ph1dh0 --resampling ic2iw3ow5 --shuffle --group=2 3x4",
    "--concat --stag=ab:ba --axis=0 3x4:5x4 --sum --sdt=f32:f16 --scales=1:2 3x4 --prelu --mb=2 3x4:1x4",
]


@given(
    st.sampled_from(LINES), st.integers(0, 110), st.integers(0, 6), st.text('019x:,+-=.\\"[( a²é', max_size=2)
)
def test_a_typing_slip_never_crashes(line, place, dropped, inserted):
    try:
        problems = list(read(line[:place] + inserted + line[place + dropped :], Overrides(layout="nhwc")))
    except InvalidArgument:
        return
    assert all((problem.descriptor is None) != (problem.error is None) for problem in problems)
