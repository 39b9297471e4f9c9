"""A compiler for oneDNN's primitives, on Apache TVM."""

from tvmdnn.descriptors import *  # noqa: F403
from tvmdnn.errors import Error, InvalidArgument, Unsupported  # noqa: F401
