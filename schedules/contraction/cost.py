"""A rough count of a schedule's cycles. It picks the default, and orders the tuner's first guesses."""

import itertools
import math

from tvmdnn.schedules.access import Access
from tvmdnn.schedules.contraction.schedule import Schedule
from tvmdnn.schedules.index import Variable, ceil_div, cut_box
from tvmdnn.schedules.isa import LINE, PAGE
from tvmdnn.schedules.stages import COORDINATES
from tvmdnn.schedules.step import MAX_SHUFFLED_STRIDE
from tvmdnn.schedules.template import LAUNCH_CYCLES
from tvmdnn.schedules.tile import lies_across

#: Pages whose addresses a core keeps at hand.
NEAR_PAGES = 64
#: Cycles to find a tile's addresses, and to enter and leave its loops.
TILE_CYCLES = 30
#: How much of the load ports' time a product can use while it keeps the multipliers busy too.
LOAD_USE = 0.8
#: Cycles for a vector that is transposed on its way.
TRANSPOSE_CYCLES = 4
#: Cycles for a vector of partial sums that passes from one core to another.
JOIN_CYCLES = 4
#: Cycles for a byte from the second-level cache, and how many times that if its panel is scattered.
NEAR_BYTE_CYCLES, SCATTERED = 1 / 32, 2.5
#: What a byte from beyond a core's own caches adds, most of its wait being hidden.
FAR_BYTE_CYCLES = 1 / 64
#: How many times that where there is no arithmetic to hide it behind.
EXPOSED = 4
#: Cycles, for each term, for each further place in memory that a tile walks through.
STREAM_CYCLES = 0.5
#: More rows than this, a page apart, evict each other from the first-level cache.
CACHE_WAYS = 8
#: Cycles, for each term, when the broadcast operand's next line is neither near nor prefetched.
LEAP_CYCLES = 2
#: The lines of a shorter sum are still near when the next tile wants the rest of them.
LONG_SUM = 512


def cycles(schedule: Schedule) -> float:
    work = tile_cycles(schedule) + _far_bytes(schedule) * FAR_BYTE_CYCLES
    tiles = schedule.batches * schedule.row_tiles * schedule.column_tiles
    work += tiles * (schedule.slabs - 1) * (TILE_CYCLES + 2 * schedule.sums)
    if leaping_bytes(schedule) > schedule.slabs * schedule.problem.isa.l2 // 2:
        work += tiles * schedule.problem.steps * LEAP_CYCLES
    if schedule.splits > 1:
        work += joining_cycles(schedule) + LAUNCH_CYCLES
    return work * _longest_share(schedule) + LAUNCH_CYCLES * (schedule.tasks > 1)


def joining_cycles(schedule: Schedule) -> float:
    tiles = schedule.batches * schedule.row_tiles * schedule.column_tiles
    return tiles * schedule.sums * schedule.splits * JOIN_CYCLES


