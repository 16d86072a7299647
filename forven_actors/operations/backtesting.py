"""Backtests as users ask for them. No cluster is started."""

import math
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_type_hints

import numpy as np

from forven_core.clock import DAY_SECONDS, iso
from forven_core.config import Costs
from forven_core.display import Displayed
from forven_core.errors import ForvenError, NotFoundError, StrategyError
from forven_core.exchanges.fees import venue_costs
from forven_core.markets.bars import Ints, Market
from forven_core.store import Store, StrategyRecord
from forven_core.store.looks import Look
from forven_core.strategies.backtester import Backtester
from forven_core.strategies.language import MAX_CHARACTERS, Strategy, parse
from forven_core.strategies.loading import earliest_seal, fingerprint, traded, whole_markets
from forven_core.strategies.result import Backtest, Trade
from forven_core.strategies.slips import slips
from gauntlet.statistics import sharpe

if TYPE_CHECKING:
    from pandas import DataFrame

_FIGURES = (
    "total_return",
    "buy_and_hold_return",
    "sharpe",
    "skill_sharpe",
    "max_drawdown",
    "time_in_market",
    "fees_paid",
    "slippage_paid",
    "funding_paid",
    "bars_missing_funding",
)


@dataclass(frozen=True, repr=False)
class BacktestRun(Displayed):
    """`sealed_from` is None for a file of bars. `look` is None unless the run went past the seal."""

    result: Backtest
    source: str
    generated: bool = False
    sealed_from: int | None = None
    look: int | None = None
    slips: Sequence[str] = ()
    buy_and_hold_sharpe: float = math.nan
    pessimistic_return: float = math.nan  # the total, under pessimistic fills
    pessimistic_sharpe: float = math.nan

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
        return [unfunded] * bool(missing) + [flattered] * bool(rests_on_fills) + list(self.slips)

    @property
    def trades(self) -> "DataFrame":
        from pandas import DataFrame, to_datetime

        frame = DataFrame(self.result.trades, columns=list(Trade._fields)).astype(get_type_hints(Trade))
        times = {name: to_datetime(frame[name], unit="s", utc=True) for name in ("entry_time", "exit_time")}
        return frame.assign(**times)

    @property
    def equity(self) -> "DataFrame":
        """At each bar's close, indexed by that bar's opening time."""
        from pandas import DataFrame, to_datetime

        from forven_actors.report.series import drawdown

        result = self.result
        columns = {"equity": result.equity, "drawdown": drawdown(result.equity), "exposure": result.exposure}
        return DataFrame(columns, to_datetime(result.timestamp, unit="s", utc=True).rename("time"))

    def document(self) -> dict[str, Any]:
        document = self.lazy_document()
        return document | {"trades": list(document["trades"])}

    def lazy_document(self) -> dict[str, Any]:
        """To be written out once. Its trades are made as they are read, which is much faster when they are many."""
        result = self.result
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
            "pessimistic_return": self.pessimistic_return,
            "pessimistic_sharpe": self.pessimistic_sharpe,
            "warnings": self.warnings,
            "source": self.source,
            "trades": _written(result.trades),
        }


def _written(trades: Sequence[Trade]) -> Iterator[dict[str, Any]]:
    entries = iso_times([trade.entry_time for trade in trades])
    exits = iso_times([trade.exit_time for trade in trades])
    for trade, entered, left in zip(trades, entries, exits, strict=True):
        side, _, entry_price, _, exit_price, exit_reason, quantity, net_return = trade
        yield {
            "side": side,
            "entry_time": entered,
            "entry_price": entry_price,
            "exit_time": left,
            "exit_price": exit_price,
            "exit_reason": exit_reason,
            "quantity": quantity,
            "net_return": net_return,
        }


def backtest(
    strategy: str | Path,
    *,
    market: str | None = None,
    data: Any = None,
    costs: Costs | None = None,
    unseal: bool = False,
    store: Store | None = None,
    **reading: Any,
) -> BacktestRun:
    """Run a strategy (a file, a stored id or its text) on a stored `market`, or on `data`: a file or a frame.

    A market stops at its seal unless `unseal` is set, which counts as a look. A stored strategy keeps its own
    costs unless others are given, and its own market if it has just one. `reading` says how to read `data`,
    as for an import.
    """
    if market is not None and data is not None:
        raise ForvenError("Both a market and a file of bars were given. Give --market or --data, not both.")
    if unseal and data is not None:
        raise ForvenError("A file of bars has no seal. Leave out --unseal, or give --market.")
    if data is None and (given := [name for name, value in reading.items() if value]):
        raise ForvenError(
            f"--{given[0].replace('_', '-')} says how to read a file. Leave it out, or give --data."
        )
    rule, record = resolve(strategy, store)
    costs = costs or (record.costs if record else None)
    if data is not None:
        bars = read_bars(data, **reading)
        if rule.others or rule.series:
            with nullcontext(store) if store else Store() as workspace:
                bars = workspace.markets.with_inputs(bars, rule.others, rule.series)
        return _run(rule, Backtester(bars, costs))
    if market is None:
        if record is None or len(record.markets) > 1:
            raise ForvenError("No bars were given. Give --market NAME or --data FILE.")
        market = record.markets[0]

    with nullcontext(store) if store else Store() as workspace:
        if _is_file(market) and market not in workspace.markets.names():
            raise NotFoundError(f"{market} is a file, and no imported market. Give it as --data {market}.")
        costs = venue_costs(workspace, traded([market], rule.hedge), costs)
        if unseal:
            return unsealed_runs(workspace, rule, [market], costs, record)[0]
        return open_runs(workspace, rule, [market], costs, record)[0]


