"""Backtests as users ask for them. No cluster is started."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, Self, get_type_hints

import numpy as np
from pydantic import BeforeValidator, Field, FiniteFloat

from forven_actors.operations.local import LocalHive
from forven_actors.operations.operation import Lane, Level, Priced, StrategyText
from forven_actors.operations.settings import chosen_costs
from forven_core.arguments import Markets, checked
from forven_core.clock import DAY_SECONDS, iso
from forven_core.config import Costs, HiveConfig
from forven_core.display import Displayed
from forven_core.errors import ForvenError, NotFoundError, did_you_mean
from forven_core.exchanges.fees import venue_costs
from forven_core.markets.bars import Ints, Market
from forven_core.markets.instrument import MODELLED, Instrument
from forven_core.store import Store, StrategyRecord
from forven_core.store.looks import Look
from forven_core.strategies.history import History
from forven_core.strategies.language import Strategy
from forven_core.strategies.loading import fingerprint, traded, whole_markets
from forven_core.strategies.mistakes import held_through_jumps, likely_mistakes
from forven_core.strategies.resolving import is_file, register, resolve
from forven_core.strategies.result import Backtest, Trade
from forven_core.strategies.skill import sharpe
from forven_core.strategies.tear_sheet import TearSheet, drawdown

if TYPE_CHECKING:
    from pandas import DataFrame, Series

_FIGURES = (
    "total_return",
    "buy_and_hold_return",
    "sharpe",
    "skill_sharpe",
    "max_drawdown",
    "cagr",
    "volatility",
    "sortino",
    "calmar",
    "turnover",
    "time_in_market",
    "fees_paid",
    "slippage_paid",
    "funding_paid",
    "holding_costs_paid",
    "bars_missing_funding",
)
MAX_WEIGHT_TRADES = 10_000  # listed in a document; a weight rule can have a million, which say little

Date = str | date | None
DateText = Annotated[
    Annotated[str, Field(max_length=40)] | None,
    BeforeValidator(lambda given: given.isoformat() if isinstance(given, date) else given),
]


@dataclass(frozen=True, repr=False)
class BacktestRun(Displayed):
    """`sealed_from` is None for a file of bars. `look` is None unless the run went past the seal."""

    result: Backtest
    source: str
    generated: bool = False
    sealed_from: int | None = None
    look: int | None = None
    likely_mistakes: Sequence[str] = ()
    pessimistic_return: float = math.nan  # the total, under pessimistic fills
    pessimistic_sharpe: float = math.nan
    holds_weights: bool = False

    @property
    def buy_and_hold_sharpe(self) -> float:
        return float(sharpe(self.result.market_returns, self.result.days_per_year))

    @property
    def warnings(self) -> list[str]:
        missing, bars = self.result.bars_missing_funding, len(self.result.timestamp)
        unfunded = (
            f"Funding is missing on {missing:,} of {bars:,} bars, and none was charged there. "
            "Add it with `forven data import FILE --name NAME --funding`."
        )
        total, sharpe = self.result.total_return, self.result.sharpe
        flattered = (
            "Its profit rests on stops, targets or quotes filling at exactly their level, which bars cannot show. "
            f"With each filled at its bar's close, it returns {self.pessimistic_return:+,.1%} with a Sharpe of "
            f"{self.pessimistic_sharpe:.2f}, against {total:+,.1%} and {sharpe:.2f}. "
            "Searches and the gauntlet go by the lower figures."
        )
        rests_on_fills = total > 0 and self.pessimistic_return < math.sqrt(1 + total) - 1  # half its growth
        return [unfunded] * bool(missing) + [flattered] * bool(rests_on_fills) + list(self.likely_mistakes)

    @property
    def trades(self) -> "DataFrame":
        from pandas import DataFrame, to_datetime

        frame = DataFrame(self.trade_columns()).astype(get_type_hints(Trade))
        times = {name: to_datetime(frame[name], unit="s", utc=True) for name in ("entry_time", "exit_time")}
        return frame.assign(**times)

    @property
    def equity(self) -> "DataFrame":
        """At each bar's close, indexed by that bar's opening time."""
        from pandas import DataFrame, to_datetime

        result = self.result
        columns = {"equity": result.equity, "drawdown": drawdown(result.equity), "exposure": result.exposure}
        return DataFrame(columns, to_datetime(result.timestamp, unit="s", utc=True).rename("time"))

    @property
    def tear_sheet(self) -> TearSheet:
        return self.result.tear_sheet

    @property
    def returns(self) -> "Series[float]":
        """Of each day, after costs."""
        return self.tear_sheet.returns

    @property
    def weights(self) -> "DataFrame":
        """The signed share of equity in each market at each bar's close."""
        from pandas import DataFrame

        return DataFrame(self.result.holdings.weights, self.equity.index, list(self.result.holdings.names))

    def trade_columns(self, rows: slice = slice(None)) -> dict[str, Any]:
        """On a universe, the first is each trade's `market`."""
        trades, names = self.result.trades[rows], np.array(self.result.holdings.names, object)
        return ({"market": names[trades.member]} if len(names) > 1 else {}) | trades.columns()

    def members(self) -> list[dict[str, Any]]:
        """Of a universe: what each added to the yearly return, and its mean share of equity, long or short."""
        held = self.result.holdings
        figures = (
            held.contributions / self.result.years,
            np.abs(held.weights).mean(axis=0, dtype=np.float64),
        )
        rows = zip(held.names, held.groups, *(each.tolist() for each in figures), strict=True)
        return [dict(zip(("market", "group", "contribution", "exposure"), row, strict=True)) for row in rows]

    def document(self, page: slice | None = None) -> dict[str, Any]:
        document = self.lazy_document(page)
        return document | {"trades": list(document["trades"])}

    def lazy_document(self, page: slice | None = None) -> dict[str, Any]:
        """To be written out once. Its trades are made as they are read, which is much faster when they are many."""
        result = self.result
        page = page or slice(-MAX_WEIGHT_TRADES if self.holds_weights else None, None)
        return {
            "market": result.market,
            "generated": self.generated,
            "from": iso(int(result.timestamp[0])),
            "to": iso(int(result.timestamp[-1])),
            "bars": len(result.timestamp),
            "sealed_from": None if self.sealed_from is None else iso(self.sealed_from),
            "stopped_at_seal": self.sealed_from is not None and self.look is None,
            "look": self.look,
            "costs": result.costs.model_dump(),
            **{name: getattr(result, name) for name in _FIGURES},
            "tear_sheet": self.tear_sheet.model_dump(),
            "pessimistic_return": self.pessimistic_return,
            "pessimistic_sharpe": self.pessimistic_sharpe,
            "warnings": self.warnings,
            "source": self.source,
            **({"members": self.members()} if len(result.holdings.names) > 1 else {}),
            "total_trades": len(result.trades),
            "trades": _written(self.trade_columns(page)),
        }


