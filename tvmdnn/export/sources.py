"""The header and the C glue, from the templates."""

import functools
import re

import jinja2

from tvmdnn.codegen import abi
from tvmdnn.descriptors.dtypes import DATA_TYPES
from tvmdnn.export import cpu, names
from tvmdnn.export.contents import Argument, Contents

#: The return codes, counting from 0. Callers compile them in, so new ones go last.
STATUSES = {
    "OK": "success",
    "ERROR_NULL_ARGUMENT": "an argument is NULL",
    "ERROR_BAD_KERNEL": "there is no kernel with this number",
    "ERROR_SHORT_SCRATCHPAD": "the context's scratchpad is too small",
    "ERROR_OUT_OF_MEMORY": "out of memory",
    "ERROR_UNSUPPORTED_CPU": "this CPU lacks features of the library's target",
    "ERROR_FOREIGN_WEIGHTS": "the weights were not packed for this kernel by this build of the library",
    "ERROR_FOREIGN_WORKSPACE": "the workspace was not written by this kernel's forward pass",
    "ERROR_OVERLAP": "an output overlaps another argument",
}
_C_TYPES = {
    "f64": "double",
    "f32": "float",
    "s64": "int64_t",
    "s32": "int32_t",
    "s8": "int8_t",
    "u8": "uint8_t",
    "boolean": "uint8_t",
}


def header(contents: Contents, build_id: str) -> str:
    return _render("header.h.j2", contents.name, contents=contents, build_id=build_id)


def glue(contents: Contents, build_id: str) -> str:
    conditions = cpu.conditions(contents.target.isa)
    return _render("glue.c.j2", contents.name, contents=contents, build_id=build_id, conditions=conditions)


def own_identifiers(name: str) -> set[str]:
    """What the header declares whatever its kernels are."""
    declared = _render("interface.h.j2", name, build_id="", contents={"kernels": []})
    return {f"{name}_H", *re.findall(rf"\b{name}_\w+", declared, re.IGNORECASE)}


def _render(template: str, name: str, **values: object) -> str:
    return _environment().get_template(template).render(n=name, N=name.upper(), **values)


def _buffer_type(argument: Argument) -> str:
    return "void" if argument.stamp else _C_TYPES.get(argument.layout.dtype, "void")


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("tvmdnn.export"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals.update(abi=abi, statuses=STATUSES, data_types=DATA_TYPES)
    environment.filters.update(comment=names.comment, buffer_type=_buffer_type)
    return environment
