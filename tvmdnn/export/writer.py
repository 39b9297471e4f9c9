"""An export from start to end: check, compile, link, publish."""

import os
from collections.abc import Iterable
from pathlib import Path

from tvmdnn.descriptors import Primitive
from tvmdnn.descriptors.fields import instance, sequence
from tvmdnn.descriptors.support import require_support
from tvmdnn.errors import InvalidArgument, Unsupported
from tvmdnn.export import manifest, sources
from tvmdnn.export.contents import Contents
from tvmdnn.export.destination import check_destination, staging
from tvmdnn.export.names import library_name
from tvmdnn.export.toolchain import find_toolchain
from tvmdnn.runtime.target import Target


def write(
    descriptors: Primitive | Iterable[Primitive],
    directory: str | os.PathLike[str],
    name: str | None,
    target: Target,
) -> Path:
    problems = _distinct(descriptors)
    check_destination(directory, name)
    folder, name, toolchain = Path(directory), library_name(directory, name), find_toolchain(target)
    contents = Contents(name, target, problems, sources.own_identifiers(name))
    described, objects = manifest.describe(contents), contents.objects()
    build_id = manifest.build_id(described)
    with staging(folder, name) as built:
        (built / manifest.Files.of(name).header).write_text(sources.header(contents, build_id))
        toolchain.link(built, name, sources.glue(contents, build_id), objects)
        manifest.write(described, built)
    return folder


def _distinct(descriptors: Primitive | Iterable[Primitive]) -> dict[Primitive, list[str]]:
    """Each problem once, in order, with all the names that it was given."""
    given = [descriptors] if isinstance(descriptors, Primitive) else sequence(descriptors, "descriptors")
    problems: dict[Primitive, list[str]] = {}
    for desc in given:
        try:
            require_support(instance(desc, "each of descriptors", Primitive))
        except Unsupported as error:
            raise Unsupported(f"cannot export {desc}: {error}") from None
        labels = problems.setdefault(desc, [])
        if desc.name and desc.name not in labels:
            labels.append(desc.name)
    if not problems:
        raise InvalidArgument("there are no descriptors to export")
    return problems
