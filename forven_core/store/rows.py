"""What may go into a row, and how many rows may come out."""

from pydantic_core import PydanticSerializationError, to_json

from forven_core.errors import DataError, ForvenError

MAX_PAGE = 10_000
MAX_INTEGER = 2**63 - 1
MAX_TEXT_CHARACTERS = 10_000
MAX_DOCUMENT_BYTES = 1_000_000
MAX_NAME_LENGTH = 100


def check_page(things: str, limit: int, offset: int) -> None:
    if not 1 <= limit <= MAX_PAGE or not 0 <= offset <= MAX_INTEGER:
        raise ForvenError(
            f"Cannot list {limit} {things} from {offset}. Ask for 1 to {MAX_PAGE:,}, from 0 or later."
        )


def matching(**columns: str | None) -> tuple[str, list[str]]:
    """An SQL condition and its parameters, over the columns that are not None."""
    given = {name: storable(value) for name, value in columns.items() if value is not None}
    return " AND ".join(f"{name} = ?" for name in given) or "1", list(given.values())


def storable(text: str) -> str:
    """Cut to length, and without the lone surrogates that SQLite refuses."""
    return text[:MAX_TEXT_CHARACTERS].encode(errors="replace").decode()


def document(what: str, value: object, most_bytes: float = MAX_DOCUMENT_BYTES) -> str:
    """JSON, with null for a number that is not finite."""
    try:
        encoded = to_json(value, inf_nan_mode="null")
    except PydanticSerializationError as error:
        raise ForvenError(f"{what} cannot be stored: {error}. Give plain JSON values.") from None
    if len(encoded) > most_bytes:
        raise ForvenError(f"{what} takes {len(encoded):,} bytes. Keep it within {most_bytes:,}.")
    return encoded.decode()


def check_name(name: str, of: str = "market") -> None:
    """Of a market or a series. Only its letters and digits go into a file's name."""
    starts_well = name[:1].isalnum() or name[:1] == "^"
    if not (starts_well and name.isprintable() and name == name.strip() and len(name) <= MAX_NAME_LENGTH):
        raise DataError(
            f"{name[:MAX_NAME_LENGTH]!r} cannot name a {of}. Use up to {MAX_NAME_LENGTH} printable "
            "characters that start with a letter or a digit."
        )
