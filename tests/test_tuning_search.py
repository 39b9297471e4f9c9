import math
import random
import statistics

import pytest

import tvmdnn as dnn
from tvmdnn.codegen.plan import Plan
from tvmdnn.runtime.target import Target
from tvmdnn.schedules.template import Template
from tvmdnn.tuning.search import Search
from tvmdnn.tuning.session import MIN_SHARE_SECONDS, share
from tvmdnn.tuning.task import winner

SIZES = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)


class Synthetic(Template):
    """Its estimate knows of `a` and `b` only, and most of its points are invalid."""

    version = "synthetic"
    space = dict.fromkeys("abcde", SIZES) | {"mode": ("x", "y", "z")}

    def default(self):
        return dict.fromkeys("abcde", 4) | {"mode": "x"}

    def settle(self, knobs):
        return knobs if knobs["a"] * knobs["b"] <= 24 else None

    def cycles(self, knobs):
        return 1000 * (1 + 2 / knobs["a"] + 2 / knobs["b"])

    def steps(self, knobs):
        raise NotImplementedError

    def seconds(self, knobs):
        misses = [abs(math.log(knobs[name] / best)) for name, best in (("c", 24), ("d", 1), ("e", 12))]
        return self.cycles(knobs) * (1 + sum(misses) / 5) * (1 if knobs["mode"] == "z" else 1.15)


def searched(seed, trials, learn):
    template = Synthetic()
    search, times = Search(template, seed), []
    for _ in range(trials):
        knobs = search.propose(learn)
        times.append(template.seconds(knobs))
        search.observe(knobs, times[-1] / template.seconds(search.default))
    return min(times)


def sampled(seed, trials):
    template, rng = Synthetic(), random.Random(seed)
    space = Search(template).space
    valid = [knobs for _ in range(50 * trials) if (knobs := template.settle(space.sample(rng)))]
    return min(map(template.seconds, valid[:trials]))


def test_the_model_beats_the_estimate_alone_and_random_search():
    seeds = range(4)
    guided = statistics.mean(searched(seed, 48, learn=True) for seed in seeds)
    assert guided * 1.03 < statistics.mean(searched(seed, 48, learn=False) for seed in seeds)
    assert guided * 1.15 < statistics.mean(sampled(seed, 48) for seed in seeds)


def template_of(line):
    return Plan(dnn.parse(line), Target.of("x86-64-v3").isa, 2).template


def test_proposals_are_settled_and_never_repeat():
    template = template_of("--matmul 96x128:128x80")
    search, seen = Search(template), [template.default()]
    for number in range(16):
        knobs = search.propose()
        assert knobs not in seen and template.accept(knobs) == knobs
        seen.append(knobs)
        search.observe(knobs, math.inf if number % 3 else 0.9)


def test_a_small_space_is_covered_and_then_exhausted():
    template = template_of("--eltwise --alg=relu 1000")
    search = Search(template)
    while knobs := search.propose():
        search.observe(knobs, 1)
    assert all(search.knows(template.settle(knobs)) for knobs in search.space.everything())


@pytest.mark.parametrize(
    ("times", "incumbent", "expected"),
    [
        ([1, 0.99], 0, 0),
        ([1, 0.9, 0.8], 0, 2),
        ([1, 0.9, 0.895], 1, 1),
        ([1, 1.01, 0.995], 1, 0),
        ([1, 1.2, 0.9], 1, 2),
    ],
)
def test_a_winner_needs_a_margin_and_is_never_slower_than_the_default(times, incumbent, expected):
    assert winner(times, incumbent) == expected


def test_time_is_shared_by_weight_above_a_floor():
    assert share(10, [5]) == 10
    assert share(2 * MIN_SHARE_SECONDS + 8, [1, 3]) == MIN_SHARE_SECONDS + 2
    assert share(1, [1, 1000]) == 0.5
