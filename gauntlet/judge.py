"""The only place where a strategy is judged on sealed bars."""

from collections.abc import Sequence

from forven_core.clock import iso
from forven_core.evidence import Check, Evidence
from forven_core.markets.bars import Market
from forven_core.store import Store, StrategyRecord
from forven_core.strategies.backtester import ENGINE_VERSION
from forven_core.strategies.language import parse
from gauntlet.checks import undecided, verdict_of
from gauntlet.deflated_sharpe import run_deflated_sharpe
from gauntlet.history import History

MIN_SEALED_YEARS = 1.0
MIN_SEALED_TRADES = 30


def fingerprint(markets: Sequence[Market]) -> str:
    return " ".join(market.fingerprint() for market in markets)


def record_verdict(
    store: Store, strategy_id: str, checks: list[Check], data: str, look: int | None = None
) -> Evidence:
    verdict, reason = verdict_of(checks)
    evidence = Evidence(
        strategy_id=strategy_id,
        verdict=verdict,
        reason=reason,
        checks=checks,
        data=data,
        engine=ENGINE_VERSION,
        look=look,
    )
    store.evidence.put(evidence)
    return evidence


def judge(store: Store, strategy: StrategyRecord, open_checks: list[Check]) -> Evidence:
    markets = [store.markets.load(name) for name in strategy.markets]
    data = fingerprint(markets)
    if (stored := store.evidence.get(strategy.id, data, ENGINE_VERSION)) and stored.look:
        return stored
    seals = [store.markets.info(name).sealed_from for name in strategy.markets]
    history = History(markets, strategy.costs, max(*seals, (strategy.seen_until or 0) + 1))
    if history.years < MIN_SEALED_YEARS:
        reason = f"Only {history.years:.2f} years are sealed, from {iso(history.since)}."
        return record_verdict(store, strategy.id, [*open_checks, undecided("sealed_history", reason)], data)
    look = store.looks.take(strategy.markets, strategy.id, data, "gauntlet")
    sealed = history.run(parse(strategy.source))
    if sealed.trades < MIN_SEALED_TRADES:
        checks = [undecided("sealed_trades", f"It made {sealed.trades} trades on sealed bars.", sealed=True)]
    else:
        checks = [run_deflated_sharpe(sealed, look.number)]
    return record_verdict(store, strategy.id, open_checks + checks, data, look.number)
