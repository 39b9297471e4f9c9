"""Which template takes a stage. A template sees the stage's form, never the primitive that it came from."""

from tvmdnn.schedules.contraction.template import ContractionTemplate
from tvmdnn.schedules.formula import sums
from tvmdnn.schedules.isa import Isa
from tvmdnn.schedules.map import MapTemplate
from tvmdnn.schedules.stages import Stage
from tvmdnn.schedules.template import Template


def template_for(stage: Stage, isa: Isa, threads: int) -> Template:
    return (ContractionTemplate if list(sums(stage)) else MapTemplate)(stage, isa, threads)
