"""What an account holds, as a person or a broker lists it."""

from collections import defaultdict

import numpy as np

from forven_core.errors import DataError
from forven_core.markets.arrow import as_text
from forven_core.markets.reader import aliases
from forven_core.markets.reader.numbers import read_numbers
from forven_core.markets.reader.options import Options
from forven_core.markets.reader.sources import Source, each_table
from forven_core.markets.reader.table import Table

_QUANTITY = ("position", "shares", "contracts", "units", *aliases.QUANTITY)
_ADVICE = "Give each holding a `market` and a `quantity`, which is negative for a short."


def read_holdings(source: Source) -> dict[str, float]:
    """Signed quantities by market. Rows of one market add up."""
    held = defaultdict[str, float](float)
    for rows in each_table(source, Options(), _rows):
        for name, quantity in rows:
            held[name] += quantity
    return dict(held)


def _rows(table: Table) -> list[tuple[str, float]]:
    market, quantity = table.find(aliases.MARKET), table.find(_QUANTITY)
    if market is None or quantity is None:
        raise table.lacks("market" if market is None else "quantity", _ADVICE)
    if table.find(aliases.SIDE) is not None:
        raise DataError(f"{table.label} has a column of sides. Remove it. {_ADVICE}")
    if table.first_row > 2:  # A holding that was passed over as a title would be bought a second time.
        raise DataError(f"{table.label} needs its headings on row 1, and a holding on row 2. {_ADVICE}")
    texts, numbers = table.read([market, quantity])
    if damaged := [(row, fault) for row, fault in table.skipped.items() if fault]:
        raise DataError(f"{table.label} row {damaged[0][0]}: {damaged[0][1]}. Fix the row.")
    names = [(name or "").strip().removeprefix("'") for name in as_text(texts).to_pylist()]
    (quantities,) = read_numbers(table.label, [numbers], None)
    for row, (name, is_number) in enumerate(zip(names, np.isfinite(quantities), strict=True)):
        if bool(name) != is_number:
            fault = "the quantity is not a number" if name else "there is no market"
            raise DataError(f"{table.label} row {table.row_number(row)}: {fault}. {_ADVICE}")
    return [(name, each) for name, each in zip(names, quantities.tolist(), strict=True) if name]