def tile_cycles(schedule: Schedule) -> float:
    """The time in all the tiles and in packing, with every operand in cache."""
    rows, along, tiles = schedule.row_axis, schedule.vector_axis, schedule.row_extents[-1]
    small, larger = divmod(rows.extent, tiles)
    heights = ((small + 1, larger), (small, tiles - larger))
    widths = ((schedule.columns, along.extent // schedule.columns), (along.extent % schedule.columns, 1))
    total = sum(
        m * n * (_summing(schedule, height, columns) + _finishing(schedule, height, columns))
        for (height, m), (columns, n) in itertools.product(heights, widths)
        if m * n * columns
    )
    repeats = math.prod(own.extent for own in schedule.problem.nest.axes if own not in (rows, along))
    return repeats * total + (_packing(schedule) if schedule.feed == "pack" else 0)


def is_scattered(schedule: Schedule) -> bool:
    """Whether the streamed operand's panel, where it lies, spreads thinly over many pages."""
    problem = schedule.problem
    if problem.open[schedule.streamed] or not problem.depth:
        return False
    distance = problem.operands[schedule.streamed].distance(problem.depth[-1])
    return distance > 2 * schedule.columns and problem.steps * min(distance * 4, PAGE) > NEAR_PAGES * PAGE


def leaping_bytes(schedule: Schedule) -> int:
    """The stretch of cache that a broadcast operand claims if each term is in a line of its own."""
    problem = schedule.problem
    if schedule.is_streaming or schedule.feed == "dot" or problem.open[1 - schedule.streamed]:
        return 0
    broadcast = problem.operands[1 - schedule.streamed]
    gap = 4 * min((broadcast.distance(own) for own in problem.depth if own in broadcast.variables), default=0)
    return problem.steps * min(gap, PAGE) * (gap >= LINE and problem.steps > LONG_SUM)


def _summing(schedule: Schedule, height: int, columns: int) -> float:
    """Each term takes as long as its scarcest resource: multipliers, loads, latency or the cache."""
    problem, isa = schedule.problem, schedule.problem.isa
    rows, along, dot = schedule.row_axis, schedule.vector_axis, schedule.feed == "dot"
    width = columns if dot else ceil_div(columns, isa.lanes)
    loads = vectors = waits = 0.0
    for place, own in enumerate(problem.operands):
        count = (height if rows in own.variables else 1) * (width if along in own.variables else 1)
        in_order = dot or problem.open[place] or (schedule.feed == "pack" and place == schedule.streamed)
        loads += count * (1 if in_order else _moves(own, along, min(columns, isa.lanes)))
        if dot or along in own.variables:
            vectors += count * (SCATTERED if not in_order and is_scattered(schedule) else 1)
            if schedule.is_streaming and not in_order and own.distance(rows) * 4 > LINE > columns * 4:
                vectors += count  # The cache brings the rest of each line too.
        if not in_order and problem.steps > NEAR_PAGES:
            # Lines a good part of a page apart share few sets of any cache, and no prefetcher follows them.
            gap = own.distance(problem.depth[-1]) * 4 / PAGE
            waits += min(2 * gap, 2) * (gap >= 1 / 4) * (count if along in own.variables else 1)
        aliases = rows in own.variables and not problem.open[place] and own.distance(rows) * 4 % PAGE == 0
        loads += 2 * height * (aliases and height > CACHE_WAYS)
    if not dot and schedule.is_streaming:
        waits = STREAM_CYCLES * (_streams(schedule, height, columns) - 1)
    arithmetic = problem.term.arithmetic + problem.reducer.formula.arithmetic
    updates = height * width * (1 + isa.spare_registers if problem.is_multiply_add else arithmetic)
    fetching = vectors * isa.lanes * 4 * NEAR_BYTE_CYCLES
    loading = loads / isa.ports / (1 if dot or schedule.is_streaming else LOAD_USE)
    busy = max(updates / isa.ports, loading, isa.latency / schedule.ways, fetching)
    steps = problem.steps
    if dot:
        steps = steps // problem.depth[-1].extent * ceil_div(problem.depth[-1].extent, isa.lanes)
    # A little for each load, so that of two tiles that both saturate the multipliers the leaner one wins.
    return steps * (busy + waits + (loads + vectors) / 32)


def _streams(schedule: Schedule, height: int, columns: int) -> int:
    """How many separate runs of the largest tensor a tile touches."""
    largest = max(*schedule.problem.operands, schedule.problem.nest.targets[0], key=_size)
    run = min(columns, *largest.blocks(schedule.vector_axis), schedule.vector_axis.extent)
    gap = largest.distance(schedule.row_axis)
    # Rows whole pages apart also compete for one set of the cache.
    return ceil_div(columns, run) * (1 if gap <= 2 * run else height * (1 + 2 * (gap * 4 % PAGE == 0)))


def _size(operand: Access) -> int:
    """About how many elements of it are read."""
    span = operand.offset.high - operand.offset.low + 1
    return min(span, math.prod(own.extent for own in operand.variables)) * (operand.buffer != COORDINATES)


def _finishing(schedule: Schedule, height: int, columns: int) -> float:
    nest, isa = schedule.problem.nest, schedule.problem.isa
    each = nest.formula.cost / isa.ports
    for own in nest.accesses:
        if height > 1 and lies_across(own, schedule.row_axis, schedule.vector_axis):
            each += TRANSPOSE_CYCLES * max(1, isa.lanes / height)
        else:
            each += _moves(own, schedule.vector_axis, min(columns, isa.lanes))
    folding = 1.5 * columns + isa.lanes / 2 if schedule.feed == "dot" else 0
    return TILE_CYCLES + height * (ceil_div(columns, isa.lanes) * each + folding)


def _packing(schedule: Schedule) -> float:
    problem, along = schedule.problem, schedule.vector_axis
    source = problem.operands[schedule.streamed]
    across = any(lies_across(source, own, along) for own in problem.depth)
    each = TRANSPOSE_CYCLES if across else _moves(source, along, problem.isa.lanes)
    each += 2 + 2 * SCATTERED * is_scattered(schedule)
    panels = schedule.batches * schedule.column_tiles * schedule.row_blocks
    return panels * problem.steps * schedule.width * each


def _moves(access: Access, along: Variable, lanes: int) -> float:
    """Instructions to load or store one vector along an axis."""
    length, stride = access.run(along, 1 << (lanes - 1).bit_length())
    if stride not in (0, 1):
        return 2 * stride if 0 < stride <= MAX_SHUFFLED_STRIDE else 2 * lanes
    return 2 * ceil_div(lanes, length) - 1


def _far_bytes(schedule: Schedule) -> float:
    """What the operands bring in from beyond the second-level cache."""
    problem, blocks = schedule.problem, schedule.row_blocks
    room, panel = problem.isa.l2 * 3 // 4, schedule.panel_bytes
    if schedule.is_streaming:
        return EXPOSED * _swept_bytes(schedule, room)
    rows = 4 * _size(problem.operands[1 - schedule.streamed]) / schedule.batches
    panels = panel * schedule.column_tiles
    row_passes, panel_passes = schedule.column_tiles, blocks
    if schedule.slabs > 1 and (rows / blocks + panel) / schedule.slabs <= room:
        row_passes = schedule.panel_groups
    if rows / blocks + panel <= room:
        row_passes = min(schedule.panel_groups, ceil_div(schedule.tasks, blocks * schedule.batches))
    if panel / schedule.slabs > room:
        panel_passes = schedule.row_tiles
    elif rows / blocks + panels <= room:
        panel_passes = min(blocks, schedule.tasks)
    return schedule.batches * (rows * row_passes + panels * panel_passes)


def _swept_bytes(schedule: Schedule, room: int) -> float:
    """The same for a streaming schedule."""
    problem, along = schedule.problem, schedule.vector_axis
    passes = schedule.row_tiles if schedule.panel_bytes / schedule.slabs > room else 1
    is_long = schedule.panel_bytes > room // 4 and schedule.feed != "dot"
    if is_long and not problem.operands[schedule.streamed].blocks(along):
        # The hardware prefetches what lies beside a long strip, and that is lost before its turn comes.
        passes *= min(2, ceil_div(along.extent, schedule.columns * schedule.panels))
    elif (
        schedule.column_tiling.count > 1 and schedule.roles.rows and not problem.nest.targets[0].blocks(along)
    ):
        # The same befalls a block of rows that the cache cannot keep for the next panel.
        block = 4 * max(map(_size, problem.operands)) / (schedule.batches * schedule.row_blocks)
        passes *= 2 if block > room // 4 else 1
    return 4 * sum(map(_size, problem.operands)) * passes


def _longest_share(schedule: Schedule) -> float:
    """The part of the work that falls to the busiest task."""
    tasks, blocks, tiles = schedule.tasks, schedule.row_blocks, schedule.row_tiles
    if schedule.splits > 1 and schedule.batches * schedule.splits % tasks == 0:
        extents = [own.extent for own in schedule.problem.depth]
        sides = cut_box(extents, schedule.slabs)
        if extents[0] % (sides[0] * schedule.splits) == 0:
            return 1 / tasks
        slabs = ceil_div(math.prod(map(ceil_div, extents, sides, strict=True)), schedule.splits)
        return min(1, slabs * math.prod(sides) / schedule.problem.steps) * schedule.splits / tasks
    if schedule.batches % tasks == 0:
        return 1 / tasks
    if schedule.batches * blocks % tasks == 0:
        return ceil_div(schedule.batches * tiles, tasks) / (schedule.batches * tiles)
    items = schedule.batches * blocks * schedule.panel_groups
    largest = ceil_div(tiles, blocks) * blocks / tiles if items < 4 * tasks else 1
    widest = schedule.column_tiling.count * schedule.columns / schedule.vector_axis.extent
    return min(1, ceil_div(items, tasks) / items * largest * widest)
