"""Why a thread takes no message. See also NotFoundError, and daemon.models.errors."""

from forven_core.errors import ForvenError


class ArchivedError(ForvenError):
    """The thread is read-only."""


class BusyError(ForvenError):
    """A turn is running in the thread."""
