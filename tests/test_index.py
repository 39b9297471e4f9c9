"""Index arithmetic against Python's integers."""

import operator

from hypothesis import given
from hypothesis import strategies as st

from tvmdnn.schedules.index import Index, Variable

VARIABLES = [Variable("a", 0, 7), Variable("b", -3, 5), Variable("c", 0, 40)]
STEPS = st.lists(
    st.tuples(
        st.sampled_from(["add", "floordiv", "mod", "min", "max"]),
        st.sampled_from(VARIABLES),
        st.sampled_from([-16, -3, 1, 2, 8, 16, 24, 48]),
    ),
    max_size=6,
)


@given(STEPS, st.tuples(*(st.integers(own.low, own.high) for own in VARIABLES)))
def test_values_and_bounds_survive_simplification(steps, point):
    values = dict(zip(VARIABLES, point, strict=True))
    index, number = Index(), 0
    for name, variable, factor in steps:
        other, plain = variable.index * factor + 1, values[variable] * factor + 1
        if name in ("floordiv", "mod"):
            index, number = (getattr(operator, name)(own, abs(factor)) for own in (index, number))
        elif name == "add":
            index, number = index + other, number + plain
        else:
            index, number = getattr(index, name)(other), {"min": min, "max": max}[name](number, plain)
    assert index.low <= number <= index.high
    assert index.substitute({own: Index.of(value) for own, value in values.items()}) == Index.of(number)


def test_lanes_stay_adjacent_inside_a_block():
    panel, lane = Variable("panel", 0, 9), Variable("lane", 0, 7)
    block, place = divmod(panel.index * 24 + lane.index, 16)
    assert (block.stride(lane), place.stride(lane), place.stride(panel)) == (0, 1, None)
