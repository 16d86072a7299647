"""What a market or a series may be called. Only its letters and digits go into a file's name."""

from forven_core.errors import DataError

MAX_NAME_LENGTH = 100


def check_name(name: str, of: str = "market") -> None:
    starts_well = name[:1].isalnum() or name[:1] == "^"
    if not (starts_well and name.isprintable() and name == name.strip() and len(name) <= MAX_NAME_LENGTH):
        raise DataError(
            f"{name[:MAX_NAME_LENGTH]!r} cannot name a {of}. Use up to {MAX_NAME_LENGTH} printable "
            "characters that start with a letter or a digit."
        )
