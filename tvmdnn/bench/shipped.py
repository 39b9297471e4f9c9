"""The batch files that come with tvmdnn, by names such as `suite:matmul` and `network:small_cnn`."""

from pathlib import Path

from tvmdnn.errors import InvalidArgument

_FOLDERS = {"suite": "suite", "network": "networks"}


def files(collection: str) -> dict[str, Path]:
    paths = sorted(Path(__file__).with_name(_FOLDERS[collection]).glob("*.txt"))
    return {f"{collection}:{path.stem}": path for path in paths}


def resolve(source: str) -> str:
    """The path of the shipped file with this name. Any other input comes back as it is."""
    collection, colon, _ = source.partition(":")
    if not colon or collection not in _FOLDERS:
        return source
    known = files(collection)
    if source not in known:
        raise InvalidArgument(f"{source} does not come with tvmdnn; the choices are {', '.join(known)}")
    return str(known[source])
