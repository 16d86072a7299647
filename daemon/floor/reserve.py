"""Room on the disk that is kept for a halt.

No order goes out before it is stored, so on a full disk no position could be closed, even by the kill switch.
"""

import os
import tempfile
from contextlib import suppress
from pathlib import Path

_FILE = "halt.reserve"
RESERVE_BYTES = 16 << 20
_PROBE_BYTES = 1 << 20


def keep_reserve(home: Path) -> None:
    """Raises OSError unless the reserve is whole."""
    with (home / _FILE).open("ab") as reserve:
        if (missing := RESERVE_BYTES - reserve.tell()) > 0:
            reserve.write(os.urandom(missing))  # zeros take no room where the disk compresses


def probe_room(home: Path) -> None:
    """Raises OSError unless a new file fits. It is tried and not asked for, since free space hides a quota."""
    with tempfile.TemporaryFile(dir=home) as probe:
        probe.write(bytes(_PROBE_BYTES))


def release_reserve(home: Path) -> None:
    with suppress(OSError):
        (home / _FILE).unlink()
