"""Why a model gave no answer."""

from forven_core.errors import ForvenError


class NoModelError(ForvenError):
    """No usable model is configured."""


class ModelError(ForvenError):
    """The server refused, could not be reached, or broke off."""


class OverBudgetError(ForvenError):
    """A cap on spend has been reached."""
