"""Which knobs to measure next. Costs are logarithms of a time over the default's."""

import math
import random
from collections.abc import Iterable

import attrs

from tvmdnn.schedules.template import Template
from tvmdnn.schedules.versions import Knobs
from tvmdnn.tuning import model
from tvmdnn.tuning.space import Point, Space

#: Candidates chosen from one ranking. The last of them explores.
BATCH = 4
#: Points drawn for each ranking, and the unmeasured ones kept for the next.
DRAWS = 240
POOL = 600
#: A space up to this size is listed whole.
SMALL = 512
#: Measurements that the model needs before it says more than the template's estimate.
LEARN_AFTER = 8
#: What a failed candidate is taken to cost. Slower ones count as this too.
HOPELESS = math.log(4)
#: The errors of the estimate and of the model, which rankings add back so as not to trust near ties.
ESTIMATE_NOISE, MODEL_NOISE, EXPLORING_NOISE = 0.04, 0.01, 0.15


@attrs.frozen
class _Candidate:
    knobs: Knobs
    #: The estimated cost, then the knobs.
    features: list[float]


class Search:
    def __init__(self, template: Template, seed: int = 0) -> None:
        self.template, self.space, self.default = template, Space(template.space), template.default()
        self._rng = random.Random(seed)
        self._default_cycles = max(template.cycles(self.default), 1)
        self._measured: dict[Point, tuple[_Candidate, float]] = {}
        self._pool: dict[Point, _Candidate] = {}
        self._queue: list[Knobs] = []
        self.observe(self.default, 1)
        if self.space.size <= SMALL:
            self._admit(self.space.everything())

    def suggest(self, knobs: Knobs) -> None:
        """Have these settled knobs measured before the search's own."""
        self._queue.append(knobs)

    def observe(self, knobs: Knobs, ratio: float) -> None:
        """Learn the time of settled knobs over the default's, which is infinite if they failed."""
        point = self.space.point(knobs)
        self._pool.pop(point, None)
        self._measured[point] = self._candidate(knobs), min(math.log(ratio), HOPELESS)

    def knows(self, knobs: Knobs) -> bool:
        return self.space.point(knobs) in self._measured

    def faster_than_default(self) -> list[Knobs]:
        """The fastest first."""
        return [candidate.knobs for candidate, cost in self._ranking() if cost < 0]

    def propose(self, learn: bool = True) -> Knobs | None:
        """Settled knobs that have not been measured, or None if no more can be found."""
        self._queue = [knobs for knobs in self._queue if not self.knows(knobs)] or self._batch(learn)
        return self._queue.pop(0) if self._queue else None

    def _ranking(self) -> list[tuple[_Candidate, float]]:
        return sorted(self._measured.values(), key=lambda pair: pair[1])

    def _batch(self, learn: bool) -> list[Knobs]:
        for _ in range(4 * (self.space.size > SMALL)):
            self._admit(self._draw())
            if self._pool:
                break
        if not self._pool:
            return []
        rows = [candidate.features for candidate in self._pool.values()]
        if learn and len(self._measured) >= LEARN_AFTER:
            known, costs = zip(*self._measured.values(), strict=True)
            scores = model.predict([own.features for own in known], costs, rows, self._rng.getrandbits(31))
            noise = MODEL_NOISE
        else:
            scores, noise = [row[0] for row in rows], ESTIMATE_NOISE
        ranked = sorted(zip(scores, self._pool, strict=True), key=lambda pair: pair[0])[:POOL]
        self._pool = {point: self._pool[point] for _, point in ranked}
        batch = []
        for spread in [*[noise] * (BATCH - 1), EXPLORING_NOISE][: len(ranked)]:
            chosen = min(ranked, key=lambda pair: self._rng.gauss(pair[0], spread))
            ranked.remove(chosen)
            batch.append(self._pool[chosen[1]].knobs)
        return batch

    def _draw(self) -> Iterable[Knobs]:
        """Mutations of the fastest and of the most promising, and fresh samples."""
        fastest = [candidate for candidate, _ in self._ranking()]
        promising = list(self._pool.values()) or fastest
        for _ in range(DRAWS):
            kind = self._rng.random()
            if kind < 0.2:
                yield self.space.sample(self._rng)
            else:
                parents, reach = (fastest, 2) if kind < 0.75 else (promising, 40)
                parent = parents[int(self._rng.expovariate(1 / reach)) % len(parents)]
                yield self.space.mutate(parent.knobs, self._rng)

    def _admit(self, drawn: Iterable[Knobs]) -> None:
        for knobs in map(self.template.settle, drawn):
            if knobs is not None and not self.knows(knobs) and self.space.point(knobs) not in self._pool:
                self._pool[self.space.point(knobs)] = self._candidate(knobs)

    def _candidate(self, knobs: Knobs) -> _Candidate:
        estimate = math.log(max(self.template.cycles(knobs), 1) / self._default_cycles)
        return _Candidate(knobs, [min(estimate, HOPELESS), *self.space.features(knobs)])
