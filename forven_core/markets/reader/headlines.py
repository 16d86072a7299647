"""Dated headlines, and the calendars and counts that are made of them."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np

from forven_core.errors import DataError
from forven_core.markets.bars import Series, bar_closes, bar_opens
from forven_core.markets.calendars import member_key
from forven_core.markets.reader import aliases, limits
from forven_core.markets.reader.options import Options
from forven_core.markets.reader.rows import Rows, Tally
from forven_core.markets.reader.series import over_by
from forven_core.markets.reader.sources import Source, each_table
from forven_core.markets.reader.table import Table


class Headline(NamedTuple):
    published: int
    text: str
    symbol: str = ""


def read_headlines(source: Source, by_member: bool, **given: Any) -> tuple[list[Headline], Tally]:
    """One that has only a date was published at the end of that day."""
    options, tally = Options(**given), Tally()

    def read(table: Table) -> Iterable[Headline]:
        if (text := table.find(aliases.HEADLINE)) is None:
            raise table.lacks("headline", "Name it with --columns headline=NAME.")
        symbol = table.find(aliases.MARKET) if by_member else None
        if by_member and symbol is None:
            raise table.lacks("symbol", "Name it with --columns symbol=NAME.")
        if "timestamp" not in table.given and (published := table.find(aliases.PUBLISHED)) is not None:
            table.keys = ["" if key in aliases.TIMES else key for key in table.keys]
            table.keys[published] = "timestamp"
        rows = Rows(table, options, tally, [], [text, symbol])
        kept = rows.keep(np.ones(len(rows.time), bool), lambda row: rows.unreadable(row, []))
        columns = (rows.words(at) for at in (text, symbol) if at is not None)
        cells = ([words[each] for each in codes[kept].tolist()] for words, codes in columns)
        return list(map(Headline, over_by(rows.time[kept], options).tolist(), *cells))

    return [each for part in each_table(source, options, read) for each in part], tally


def matching(headlines: Iterable[Headline], keywords: Sequence[str]) -> list[Headline]:
    """Those with any keyword as a whole word or phrase, in any case, each once. `hack*` finds hackers too."""
    if not all(each.strip("* ") for each in keywords):
        raise DataError("A keyword is blank. Give a word or a phrase.")
    phrases = (r"\s+".join(map(re.escape, normalize("NFKC", each).rstrip("* ").split())) for each in keywords)
    ends = ("" if each.strip().endswith("*") else r"(?!\w)" for each in keywords)
    pattern = re.compile(
        "|".join(rf"(?<!\w){a}{b}" for a, b in zip(phrases, ends, strict=True)), re.IGNORECASE
    )
    return sorted({each for each in headlines if pattern.search(normalize("NFKC", each.text))})


def calendar_of(headlines: Sequence[Headline], by_member: bool) -> Series:
    keys = {each.symbol: member_key(each.symbol) if by_member else 1.0 for each in headlines}
    events = sorted({(each.published, keys[each.symbol]) for each in headlines})
    time, value = np.array(events).reshape(-1, 2).T
    return Series(time.astype(np.int64), time.astype(np.int64), value.copy())


def counts_of(
    headlines: Sequence[Headline], seconds: int, since: int, until: int, stored: Series | None
) -> Series:
    """Of each period that lies wholly between those two times, known when it ends. Those `stored` are left out."""
    limits.check_rows("The count", (until - since) // seconds)
    opens = np.unique(bar_opens(np.arange(since, until + 1, max(seconds // 2, 1)), seconds))
    closes = bar_closes(opens, seconds)
    kept = (opens >= since) & (closes <= until) & ~np.isin(opens, stored.time if stored else [])
    opens, closes = opens[kept], closes[kept]
    published = np.array([each.published for each in headlines], np.int64)
    counts = published.searchsorted(closes, "right") - published.searchsorted(opens, "right")
    return Series(opens, closes, counts.astype(float))
