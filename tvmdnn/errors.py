"""The errors that tvmdnn raises on purpose."""


class Error(Exception):
    """Something that the caller can act on. The command line prints it without a traceback."""


class InvalidArgument(Error, ValueError):
    """A descriptor, array or option that breaks a rule."""

    #: The descriptor that broke the rule, where it got far enough to be offered to a peer.
    rejected: object = None


class Unsupported(Error, NotImplementedError):
    """A valid problem for which tvmdnn has no kernel."""