def _written(columns: dict[str, Any]) -> Iterator[dict[str, Any]]:
    lists = [
        iso_times(column) if name.endswith("_time") else column.tolist() for name, column in columns.items()
    ]
    return (dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True))


class RunBacktest(Priced):
    """Runs one strategy over a market's history. It stops at the market's seal."""

    access = Level.USER
    lane = Lane.HEAVY

    strategy: StrategyText
    market: str | list[str] | None = Field(None, description="By default, a stored strategy's own.")
    unseal: bool = Field(False, description="Go past the seal. It costs a look, and takes the operator key.")
    start: DateText = Field(None, description="The first date to trade, such as 2020-01-31.")
    end: DateText = Field(None, description="The last.")
    parameters: dict[str, FiniteFloat] = Field(
        default_factory=dict, max_length=1000, description="Other values for these."
    )
    costs: Costs | None = Field(None, exclude=True)
    data: Any = Field(None, exclude=True)
    reading: dict[str, Any] = Field(default_factory=dict, exclude=True)

    def portable(self, beside_workspace: bool) -> Self:
        read = {} if self.data is None else {"data": read_bars(self.data, **self.reading), "reading": {}}
        return super().portable(beside_workspace).model_copy(update=read)

    def run(self, hive: LocalHive) -> BacktestRun:
        return self.run_in(hive.store, hive.config)

    def run_in(self, store: Store | None, config: HiveConfig) -> BacktestRun:
        """With no store, a file of bars is backtested without making a workspace."""
        costs = self.costs or chosen_costs(config)
        return backtest(
            self.strategy,
            market=self.market,
            data=self.data,
            costs=costs,
            unseal=self.unseal,
            start=self.start,
            end=self.end,
            parameters=self.parameters,
            store=store,
            **self.reading,
        )


