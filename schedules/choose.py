"""Which template takes a stage. A template sees the stage's form, never the primitive that it came from."""

from tvmdnn.schedules.contraction.template import ContractionTemplate
from tvmdnn.schedules.formula import reduction_of
from tvmdnn.schedules.isa import Isa
from tvmdnn.schedules.map import MapTemplate
from tvmdnn.schedules.passes import PassesTemplate
from tvmdnn.schedules.stages import Passes, Stage
from tvmdnn.schedules.template import Template


def template_for(stage: Stage | Passes, isa: Isa, threads: int) -> Template:
    if isinstance(stage, Passes):
        return PassesTemplate(stage, isa, threads, template_for)
    return (MapTemplate if reduction_of(stage) is None else ContractionTemplate)(stage, isa, threads)