def open_runs(
    store: Store, rule: Strategy, markets: list[str], costs: Costs, known: StrategyRecord | None
) -> list[BacktestRun]:
    """All stop where a search or the gauntlet's checks on open bars would."""
    seal = store.markets.open_until(_sealing(rule, markets, known))
    return [_run(rule, Backtester(bars, costs), seal) for bars in whole_markets(store, markets, rule, seal)]


def unsealed_runs(
    store: Store, rule: Strategy, markets: list[str], costs: Costs, known: StrategyRecord | None
) -> list[BacktestRun]:
    """One look for all the markets. If the gauntlet has taken it at these very bars, it is that same one."""
    histories = whole_markets(store, markets, rule)
    backtesters = [Backtester(bars, costs) for bars in histories]
    for backtester in backtesters:
        backtester.require(rule.inputs)  # before a look is spent on a strategy that cannot run
    data, look = fingerprint(histories), _wider_look(store, rule, histories, costs, known)
    if look is None:
        with store.database.transaction():
            look = store.looks.take(
                markets, register(store, rule, markets, costs, known).id, data, "backtest"
            )
    seal = earliest_seal(store, _sealing(rule, markets, known))
    return [_run(rule, each, seal, look.number) for each in backtesters]


def _sealing(rule: Strategy, markets: list[str], known: StrategyRecord | None) -> list[str]:
    """The markets whose earliest seal applies. A stored strategy has one seal, whichever of its own is run."""
    return traded(known.markets if known and set(markets) <= set(known.markets) else markets, rule.hedge)


def _wider_look(
    store: Store, rule: Strategy, histories: list[Market], costs: Costs, known: StrategyRecord | None
) -> Look | None:
    """One that a stored strategy has taken at all its markets, of which these are some."""
    loaded = {bars.name: bars for bars in histories}
    if known is None or costs != known.costs or not loaded.keys() < set(known.markets):
        return None
    rest = whole_markets(store, [name for name in known.markets if name not in loaded], rule)
    loaded |= {bars.name: bars for bars in rest}
    taken = {(each.strategy_id, each.data): each for each in store.looks.list(histories[0].name)}
    return taken.get((known.id, fingerprint([loaded[name] for name in known.markets])))


def _run(
    rule: Strategy, backtester: Backtester, sealed_from: int | None = None, look: int | None = None
) -> BacktestRun:
    bars, result = backtester.market, backtester.run(rule)
    held = float(sharpe(result.market_returns, bars.days_per_year))
    (worse,) = backtester.with_fills(pessimistic=True).score([rule.program])
    return BacktestRun(
        result,
        rule.source,
        bars.generated,
        sealed_from,
        look,
        slips(rule, result.trades, bars),
        held,
        float(worse["total_return"]),
        float(worse["sharpe"]),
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


def resolve(strategy: str | Path, store: Store | None = None) -> tuple[Strategy, StrategyRecord | None]:
    """The strategy that a file, an id or a text names, with its record if it was an id.

    Text with a line break is never taken for a file, and nor is an id that `store` holds.
    """
    name = str(strategy)
    if isinstance(strategy, str) and ("\n" in name or "=" in name) and not _is_file(name):
        return parse(name), None
    if isinstance(strategy, str) and name.isalnum() and (not _is_file(name) or _is_stored(name, store)):
        with nullcontext(store) if store else Store() as workspace:
            record = workspace.strategies.get(name)
        return parse(record.source), record
    try:
        with Path(name).open(encoding="utf-8") as file:
            return parse(file.read(MAX_CHARACTERS + 1)), None
    except FileNotFoundError:
        raise NotFoundError(
            f"There is no strategy file {name!r}. Give a file, a stored id, or a rule such as "
            '"long_entry = close > sma(close, 200); long_exit = not long_entry".'
        ) from None
    except UnicodeDecodeError:
        raise StrategyError(f"{name} is not UTF-8 text. Save it as UTF-8.") from None
    except StrategyError as error:
        raise StrategyError(f"{name}{' ' if str(error).startswith('line') else ': '}{error}") from None


def register(
    store: Store, rule: Strategy, markets: list[str], costs: Costs, known: StrategyRecord | None
) -> StrategyRecord:
    """Stores a person's rule on these markets and costs. What its version has already seen stays with it."""
    origin = known.origin if known else "user"
    return store.strategies.add(rule.source, rule.version, markets, costs, origin=origin, seen_until=None)


def _is_stored(name: str, store: Store | None) -> bool:
    try:
        return store is not None and store.strategies.get(name).id == name
    except NotFoundError:
        return False


def _is_file(name: str) -> bool:
    return len(name) < 256 and name.isprintable() and Path(name).is_file()
