"""Errors that a user can act on. Each message is one line: the thing, the value found, the next step."""

from collections.abc import Iterable
from difflib import get_close_matches


class ForvenError(Exception):
    """Bad input or a refused request, as opposed to a fault in the program."""


class NotFoundError(ForvenError):
    """A name or id that the workspace does not hold."""


class DataError(ForvenError):
    """Market data that cannot be used as given."""


class StrategyError(ForvenError):
    """Text that is not a valid strategy."""


class ConfigError(ForvenError):
    """An unknown setting, or a value out of range."""


class WorkspaceError(ForvenError):
    """The workspace is full, busy, damaged or out of reach. Nothing is wrong with the request."""


class DamagedFileError(WorkspaceError):
    """The file of one market or series cannot be read. The rest of the workspace is sound."""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence, led by a space, that names the nearest known word; empty when none is near."""
    by_folded = {name.casefold(): name for name in known}
    nearest = get_close_matches(word.casefold(), by_folded, n=1)
    return f" Did you mean '{by_folded[nearest[0]]}'?" if nearest else ""
