"""The genes that one search may use, in the shape that DEAP's operators expect of a primitive set."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

from evolution.entries.genes import (
    CONDITION,
    EXIT,
    RULE,
    SIDES,
    SIZE,
    STOP,
    TARGET,
    Clause,
    Comparison,
    Gene,
    Operator,
    Phrase,
    Spans,
    compiled,
    ladder,
    literal,
    plain,
)
from evolution.entries.measures import event_clauses, measures, outside_measures
from evolution.entries.patterns import breakouts, calendar, steers
from evolution.problem import Problem
from forven_core.clock import DAY_SECONDS
from forven_core.config import Regime
from forven_core.errors import ForvenError
from forven_core.markets.timeframe import timeframe_seconds
from forven_core.strategies.code import Input
from forven_core.strategies.language import parse

HOLDS = (1, 2, 3, 4, 6, 8, 10, 12, 15, 19, 24, 30, 38, 48, 64, 96, 144, 240)
DELAYS = (1, 2, 3, 4, 6, 8, 12, 16, 20, 24, 32, 40, 48)

_DRAWS = 600  # places in a draw list for each unit of weight


class Grammar:
    """`terminals` and `primitives` repeat each gene in proportion to how often it should be drawn."""

    ret = RULE

    def __init__(self, problem: Problem) -> None:
        self.terminals: dict[int, list[Gene]] = defaultdict(list)
        self.primitives: dict[int, list[Gene]] = defaultdict(list)
        self.by_name: dict[str, Gene] = {}
        self.by_family: dict[str, list[Gene]] = defaultdict(list)
        self.inputs: set[Input] = set()
        self._problem = problem
        spans = Spans.of(problem.markets[0].bar_seconds, min(len(market.bars) for market in problem.markets))
        hedge = f"hedge = {literal(problem.hedge)}" if problem.hedge else ""
        words = f"the opposite side in {plain(problem.hedge)}" if problem.hedge else ""
        children = (SIDES, SIZE, STOP, TARGET, EXIT, CONDITION)
        regime = guard(problem.thesis.regime, spans) if problem.thesis.regime else None
        narrowed = bool(problem.thesis.indicators or problem.thesis.timeframe)
        self.root = Operator(
            "rule", RULE, 0, args=children, lines=hedge, words=words, guard=regime, narrowed=narrowed
        )
        self._add([self.root])
        if hedge:
            self.inputs |= parse(f"{hedge.format()}\nlong_entry = False").inputs
        self._add_clauses(problem, spans)
        self._add_logic(spans)
        if problem.quotes:
            self._add_quotes(spans)
        else:
            self._add_exits(spans)
        self._add_risk(spans, problem.quotes)

    @cached_property
    def clauses(self) -> list[Clause]:
        """Each with the one that releases it, and next to those that measure the same."""
        drawn = [gene for gene in self.by_name.values() if isinstance(gene, Clause)]
        drawn.sort(key=lambda clause: (clause.family.rstrip("<>"), clause.values.get("lookback", 0)))
        return list(dict.fromkeys(each for clause in drawn for each in (clause, clause.release) if each))

    def _add(self, genes: Sequence[Gene], weight: float = 1) -> None:
        admitted = [gene for gene in genes if admits(self._problem, gene)]
        if len(admitted) < len(genes):
            genes = admitted
            for gene in genes:
                gene.neighbours = [near for near in gene.neighbours if admits(self._problem, near)]
        if genes:
            self.by_family[genes[0].family] += genes
            draws = self.primitives if genes[0].arity else self.terminals
            places = _DRAWS if genes[0].ret == CONDITION and not genes[0].arity else 10
            draws[genes[0].ret] += list(genes) * max(1, round(weight * places / len(genes)))
            self.by_name.update((gene.name, gene) for gene in genes)

    def _add_clauses(self, problem: Problem, spans: Spans) -> None:
        markets = problem.markets
        outside = list(outside_measures(problem, spans))
        for measure in measures(spans, all(market.bars.volume.any() for market in markets)) + outside:
            for operator in "<>":
                self._add(measure.clauses(operator), measure.weight)
        for measure in outside:
            self.inputs |= measure.inputs()
        for clauses in event_clauses(problem):
            self._add(clauses, 3)
            self.inputs |= compiled(clauses[0].long[0].left.format()).inputs
        self.steers: list[Gene] = []
        for clauses in steers(spans):
            self._add(clauses, 0.25)
            self.steers += clauses
        for clauses in breakouts(spans):
            self._add(clauses, 0.5)
        if all(market.bar_seconds < DAY_SECONDS for market in markets):
            self._add(calendar("hour", 24, (1, 2, 3, 4, 5, 6, 8, 10, 12)), 3)
        if all(market.bar_seconds <= DAY_SECONDS for market in markets):
            self._add(calendar("weekday", 7, (1, 2, 3, 5)), 0.5)
        if all(gene.steers for gene in self.terminals[CONDITION]):
            raise ForvenError(
                f"Nothing that the thesis allows can be measured on {', '.join(problem.names)}. "
                "Name other indicators, a shorter timeframe, or the inputs that they need."
            )

    def _add_logic(self, spans: Spans) -> None:
        def add(family: str, bits: int, template: str, words: str, weight: float) -> None:
            def make(*delay: int) -> Operator:
                values = dict(zip(["span"], delay, strict=False))
                args = (CONDITION,) * (1 + ("{1}" in template))
                return Operator(family, CONDITION, bits, values, template=template, words=words, args=args)

            delays = spans.rungs(DELAYS[family != "lag" :])
            self._add(ladder(make, delays) if "{span}" in template else [make()], weight)

        add("and", 1, "{0} and {1}", "{0} and {1}", 10)
        add("or", 2, "{0} or {1}", "either {0} or {1}", 2)
        add("onset", 2, "{0} and lag(not {0}, 1)", "{0} (and was not a bar earlier)", 1)
        add("within", 3, "within({0}, {span})", "{0} (at any time in the last {span})", 1)
        add("throughout", 3, "throughout({0}, {span})", "{0} (for {span} running)", 1)
        add("lag", 3, "lag({0}, {span})", "{0} (as of {span} earlier)", 1)

    def _add_exits(self, spans: Spans) -> None:
        holds = spans.rungs(HOLDS)
        timed = ladder(
            lambda n: Phrase(
                "timed", EXIT, 2, {"hold": n}, template="{hold}", slot="max_bars", words="for {hold}"
            ),
            holds,
        )
        words = "until {hold} after that ends"
        lingering = ladder(
            lambda n: Phrase("linger", EXIT, 2, {"hold": n}, template="not within({0}, {hold})", words=words),
            holds,
        )
        for one, other in zip(timed, lingering, strict=True):
            one.neighbours, other.neighbours = [*one.neighbours, other], [*other.neighbours, one]
        self._add(timed, 2)
        self._add(lingering, 2)
        self._add([Phrase("release", EXIT, 2, words="until the move has unwound")], 0.6)
        self._add([Operator("until", EXIT, 1, words="until {0}", args=(CONDITION,))])

    def _add_quotes(self, spans: Spans) -> None:
        reach = f"{{quote_atrs}} * atr({spans.basis(24)})"
        lines = (
            f"bid = close - {reach}\nask = close + {reach}\nlots = {{max_lots}}\nskew = {{lean}} * {reach}"
        )

        def make(width: float, lots: int, lean: float) -> Phrase:
            return Phrase(
                "quotes", EXIT, 4, {"quote_atrs": width, "max_lots": lots, "lean": lean}, lines=lines
            )

        self._add(ladder(make, (0.2, 0.35, 0.5, 0.75, 1, 1.5, 2, 3), (1, 2, 4, 8), (0, 0.5, 1)))

    def _add_risk(self, spans: Spans, quoting: bool) -> None:
        def distances(
            kind: int, slot: str, name: str, words: str, multiples: Sequence[float]
        ) -> list[Phrase]:
            template = f"{{{name}}} * atr({spans.basis(24)})"
            return ladder(
                lambda k: Phrase(slot, kind, 4, {name: k}, template=template, slot=slot, words=words),
                multiples,
            )

        both, long, short = (
            Gene(name, SIDES, bits) for name, bits in (("both", 0), ("long", 1), ("short", 1))
        )
        both.neighbours, long.neighbours, short.neighbours = [long, short], [both], [both]
        scaled = ladder(
            lambda n: Phrase(
                "calm",
                SIZE,
                0,
                {"calm_bars": n},
                template="min(0.6 * average(volatility({calm_bars})) / volatility({calm_bars}), 1)",
                slot="size",
                words="a size that falls as volatility rises",
            ),
            sorted({spans.basis(each) for each in (24, 96)}),
        )
        stops = distances(STOP, "stop_loss", "stop_atrs", "a stop", (2, 3, 4, 6, 9))
        stops += distances(STOP, "trailing_stop", "trail_atrs", "a trailing stop", (3, 4, 6, 9, 14))
        targets = distances(TARGET, "take_profit", "target_atrs", "a target", (2, 3, 5, 8, 12))
        self._add([both], 3)
        if quoting:
            both.neighbours, stops, targets = [], [], []
        else:
            self._add([long, short], 2)
        # The plain choice for each, which a new genome starts from.
        self.plain: list[Gene] = [
            Phrase("full", SIZE, 0),
            Phrase("no_stop", STOP, 0),
            Phrase("no_target", TARGET, 0),
        ]
        for bare, others in zip(self.plain, (scaled, stops, targets), strict=True):
            self._add([bare])
            self._add(others)
            for gene in others:
                gene.neighbours = [*gene.neighbours, bare]
        self.plain[0].neighbours = scaled
        self.sizes = [self.plain[0], scaled[0]]
        self.steady_size = scaled[-1]  # for a blend, which pays each time that its size changes


def admits(problem: Problem, gene: Gene) -> bool:
    """Steers only give a side to a filter, so they suit any thesis."""
    thesis = problem.thesis
    if gene.steers:
        return True
    if thesis.timeframe:
        bars = gene.values.get("lookback", gene.values.get("hold"))
        unit = DAY_SECONDS if gene.family.startswith("higher") else problem.markets[0].bar_seconds
        if bars is not None and bars * unit < timeframe_seconds(thesis.timeframe):
            return False
    return not (thesis.indicators and isinstance(gene, Clause)) or gene.indicator in thesis.indicators


def guard(regime: Regime, spans: Spans) -> Clause:
    """The condition that every entry must meet too."""
    days, month = min(spans.basis(96), spans.longest // 2), spans.basis(720)
    straightness = f"efficiency(close, {days}) * sqrt({days})"
    volatility = f"volatility({days}) / volatility({month})"
    test = {
        Regime.TRENDING: Comparison(straightness, ">", "1"),
        Regime.RANGING: Comparison(straightness, "<", "1"),
        Regime.VOLATILE: Comparison(volatility, ">", "1"),
        Regime.CALM: Comparison(volatility, "<", "1"),
        Regime.RISING: Comparison("close", ">", f"sma(close, {month})"),
        Regime.FALLING: Comparison("close", "<", f"sma(close, {month})"),
    }[regime]
    words = f"the market is {regime}"
    return Clause("regime", CONDITION, 0, long=[test], short=[test], words=(words, words))
