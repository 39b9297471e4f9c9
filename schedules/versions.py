"""The names under which tuning records know the templates. A change in what a knob means needs a new one."""

MAP = "map-1"
CONTRACTION = "contraction-1"
PASSES = "passes-1"
CURRENT = frozenset((MAP, CONTRACTION, PASSES))

Knobs = dict[str, int | str]
