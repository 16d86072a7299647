"""Covers the simple rules, which breeding only samples: each clause alone, delayed, and paired with each other one.

Those are millions of rules, far too many to backtest. So an event study ranks them roughly, by the returns that
follow the bars on which they hold. The best are then backtested, and so are the rules one step from the best of those.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from deap import gp
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from evolution.entries.genes import Clause, Gene
from evolution.entries.genome import EXIT_AT, MAX_GENES
from evolution.entries.grammar import Grammar
from evolution.population import Genome, Population
from forven_core.markets.bars import Ints, Market

Truth = Callable[[bytes], NDArray[np.bool_]]  # on which bars a condition's instructions hold

_SIDES = ("long", "short", "both")
_RAREST, _TRIGGER_SHARE, _CROSSING_SHARE, _COMMONEST = 0.003, 0.15, 0.4, 0.6  # of the bars
_FEWEST_EVENTS = 40
_SAMPLED_BYTES, _MAX_LIKENESS = 500, 0.75
_OVERLAP = 1.2  # how much events in adjoining blocks raise the variance of their sum
_CHUNK = 128  # events at a time, to stay in the processor's cache
_VOLATILITY_BARS = 24
_STUDIED, _PROPOSALS, _PER_KIND = 5000, 400, 3
_ROUNDS, _LEADERS = 6, 40


class _Trigger(NamedTuple):
    genes: tuple[Gene, ...]
    sides: tuple[int, int]  # the places of its long and short conditions among the study's


def proposals(grammar: Grammar, market: Market, cost: float, truth: Truth) -> list[Genome]:
    """The most promising few of each kind of rule. `cost` is of one side of a trade, as a fraction."""
    if not grammar.by_family["timed"]:  # the thesis asks for longer holds than the history allows
        return []
    kinds, genomes = Counter[tuple[object, ...]](), list[Genome]()
    with threadpool_limits(1, "blas"):  # or the count of cores could settle a tie
        for sides, leave, entry in _EventStudy(grammar, market, cost, truth).best():
            kinds[kind := (sides, *(gene.family_number for gene in entry))] += 1
            if kinds[kind] <= _PER_KIND and len(genomes) < _PROPOSALS:
                head = [grammar.root, grammar.by_name[sides], grammar.sizes[-1], *grammar.plain[1:]]
                genomes.append(gp.PrimitiveTree([*head, leave, *entry]))
    return genomes


def climb(grammar: Grammar, start: Population, evaluate: Callable[[list[Genome]], Population]) -> Population:
    """`start`, with every rule one step from its leaders, and so on from the new leaders."""
    pool, tested, expanded = start, set(map(tuple, start.genomes)), set[int]()
    for _ in range(_ROUNDS):
        best = [row for row in pool.best_rows(pool.scores["behaviour"]).tolist() if row not in expanded]
        of_niches = [row for row in pool.best_rows(pool.niches).tolist()[:_LEADERS] if row not in expanded]
        leaders = dict.fromkeys(best[:_LEADERS] + of_niches)
        expanded.update(leaders)
        near = dict.fromkeys(each for row in leaders for each in _steps(grammar, pool.genomes[row]))
        new = [gp.PrimitiveTree(each) for each in near if each not in tested and len(each) <= MAX_GENES]
        tested.update(near)
        pool = Population.join(pool, evaluate(new))
    return pool


def _steps(grammar: Grammar, genome: Genome) -> Iterator[tuple[Gene, ...]]:
    """One gene moved a rung, one operator of the entry dropped, or the entry taken only as it begins."""
    genes, entry_at = tuple(genome), genome.searchSubtree(EXIT_AT).stop
    for at, gene in enumerate(genes):
        for near in gene.neighbours:
            yield (*genes[:at], near, *genes[at + 1 :])
        if at >= entry_at and gene.arity:
            first, end = genome.searchSubtree(at + 1).stop, genome.searchSubtree(at).stop
            for kept in filter(None, (genes[at + 1 : first], genes[first:end])):
                yield (*genes[:at], *kept, *genes[end:])
    if genes[entry_at] is not (onset := grammar.by_name["onset"]):
        yield (*genes[:entry_at], onset, *genes[entry_at:])


class _EventStudy:
    """A trigger is a clause that seldom holds, or the start of one that holds half the time. A context often holds.

    For each holding time, the bars are cut into blocks of that length, and a trigger's first bar in each is an
    event. So events' returns hardly overlap, and their sum over the root of their count gives a t-statistic.
    """

    def __init__(self, grammar: Grammar, market: Market, cost: float, truth: Truth) -> None:
        self._grammar, self._delays = grammar, grammar.by_family["lag"][1:]
        self._exits = _nested(grammar.by_family["timed"])
        self._holds = np.array([[each.values["hold"]] for each in self._exits], np.int64)
        self._lags = np.array([0, *(each.values["span"] for each in self._delays)], np.int64)
        self._sort_clauses(truth, len(market.bars))

        # In volatilities. A signal at a bar's close earns from the next open to the one after.
        returns = np.diff(market.bars.open) / market.bars.open[:-1]
        usual = max(float(np.mean(returns**2)), 1e-300)
        decay = (1 - 1 / _VOLATILITY_BARS) ** np.arange(5 * _VOLATILITY_BARS)
        recent = np.convolve(returns**2 - usual, decay / decay.sum())[: len(returns) - 1]
        volatility = np.sqrt(usual + 0.8 * recent)
        scaled = (returns[1:] - returns.mean()) / volatility
        unit = float(scaled.std()) or 1.0
        self._round_trip = 2 * cost * float(np.mean(1 / volatility)) / unit
        running, bars = np.append(0, np.cumsum(scaled / unit)), np.arange(len(market.bars) + self._lags[-1])
        self._after, start = (
            np.empty((len(bars), len(self._holds)), np.float32),
            running.take(bars, mode="clip"),
        )
        for column, hold in enumerate(self._holds):
            self._after[:, column] = running.take(bars + hold, mode="clip") - start

    def best(self) -> Iterator[tuple[str, Gene, tuple[Gene, ...]]]:
        """Sides, exits and entries by falling merit: each trigger alone, and with the addition that suits it best."""
        if not self._triggers:
            return
        additions = [*self._delays, *self._contexts]
        bits = np.array([0, *(each.bits + (not each.arity) for each in additions)], np.float32)
        sums, own = [self._sums(bars) for bars in self._bars], np.arange(len(self._lags))
        long_columns, short_columns = (np.append(own, len(own) + each) for each in self._columns)
        shape = (len(self._triggers), len(_SIDES), len(self._exits), 2)
        merits, added = np.empty(shape), np.zeros(shape, np.int64)
        for row, (genes, (one, other)) in enumerate(self._triggers):
            long, short = sums[one].take(long_columns, axis=2), sums[other].take(short_columns, axis=2)
            short[1] *= -1
            count, total = np.stack([long, short, long + short], axis=1)
            net = total - count * self._round_trip
            # As in `Fitness.merit`.
            variance = np.float32(_OVERLAP) * self._holds.astype(np.float32) * np.maximum(count, 1)
            merit = net * np.maximum(total, np.abs(net)) / (2 * variance) - bits
            merit[count < _FEWEST_EVENTS] = -np.inf
            added[row, :, :, 1] = 1 + merit[:, :, 1:].argmax(axis=2)
            merits[row] = np.take_along_axis(merit, added[row], axis=2) - sum(gene.bits for gene in genes)
        order = np.argsort(-merits, axis=None, kind="stable")[: min(_STUDIED, np.isfinite(merits).sum())]
        for row, sides, leave, paired in np.transpose(np.unravel_index(order, shape)).tolist():
            entry = self._triggers[row].genes
            if paired:
                gene = additions[added[row, sides, leave, 1] - 1]
                entry = (gene, *entry) if gene.arity else (self._grammar.by_name["and"], *entry, gene)
            yield _SIDES[sides], self._exits[leave], entry

    def _sort_clauses(self, truth: Truth, bars: int) -> None:
        clauses = [
            each for each in self._grammar.by_name.values() if isinstance(each, Clause) and each.coarse
        ]
        packed = {code: np.packbits(truth(code)) for code in {code for each in clauses for code in each.pair}}
        counts = {code: int(np.bitwise_count(row).sum()) for code, row in packed.items()}
        shares = {each: max(counts[code] for code in each.pair) / bars for each in clauses}
        common = sorted(
            (each for each in clauses if _TRIGGER_SHARE <= shares[each] < _COMMONEST),
            key=lambda each: each.bits,
        )
        self._contexts = [common[at] for at in _unlike([packed[each.pair[0]] for each in common])]
        places: dict[tuple[bytes, bool], int] = {}  # of each condition, or of its onset
        self._triggers: list[_Trigger] = []
        for clause in clauses:
            share = shares[clause]
            onset = share > _CROSSING_SHARE and bool(clause.values) and clause in self._contexts
            if onset or _RAREST < share < _TRIGGER_SHARE:
                long, short = (places.setdefault((code, onset), len(places)) for code in clause.pair)
                genes = (self._grammar.by_name["onset"], clause) if onset else (clause,)
                self._triggers.append(_Trigger(genes, (long, short)))
        self._bars = (_true_bars(packed[code], onset) for code, onset in places)

        columns: dict[bytes, int] = {}
        self._columns = [
            np.array([columns.setdefault(each.pair[side], len(columns)) for each in self._contexts], np.int64)
            for side in (0, 1)
        ]
        table = np.zeros(((len(columns) + 7) // 8, bars), np.uint8)
        for code, at in columns.items():
            table[at // 8] |= np.unpackbits(packed[code], count=bars) * np.uint8(128 >> at % 8)
        self._table = np.ascontiguousarray(table.T)  # a row of the contexts' bits for each bar

    def _sums(self, bars: Ints) -> NDArray[np.float32]:
        """Shaped (the count of events and their total return, holds, each delay and then each context)."""
        bars = bars[_first_in_block(bars // self._holds[0])]
        counted = _first_in_block(bars // self._holds).astype(np.float32)
        weights = np.concatenate([counted, counted * self._after[bars].T])
        sums = np.zeros((2, len(self._holds), len(self._lags) + 8 * self._table.shape[1]), np.float32)
        delayed = self._after.take(bars + self._lags[:, None], axis=0)
        sums[0, :, : len(self._lags)] = counted.sum(axis=1, keepdims=True)
        sums[1, :, : len(self._lags)] = (counted @ delayed).diagonal(axis1=1, axis2=2).T
        paired = sums.reshape(len(weights), -1)[:, len(self._lags) :]
        for first in range(0, len(bars), _CHUNK):
            some = slice(first, first + _CHUNK)
            paired += weights[:, some] @ np.unpackbits(self._table[bars[some]], axis=1).astype(np.float32)
        return sums


def _nested(exits: list[Gene]) -> list[Gene]:
    """Holds from 3 bars, each a multiple of the last, so that the shortest's events include all the others'."""
    chosen = [next((each for each in exits if each.values["hold"] >= 3), exits[0])]
    for each in exits[exits.index(chosen[0]) + 1 : -3]:
        if not each.values["hold"] % chosen[-1].values["hold"]:
            chosen.append(each)
    return chosen


def _unlike(conditions: list[NDArray[np.uint8]]) -> list[int]:
    """The places of those that are not much like an earlier one that is kept, judged on a sample of the bars."""
    if not conditions:
        return []
    sample = np.unpackbits([each[:: len(each) // _SAMPLED_BYTES + 1] for each in conditions], axis=1)
    centred = (sample - sample.mean(axis=1, keepdims=True)).astype(np.float32)
    units = centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-30)
    kept: list[int] = []
    for at, alike in enumerate(units @ units.T > _MAX_LIKENESS):
        if not alike[kept].any():
            kept.append(at)
    return kept


def _true_bars(packed: NDArray[np.uint8], onset: bool) -> Ints:
    holds = np.unpackbits(packed).view(np.bool_)
    return 1 + np.flatnonzero(holds[1:] > holds[:-1]) if onset else np.flatnonzero(holds)


def _first_in_block(blocks: Ints) -> NDArray[np.bool_]:
    first = np.ones(blocks.shape, bool)
    first[..., 1:] = blocks[..., 1:] != blocks[..., :-1]
    return first
