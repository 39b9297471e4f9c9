"""From a command's INPUT arguments to the distinct problems that it is to work on."""

import heapq
import os
import random
import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import attrs

from tvmdnn import formats
from tvmdnn.bench import shipped
from tvmdnn.cli.options import Options
from tvmdnn.descriptors import Primitive
from tvmdnn.descriptors.support import require_support
from tvmdnn.errors import InvalidArgument
from tvmdnn.formats import Problem
from tvmdnn.formats.shapes import split_name

if TYPE_CHECKING:
    from tvmdnn.bench.checking import Exported


@attrs.frozen
class Item:
    problem: Problem
    #: The INPUT that it came from.
    source: str
    #: Its kernel, and the threads that it was compiled for, if the INPUT is an exported folder.
    exported: Exported | None = None
    threads: int | None = None

    @property
    def identity(self) -> object:
        """Names do not count. Two libraries' kernels for one problem are two things to run."""
        if self.problem.descriptor:
            return self.problem.descriptor.key, self.exported and self.source
        options, _, shape = self.problem.text.partition('"')[0].rpartition(" ")
        return options, split_name(shape)[0]

    @property
    def is_valid(self) -> bool:
        return not isinstance(self.problem.error, InvalidArgument)

    def supported(self) -> Primitive:
        """The descriptor. Raises the problem's error if it is invalid or has no kernel."""
        if self.problem.error:
            raise self.problem.error
        assert self.problem.descriptor
        require_support(self.problem.descriptor)
        return self.problem.descriptor


def is_folder(source: str) -> bool:
    # Path.is_dir raises on a line that is too long to be a file's name.
    return os.path.isdir(source)  # noqa: PTH112


def select(options: Options, *, exports: bool = False) -> Iterator[Item]:
    """Stream the chosen problems in order. `exports` admits exported folders."""
    if not options.inputs:
        raise InvalidArgument("give at least one INPUT: a quoted benchdnn line, a batch file, or -")
    streams = [
        _exported(source, options) if exports and is_folder(source) else _written(source, options)
        for source in options.inputs
    ]
    items = _distinct(item for stream in streams for item in stream if _is_wanted(item, options))
    return iter(_sample(items, options.sample, options.seed)) if options.sample else items


def _written(source: str, options: Options) -> Iterator[Item]:
    return (Item(own, source) for own in formats.read(shipped.resolve(source), options.overrides))


def _exported(source: str, options: Options) -> Iterator[Item]:
    from tvmdnn.export.library import Library

    fixed = {"mb": options.mb, "alg": options.alg, "layout": options.layout, "set": options.supplied}
    for name, value in (fixed | {"target": options.targets, "threads": options.threads}).items():
        if value:
            raise InvalidArgument(f"--{name} cannot change the library in {source}; export it again")
    library = Library(source)
    items = []
    for kernel in library.kernels:
        desc = attrs.evolve(kernel.desc, name=kernel.name)
        items.append(Item(Problem(str(desc), source, desc), source, kernel, library.target.threads))
    return iter(items)


def _is_wanted(item: Item, options: Options) -> bool:
    if options.skip and re.search(options.skip, item.problem.text):
        return False
    return bool(re.search(options.only or "", item.problem.text))


def _distinct(items: Iterable[Item]) -> Iterator[Item]:
    seen = set()
    for item in items:
        if item.identity not in seen:
            seen.add(item.identity)
            yield item


def _sample(items: Iterable[Item], size: int, seed: int) -> list[Item]:
    """A reservoir: each draws a lot, and only the lowest lots so far are held."""
    lots = random.Random(seed)
    return [item for _, item in sorted(heapq.nsmallest(size, enumerate(items), lambda _: lots.random()))]
