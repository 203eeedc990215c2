"""The failures that reach a user as one line, each with its exit status."""


class DstcError(Exception):
    """Base of every error that dstc raises on purpose."""

    exit_status = 1


class InputError(DstcError, ValueError):
    """Bad input. The message names the file or argument, the cause and the remedy."""

    exit_status = 2


class ToolError(DstcError):
    """A tool or optional library is missing, too old, or failed."""

    exit_status = 2


class VerificationError(DstcError):
    """The simulated hardware disagreed with the golden model, or got stuck."""


class DstcWarning(UserWarning):
    """The run goes on, but not quite with what the user gave."""


class Unsuitable(Exception):
    """The hardware cannot compute a node. The message completes "left on the host, as ..."."""