@checked
def backtest(
    strategy: str | Path,
    *,
    market: Markets = None,
    data: Any = None,
    costs: Costs | None = None,
    unseal: bool = False,
    start: Date = None,
    end: Date = None,
    parameters: Mapping[str, FiniteFloat] | None = None,
    store: Store | None = None,
    **reading: Any,
) -> BacktestRun:
    """Run a strategy (a file, a stored id or its text) on a stored `market`, or on `data`: a file or a frame.

    A universe, or several markets, are one account. They stop at their seal unless `unseal` is set, which counts
    as a look. Trading runs from the date `start` to `end`, a whole day included. A stored strategy keeps its own
    costs and markets unless others are given. `reading` says how to read `data`, as for an import.
    """
    names = [market] if isinstance(market, str) else list(market or ())
    if names and data is not None:
        raise ForvenError("Both a market and a file of bars were given. Give --market or --data, not both.")
    if unseal and data is not None:
        raise ForvenError("A file of bars has no seal. Leave out --unseal, or give --market.")
    if data is None and (given := [name for name, value in reading.items() if value]):
        if hint := did_you_mean(given[0], ("market", "costs", "unseal", "start", "end", "parameters")):
            raise ForvenError(f"A backtest has no argument {given[0]!r}.{hint}")
        raise ForvenError(
            f"--{given[0].replace('_', '-')} says how to read a file. Leave it out, or give --data."
        )
    rule, record = resolve(strategy, store)
    rule, span = rule.with_parameters(parameters) if parameters else rule, DateRange.of(start, end)
    if data is not None:
        bars = read_bars(data, **reading)
        if rule.others or rule.series:
            with nullcontext(store) if store else Store() as workspace:
                bars = workspace.markets.with_inputs(bars, rule.others, rule.series)
        return run_on([bars], rule, costs or (record.costs if record else Costs()), bars.name, span)
    if not names and not record:
        raise ForvenError("No bars were given. Give --market NAME or --data FILE.")

    with nullcontext(store) if store else Store() as workspace:
        for name in names:
            if is_file(name) and name not in workspace.markets.names():
                raise NotFoundError(f"{name} is a file, and no imported market. Give it as --data {name}.")
        names, costs = markets_and_costs(workspace, rule, record, names, costs)
        return stored_run(workspace, rule, names, costs, record, unseal, span)


def markets_and_costs(
    store: Store, rule: Strategy, known: StrategyRecord | None, names: Sequence[str], costs: Costs | None
) -> tuple[list[str], Costs]:
    """Those given, and else a stored strategy's own."""
    if not (names := names or (known.markets if known else [])):
        raise ForvenError("No market was given. Give --market NAME.")
    costs = costs or (known.costs if known else None)
    return sorted(set(names)), venue_costs(store, traded(names, rule.hedge), costs)


