"""Every clause in a grammar, compiled and worked out once for all islands.

A comparison takes one bit a bar, where the indicators behind it take 64 each. So the few thousand that a grammar can
make fit in less memory than one island's cache of indicators would, and a genome then needs no indicator at all.
"""

from typing import TYPE_CHECKING, NamedTuple

from evolution.ground import Ground
from forven_core.strategies.backtester import Backtester, Table
from forven_core.strategies.code import store

if TYPE_CHECKING:  # the driver passes shares on, and needs no DEAP
    from evolution.genes import Pair
    from evolution.grammar import Grammar

MAX_BYTES = 512 << 20  # over all shares and markets; what does not fit is worked out when a genome needs it
_CACHED_SERIES = 16  # enough, since clauses come in the order of what they measure
_STORE = store("long_entry")


class Share(NamedTuple):
    """One island's part of the work."""

    clauses: slice  # of the grammar's
    pairs: list["Pair"]  # their instructions
    tables: list[Table]  # one for each market


def tabulate(ground: Ground, grammar: "Grammar", part: int, parts: int) -> Share:
    count = len(grammar.clauses)
    clauses = slice(count * part // parts, count * (part + 1) // parts)
    pairs = [clause.pair for clause in grammar.clauses[clauses]]
    programs = [side + _STORE for pair in pairs for side in pair]
    room = min(ground.config.cache_megabytes << 20, MAX_BYTES // parts) // len(ground.markets)
    tables = []
    for market in ground.markets:
        backtester = Backtester(market, cache_megabytes=_CACHED_SERIES * market.bars.close.nbytes >> 20)
        backtester.require(grammar.inputs)
        tables.append(backtester.tabulate(programs, room))
    return Share(clauses, pairs, tables)
