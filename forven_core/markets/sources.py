"""What holds for every source of bars, be it a file or an exchange."""

MAX_ROWS = 20_000_000
