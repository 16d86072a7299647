"""The one reader of numbers. A cell that cannot be read is NaN."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from forven_core.errors import DataError
from forven_core.markets.arrow import as_text, matches, nulls, to_floats
from forven_core.markets.bars import Floats
from forven_core.markets.validation import Mask

BLANK = r"(?i)^\s*(|-+|—|\.|null|none|nan|n/?a|#n/a)\s*$"
_POWERS = {"K": 3, "k": 3, "M": 6, "B": 9, "T": 12, "%": -2, "¢": -2}
_MARKS = {"point": ".", "comma": ","}
_CELLS_TO_TELL_A_MARK = 5000


def read_numbers(label: str, columns: Sequence[pa.Array], decimal: str | None = None) -> list[Floats]:
    """The columns of one table, which share a decimal mark."""
    plain = [
        plain_numbers(column) if decimal != "comma" or not _is_text(column) else None for column in columns
    ]
    if all(numbers is not None for numbers in plain):
        return [numbers for numbers in plain if numbers is not None]
    texts = [column for column in columns if _is_text(column)]
    mark = _MARKS[decimal] if decimal else _decimal_mark(label, texts)
    return [
        numbers if numbers is not None and (mark == "." or not _is_text(column)) else _written(column, mark)
        for column, numbers in zip(columns, plain, strict=True)
    ]


def plain_numbers(column: pa.Array) -> Floats | None:
    """None unless every cell is empty or a number as a program would write it."""
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        column[:100].cast(pa.float64(), safe=False)  # A cast that fails is slow for every cell.
        return to_floats(column.cast(pa.float64(), safe=False))
    return None


def blanks(column: pa.Array, numbers: Floats) -> Mask:
    """The cells that are empty or say so, as opposed to those that hold something unreadable."""
    if not _is_text(column):
        return np.isnan(numbers)
    empty = nulls(column)
    return empty | matches(column, BLANK) if (np.isnan(numbers) & ~empty).any() else empty


def _is_text(column: pa.Array) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def _decimal_mark(label: str, columns: Sequence[pa.Array]) -> str:
    """1,234 could have either mark, so the cells that could have only one decide."""

    def votes(mark: str, other: str, cells: int | None) -> int:
        proof = rf"\{mark}(\d{{1,2}}|\d{{4,}})(\D|$)|(^|[^\d.,])0\{mark}\d|\d{{4}}\{mark}\d"
        proof += rf"|\{other}\d{{3}}[.,]\d"
        return sum(int(matches(column[:cells], proof).sum()) for column in columns)

    for cells in (_CELLS_TO_TELL_A_MARK, None):
        points, commas = votes(".", ",", cells), votes(",", ".", cells)
        if points or commas:
            return "." if points >= commas else ","
    for column in columns:
        if (unclear := matches(column, r"\d,\d{3}")).any():
            raise DataError(
                f"{label} has numbers such as {column[int(unclear.argmax())].as_py()[:40]!r}, where the "
                "comma could mark thousands or decimals. Pass --decimal point or --decimal comma."
            )
    return "."


def _written(column: pa.Array, mark: str) -> Floats:
    """Numbers as people write them: with thousands marks, a currency sign, or a scale such as 1.2K."""
    text, other = as_text(column), "," if mark == "." else "."
    has_only_commas = mark == "," and not pc.any(pc.match_substring(text, ".")).as_py()
    if has_only_commas and (plain := plain_numbers(pc.replace_substring(text, ",", "."))) is not None:
        return plain
    # Pairs of digits are the Indian grouping, as in 12,34,567.
    whole = rf"\d+|[1-9]\d{{0,2}}(?:\{other}\d{{2,3}})*\{other}\d{{3}}"
    digits = rf"(?:(?:{whole})(?:\{mark}\d*)?|\{mark}\d+)"
    bare = rf"^[+-]?{digits}(?:[eE][+-]?\d+)?$"

    def convert(cells: pa.Array) -> Floats:
        cells = pc.if_else(pc.match_substring_regex(cells, bare), cells, None)
        cells = pc.replace_substring(cells, other, "")
        return to_floats(
            (cells if mark == "." else pc.replace_substring(cells, mark, ".")).cast(pa.float64())
        )

    numbers = convert(pc.utf8_trim(text, " \t$€£")).copy()
    rest = np.flatnonzero(np.isnan(numbers) & ~nulls(text))
    if len(rest):
        cells = pc.utf8_normalize(text.take(rest), "NFKC")
        for pattern, replacement in [
            (r"(\d)[ '\x{2019}](\d{3})", r"\1\2"),
            (r"(\d)[ '\x{2019}](\d{3})", r"\1\2"),
            (r"^\s*\((.*)\)\s*$|^\s*\x{2212}(.*)", r"-\1\2"),
            (r"[A-Z]{1,2}\$|[^\P{Sc}¢]|^\s+|\s+$", ""),
        ]:
            cells = pc.replace_substring_regex(cells, pattern, replacement)
        # An exponent, unlike a product, gives exactly the number that was written.
        for suffix, power in _POWERS.items():
            if pc.any(pc.ends_with(cells, suffix)).as_py():
                cells = pc.replace_substring_regex(cells, rf"\s*{suffix}$", f"e{power}")
        numbers[rest] = convert(pc.utf8_trim_whitespace(cells))
    return numbers