class DateRange(NamedTuple):
    """Trading starts at the first bar that opens from `since`, and ends with the last that has closed by `until`."""

    since: int | None = None
    until: int | None = None

    @classmethod
    def of(cls, start: Date, end: Date) -> "DateRange":
        def read(flag: str, text: Date) -> int:
            try:
                time = datetime.fromisoformat(str(text))
            except ValueError:
                raise ForvenError(f"{flag} is {str(text)[:40]!r}. Give a date such as 2020-01-31.") from None
            return int((time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp())

        until = read("--to", end) + DAY_SECONDS * (len(str(end)) <= len("2020-01-31")) if end else None
        since = read("--from", start) if start else None
        if since is not None and until is not None and since >= until:
            raise ForvenError(f"--from is {start}, which is not before --to, {end}. Swap them.")
        return cls(since, until)


def stored_run(
    store: Store,
    rule: Strategy,
    names: list[str],
    costs: Costs,
    known: StrategyRecord | None,
    unseal: bool,
    span: DateRange | None = None,
) -> BacktestRun:
    """It stops where a search or the gauntlet's checks on open bars would, unless `unseal` is set.

    That is one look for all the markets. If the gauntlet has taken it at these very bars, it is that same one.
    """
    sealing, name = _sealing(rule, names, known), ", ".join(names)
    ends_on_open_bars = span and span.until is not None and span.until <= store.markets.seal(sealing)
    if not unseal or ends_on_open_bars:
        advice = "Give an earlier --from, or --unseal, which is a look."
        history, seal = open_history(store, rule, names, costs, known, span, advice)
        return run_over(history, rule, seal)
    markets = whole_markets(store, names, rule)
    run = run_on(markets, rule, costs, name, span)  # No look is spent on a strategy that cannot run.
    look = _wider_look(store, rule, names, costs, known)
    if look is None:
        with store.database.transaction():
            look = store.looks.take(
                names, register(store, rule, names, costs, known).id, fingerprint(markets), "backtest"
            )
    return replace(run, sealed_from=store.markets.seal(sealing), look=look.number)


def open_history(
    store: Store,
    rule: Strategy,
    names: list[str],
    costs: Costs,
    known: StrategyRecord | None,
    span: DateRange | None,
    advice: str,
) -> tuple[History, int]:
    """The bars before the seal, and the seal. `advice` is for a span that starts after it."""
    seal = store.markets.open_until(_sealing(rule, names, known))
    if span and span.since is not None and span.since >= seal:
        raise ForvenError(f"Bars from {iso(seal)[:10]} are sealed. {advice}")
    return _history(whole_markets(store, names, rule, seal), costs, ", ".join(names), span), seal


def _sealing(rule: Strategy, markets: list[str], known: StrategyRecord | None) -> list[str]:
    """The markets whose earliest seal applies. A stored strategy has one seal, whichever of its own is run."""
    return traded(known.markets if known and set(markets) <= set(known.markets) else markets, rule.hedge)


def _wider_look(
    store: Store, rule: Strategy, names: list[str], costs: Costs, known: StrategyRecord | None
) -> Look | None:
    """One that a stored strategy has taken at all its markets, of which these are some that trade by themselves."""
    if known is None or (costs, rule.version) != (known.costs, known.version) or rule.needs_universe:
        return None
    if not set(names) < set(known.markets):
        return None
    taken = {(each.strategy_id, each.data): each for each in store.looks.list(names[0])}
    return taken.get((known.id, fingerprint(whole_markets(store, known.markets, rule))))


def run_on(
    markets: Sequence[Market], rule: Strategy, costs: Costs, name: str, span: DateRange | None = None
) -> BacktestRun:
    return run_over(_history(markets, costs, name, span), rule)


def _history(markets: Sequence[Market], costs: Costs, name: str, span: DateRange | None) -> History:
    since, until = span or DateRange()
    if until is not None:
        markets = [each.before(until) for each in markets]
    if (since, until) != DateRange() and not History.years_from(markets, since or np.iinfo(np.int64).min):
        raise ForvenError(f"{name} has no bars between those dates. Give others as --from and --to.")
    return History(markets, costs, since, name=name)


def fills_at_levels(rule: Strategy) -> bool:
    """Whether pessimistic fills can change its result."""
    return rule.rests_quotes or bool(rule.slots.keys() & {"stop_loss", "take_profit", "trailing_stop"})


def run_over(history: History, rule: Strategy, sealed_from: int | None = None) -> BacktestRun:
    result, markets = history.as_backtest().run(rule), history.markets
    worse = history.run(rule) if fills_at_levels(rule) else result
    longest = max(markets, key=lambda each: len(each.bars))
    return BacktestRun(
        result,
        rule.source,
        generated=any(each.generated for each in markets),
        sealed_from=sealed_from,
        likely_mistakes=[
            *[MODELLED] * any(each.instrument is Instrument.MODELLED_STRADDLE for each in markets),
            *likely_mistakes(rule, result.trades, longest),
            *held_through_jumps(markets, result),
        ],
        pessimistic_return=worse.total_return,
        pessimistic_sharpe=worse.sharpe,
        holds_weights=rule.holds_weights,
    )


def read_bars(data: Any, **reading: Any) -> Market:
    """From a file, a pandas frame or a Market."""
    from forven_core.markets.reader import read_market

    if isinstance(data, Market):
        return data
    return read_market(data, Path(data).name if isinstance(data, str | Path) else "data", **reading)


def iso_times(stamps: Ints | Sequence[int]) -> list[str]:
    """As `iso` gives them. Each day and each time of day is written only once, which is several times faster."""
    days, seconds = np.divmod(np.asarray(stamps, np.int64), DAY_SECONDS)
    (days, day), (seconds, second) = (np.unique(each, return_inverse=True) for each in (days, seconds))
    dates = np.array([iso(each * DAY_SECONDS)[:-10] for each in days.tolist()], object)
    clock = np.array([iso(each)[-10:] for each in seconds.tolist()], object)
    return list(dates[day] + clock[second])
