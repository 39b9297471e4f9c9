"""The form in which templates hold elementwise work: axes, and what is read and written at each point."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import attrs
from tvm import tirx

from tvmdnn.schedules.access import Access, merge_axes
from tvmdnn.schedules.formula import Formula, Reader
from tvmdnn.schedules.index import Index, Values, Variable, axis
from tvmdnn.schedules.stages import Stage

MAX_TAILS = 3
COPY = Formula((("leaf", (), 0),), (0,), ())


@attrs.frozen(eq=False)
class Nest:
    axes: tuple[Variable, ...]
    formula: Formula
    #: One for each of the formula's leaves. A number stands for that part of a reduction's state.
    sources: tuple[Access | int, ...]
    targets: tuple[Access, ...]

    @staticmethod
    def of(stage: Stage, reader: Reader) -> Nest:
        axes = reader.axes(stage.axes)
        formula = Formula.of(*(value for _, value in stage.stores))
        sources = (
            leaf.value_index if isinstance(leaf, tirx.Reduce) else reader.access(leaf)
            for leaf in formula.leaves
        )
        return Nest(
            tuple(axes), formula, tuple(sources), tuple(reader.access(own) for own, _ in stage.stores)
        )

    @property
    def accesses(self) -> list[Access]:
        return [*self.targets, *(own for own in self.sources if isinstance(own, Access))]

    def rewritten(self, axes: Sequence[Variable], values: Values) -> Nest:
        sources = tuple(own.substitute(values) if isinstance(own, Access) else own for own in self.sources)
        return Nest(tuple(axes), self.formula, sources, tuple(own.substitute(values) for own in self.targets))

    def along_blocks(self, tails: int = MAX_TAILS) -> Iterator[Nest]:
        """Nests that cover this one, with axes split along the operands' blocks and joined where dense.

        An axis that ends inside a block gives two: the whole blocks, and the rest. Since that doubles
        the code, only `tails` such axes are split, and further ones are divided at run time.
        """
        cuts = (
            (own, block)
            for access in self.accesses
            for own in self.axes
            for block in access.blocks(own)
            if block < own.extent
            and (tails or not own.extent % block)
            and any(term.a == own.index for term in access.offset.derived())
        )
        if not (cut := next(cuts, None)):
            yield self.rewritten(*merge_axes(self.axes, self.accesses))
            return
        whole, block = cut
        count, rest = divmod(whole.extent, block)
        for first, extents in ((0, (count, block)), (count * block, (1, rest))):
            if all(extents):
                parts = [
                    axis(whole.name + suffix, n) for suffix, n in zip(("_outer", ""), extents, strict=True)
                ]
                outer, inner = (part.index if part.extent > 1 else Index() for part in parts)
                axes = [own for own in (*self.axes, *parts) if own is not whole and own.extent > 1]
                yield from self.rewritten(axes, {whole: outer * block + inner + first}).along_blocks(
                    tails - bool(rest)
                )
