"""How much one import may hold, over all of its files."""

from dataclasses import dataclass

from forven_core.errors import DataError

MAX_ROWS = 30_000_000  # of a fetch too
MAX_BYTES = 4 * 10**9
MAX_DOCUMENT_BYTES = 500 * 10**6  # JSON and spreadsheets, which are parsed whole
MAX_FILES = 10_000
MAX_MARKETS = 5_000
MAX_LINE_CHARACTERS = 200_000
MAX_RAGGED_ROWS = 10_000
# Prices pack about fivefold, so this stops a runaway archive long before MAX_BYTES would.
MAX_UNPACKING = 200
ALWAYS_UNPACKED_BYTES = 50 * 10**6


@dataclass
class Budget:
    rows: int = 0
    bytes: int = 0

    def spend(self, label: str, *, rows: int = 0, size: int = 0) -> None:
        self.rows += rows
        self.bytes += size
        check_rows(label, self.rows)
        check_bytes(label, self.bytes, MAX_BYTES)


def check_rows(label: str, rows: int) -> None:
    if rows > MAX_ROWS:
        raise DataError(f"{label} has over {MAX_ROWS:,} rows. Use a longer timeframe or a shorter history.")


def check_bytes(label: str, size: int, limit: int) -> None:
    if size > limit:
        raise DataError(f"{label} holds over {limit:,} bytes. Leave out columns, or import it in parts.")


def check_unpacking(label: str, packed: int, unpacked: int) -> None:
    if unpacked > max(ALWAYS_UNPACKED_BYTES, MAX_UNPACKING * packed):
        raise DataError(
            f"{label} unpacks to over {MAX_UNPACKING} times its size, which prices never do. "
            "Check the file, and unpack it yourself if it is sound."
        )


def check_count(label: str, count: int, limit: int, things: str) -> None:
    if count > limit:
        raise DataError(f"{label} has over {limit:,} {things}. Import it in parts.")
