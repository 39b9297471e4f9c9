"""The schedules among which the untuned one is picked, argued from registers, lanes and the cache."""

import itertools
from collections.abc import Iterable, Iterator

import attrs

from tvmdnn.schedules.contraction import cost
from tvmdnn.schedules.contraction.schedule import Schedule
from tvmdnn.schedules.index import ceil_div

#: A summed axis this short is unrolled whole.
SHORT_AXIS = 7
#: The share of the second-level cache that a panel may fill before it is cut into slabs.
PANEL_SHARE = 0.6
#: The same for a broadcast operand whose terms lie lines apart.
LEAPING_SHARE = 0.3
#: Rows of a matrix that the hardware prefetches side by side.
STREAMS = 16
MAX_PANELS = 128


def heights(shape: Schedule) -> set[int]:
    """The tallest tile that fits the registers, and one whose rows cannot evict each other from the cache."""
    registers = shape.problem.isa.registers
    # With no operand to broadcast, neighbouring taps share their loads, which stay in registers meanwhile.
    if shape.problem.is_lanewise(shape.vector_axis):
        registers = registers * 9 // 16
    tallest = max(1, min(registers - 2, registers // attrs.evolve(shape, rows=1).sums))
    while tallest > 1 and attrs.evolve(shape, rows=tallest).registers > registers:
        tallest -= 1
    if shape.feed == "dot":  # Every row is then a stream of whole vectors.
        tallest = min(tallest, cost.CACHE_WAYS)
    return {min(rows, tallest, shape.row_axis.extent) for rows in (tallest, cost.CACHE_WAYS)}


def blockings(tile: Schedule, row_blocks: Iterable[int], task_counts: Iterable[int]) -> Iterator[Schedule]:
    isa = tile.problem.isa
    panel = tile.panel_bytes
    is_reread = tile.row_tiles > 1 or tile.feed == "pack"
    slabs = ceil_div(panel, int(isa.l2 * PANEL_SHARE)) if is_reread else 1
    if tile.feed == "direct" and tile.is_streaming and (is_reread or tile.column_tiling.count > 1):
        slabs = ceil_div(panel * tile.column_tiling.count, isa.l2 // 4)
    thin = ceil_div(cost.leaping_bytes(tile), int(isa.l2 * LEAPING_SHARE))
    # Where a few rows use each weight, the wait for it is not hidden behind arithmetic.
    streams = tile.row_axis.extent * tile.row_tiles <= 4 and panel * tile.column_tiles > isa.l2
    # A plain sum along a row runs far enough ahead by itself.
    streams &= tile.feed != "dot" or not tile.problem.reducer.is_sum
    tile = attrs.evolve(tile, slabs=slabs, unroll=_unroll(tile), prefetch="ahead" if streams else "none")
    every_panel = min(tile.column_tiles, MAX_PANELS)
    for tasks in task_counts:
        tile = attrs.evolve(tile, tasks=tasks)
        if tile.feed == "direct" and tile.row_tiles == 1 and cost.is_scattered(tile):
            # Read the operand along its own rows, a few at a time, instead of down one panel.
            lines = tile.panel_bytes // (4 * tile.panel_width)
            tile = attrs.evolve(tile, slabs=ceil_div(lines, STREAMS), prefetch="none")
        # A slab of the rows serves several panels while it is in cache.
        panels = min(ceil_div(tile.column_tiles, tasks), MAX_PANELS)
        for blocks in sorted({min(count, tile.row_tiles) for count in row_blocks}):
            yield from (
                attrs.evolve(tile, row_blocks=blocks, panels=count)
                for count in sorted({panels, 1}, reverse=True)
            )
        if tile.slabs > 1:  # Thinner slabs leave room in the cache for all the rows.
            yield attrs.evolve(tile, slabs=3 * tile.slabs, panels=panels)
        if thin > tile.slabs:
            for blocks, count in itertools.product({1, tasks}, {panels, every_panel, *range(2, 9, 2)}):
                yield attrs.evolve(tile, slabs=thin, row_blocks=blocks, panels=count)
        for slabs in sorted({tile.slabs, max(thin, tile.slabs)}) if tasks > 1 else ():
            yield attrs.evolve(tile, slabs=ceil_div(slabs, tasks) * tasks, splits=tasks, panels=every_panel)


def _unroll(tile: Schedule) -> int:
    """Enough to hide the loop's own instructions. LLVM spills when it overlaps terms of a very full tile."""
    isa, depth, sums = tile.problem.isa, tile.problem.depth, tile.sums
    is_full = tile.registers >= isa.registers - isa.registers // 32
    is_full |= tile.width == 1 and isa.registers * 3 // 4 < sums < 24
    if depth and depth[-1].extent <= SHORT_AXIS and (not is_full or isa.registers > 16):
        return depth[-1].extent
    return 1 if is_full or sums >= 24 else 2 if sums >= 12 else 4
