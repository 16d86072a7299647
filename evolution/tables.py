"""Every comparison in a grammar, worked out once for all islands.

A comparison takes one bit a bar, where the indicators behind it take 64 each. So the few thousand that a grammar can
make fit in less memory than one island's cache of indicators would, and a genome then needs no indicator at all.
"""

from evolution.genes import Clause
from evolution.grammar import Grammar
from evolution.ground import Ground
from forven_core.strategies.backtester import Backtester, Table
from forven_core.strategies.code import store

MAX_BYTES = 512 << 20  # over all parts and markets; what does not fit is worked out when a genome needs it
_CACHED_SERIES = 16  # enough, since clauses come in the order of what they measure


def tabulate(ground: Ground, grammar: Grammar, part: int, parts: int) -> list[Table]:
    """One of `parts` equal shares of the work, as a table for each market."""
    clauses = sorted((gene for gene in grammar.by_name.values() if isinstance(gene, Clause)), key=_measured)
    share = clauses[len(clauses) * part // parts : len(clauses) * (part + 1) // parts]
    share = list(dict.fromkeys(each for clause in share for each in (clause, clause.release) if each))
    programs = [side + store("long_entry") for clause in share for side in clause.pair]
    room = min(ground.config.cache_megabytes << 20, MAX_BYTES // parts) // len(ground.markets)
    tables = []
    for market in ground.markets:
        backtester = Backtester(market, cache_megabytes=_CACHED_SERIES * market.bars.close.nbytes >> 20)
        backtester.require(grammar.inputs)
        tables.append(backtester.tabulate(programs, room))
    return tables


def _measured(clause: Clause) -> tuple[str, float]:
    return clause.family.rstrip("<>"), clause.values.get("lookback", 0)
