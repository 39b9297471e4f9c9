"""A rough count of a schedule's cycles. It picks the default, and orders the tuner's first guesses."""

import functools
import math

from tvmdnn.schedules.access import Access
from tvmdnn.schedules.contraction.schedule import Schedule
from tvmdnn.schedules.index import Variable, ceil_div
from tvmdnn.schedules.isa import LINE
from tvmdnn.schedules.step import MAX_SHUFFLED_STRIDE
from tvmdnn.schedules.template import LAUNCH_CYCLES
from tvmdnn.schedules.tile import lies_across

PAGE = 4096
#: Cycles to find a tile's addresses, and to enter and leave its loops.
TILE_CYCLES = 30
#: Cycles for a vector that is transposed on its way.
TRANSPOSE_CYCLES = 4
#: What a byte from beyond a core's own caches adds, most of its wait being hidden.
CYCLES_A_FAR_BYTE = 1 / 64
#: Rows this many, and a page apart, evict each other from the first-level cache.
CACHE_WAYS = 8


def cycles(schedule: Schedule) -> float:
    items = schedule.batches * schedule.row_blocks * schedule.panel_groups
    share = ceil_div(items, schedule.tasks) / items
    share *= (
        ceil_div(schedule.row_tiles, schedule.row_blocks) * schedule.row_blocks / schedule.row_tiles
        if items <= schedule.tasks
        else 1
    )
    work = tile_cycles(schedule) + _far_bytes(schedule) * CYCLES_A_FAR_BYTE
    return work * share + LAUNCH_CYCLES * (schedule.tasks > 1)


def tile_cycles(schedule: Schedule) -> float:
    """The time in all the tiles and in packing, with every operand in cache."""
    problem, lanes = schedule.problem, schedule.problem.isa.lanes
    rows, along = schedule.row_axis, schedule.vector_axis
    small, larger = divmod(rows.extent, schedule.row_extents[-1])
    heights = ((small + 1, larger), (small, schedule.row_extents[-1] - larger))
    widths = ((schedule.columns, along.extent // schedule.columns), (along.extent % schedule.columns, 1))
    repeats = math.prod(own.extent for own in problem.nest.axes if own not in (rows, along))
    total = repeats * sum(
        m * n * _one_tile(schedule, height, width)
        for height, m in heights
        for width, n in widths
        if m * n * width
    )
    if schedule.feed == "pack":
        source = problem.operands[schedule.streamed]
        across = any(lies_across(source, own, along) for own in problem.depth)
        each = 2 + (TRANSPOSE_CYCLES if across else _moves(source, along, lanes))
        total += (
            schedule.batches
            * schedule.column_tiles
            * schedule.row_blocks
            * problem.steps
            * schedule.width
            * each
        )
    return total


def _one_tile(schedule: Schedule, height: int, columns: int) -> float:
    problem, isa = schedule.problem, schedule.problem.isa
    rows, along, dot = schedule.row_axis, schedule.vector_axis, schedule.feed == "dot"
    vectors = ceil_div(columns, isa.lanes)
    width = columns if dot else vectors
    loads = streamed = 0.0
    for place, own in enumerate(problem.operands):
        count = (height if rows in own.variables else 1) * (width if along in own.variables else 1)
        in_order = dot or problem.open[place] or (schedule.feed == "pack" and place == schedule.streamed)
        loads += count * (1 if in_order else _moves(own, along, min(columns, isa.lanes)))
        if dot or along in own.variables:
            streamed += count * (1 if in_order else _scatter(schedule, own))
        if (
            not problem.open[place]
            and height > CACHE_WAYS
            and rows in own.variables
            and own.distance(rows) * 4 % PAGE == 0
        ):
            loads += 2 * height
    updates = height * width * (1 + isa.spare_registers)
    busy = max(
        updates / isa.ports, loads / isa.ports, isa.latency / schedule.ways, streamed * isa.lanes * 8 / LINE
    )
    steps = problem.steps
    if dot:
        steps = steps // problem.depth[-1].extent * ceil_div(problem.depth[-1].extent, isa.lanes)
    moves = sum(
        TRANSPOSE_CYCLES * max(1, isa.lanes / height)
        if height > 1 and lies_across(own, rows, along)
        else _moves(own, along, min(columns, isa.lanes))
        for own in problem.nest.accesses
    )
    epilogue = height * vectors * (problem.nest.formula.cost / isa.ports + moves)
    # A little for each load, so that of two tiles that both saturate the multipliers the leaner one wins.
    return (
        steps * (busy + (loads + streamed) / 32)
        + TILE_CYCLES
        + epilogue
        + dot * height * (1.5 * columns + isa.lanes / 2)
    )


@functools.lru_cache(maxsize=256)
def _moves(access: Access, along: Variable, lanes: int) -> float:
    """Instructions to load or store one vector along an axis."""
    length, stride = access.run(along, 1 << (lanes - 1).bit_length())
    if stride not in (0, 1):
        return 2 * stride if 0 < stride <= MAX_SHUFFLED_STRIDE else 2 * lanes
    return 2 * ceil_div(lanes, length) - 1


def _scatter(schedule: Schedule, access: Access) -> float:
    """How much slower an unpacked panel streams when it spreads over more pages than the TLB holds."""
    depth = schedule.problem.depth
    spread = schedule.problem.steps * min(access.distance(depth[-1]) * 4, PAGE) if depth else 0
    return 2.5 if spread > 64 * PAGE and access.distance(depth[-1]) > 2 * schedule.columns else 1


def _far_bytes(schedule: Schedule) -> float:
    """What the operands bring in from beyond the second-level cache."""
    problem = schedule.problem
    room = problem.isa.l2 * 3 // 4
    panel = problem.steps * schedule.panel_width * 4
    points = math.prod(own.extent for own in schedule.roles.rows) * schedule.row_axis.extent
    # Taps reread what their neighbours read, so the innermost summed axis alone counts.
    rows = (
        points
        * 4
        * math.prod(
            own.extent
            for own in problem.depth
            if not any(own in index.variables for index, _ in problem.limits)
        )
    )
    block, panels = rows / schedule.row_blocks, panel * schedule.column_tiles
    kept = block + panel <= room
    row_passes = (
        min(schedule.panel_groups, ceil_div(schedule.tasks, schedule.row_blocks * schedule.batches))
        if kept
        else schedule.column_tiles
    )
    if panel / schedule.slabs > room:
        panel_passes = schedule.row_tiles
    else:
        panel_passes = (
            min(schedule.row_blocks, schedule.tasks) if block + panels <= room else schedule.row_blocks
        )
    return schedule.batches * (rows * row_passes + panels * panel_passes)
