"""What each move needs. Every input is read from the store, so no caller supplies one."""

import math
import re

from forven_core.config import HiveConfig
from forven_core.config.promotion import PromotionConfig
from forven_core.config_file import validated
from forven_core.markets.instrument import Instrument
from forven_core.store import ApprovalKind, ForwardRecord, Stage, Store, StrategyRecord
from forven_core.store.certificates import straddle_markets
from forven_core.store.market_info import market_rows
from forven_core.store.sources import has_venues, sources
from forven_core.store.stages import LEGAL_MOVES
from forven_core.store.strategies import hedges

# The moves that a person decides, by the stage that they leave.
APPROVAL_TO_LEAVE = {Stage.GAUNTLET: ApprovalKind.PAPER, Stage.SHADOW: ApprovalKind.LIVE}
_MOST_NAMED = 3
_SETS_WEIGHT = re.compile(r"(^|;) *weight *=", re.MULTILINE)  # Parsing would load the kernel, for one word.


def next_stage(stage: Stage) -> Stage | None:
    return None if stage in (Stage.LIVE_GRADUATED, Stage.ARCHIVED) else LEGAL_MOVES[stage][0]


def unmet(store: Store, strategy_id: str, hive: HiveConfig) -> list[str]:
    """What its next stage lacks, a sentence each, apart from a person's approval. Empty when it qualifies."""
    # `model_copy` and `model_construct` skip validation, and with it the floors.
    settings = {name: getattr(hive, name) for name in PromotionConfig.model_fields}
    config = validated(PromotionConfig, settings, "In the promotion settings")
    with store.database.snapshot():
        strategy = store.strategies.get(strategy_id)
        if next_stage(strategy.stage) is None:
            return [f"It is {strategy.stage}, and there is no stage to promote it to."]
        faults = [store.evidence.certificate_fault(strategy.id)]
        if strategy.stage is Stage.PAPER and not strategy.uncertified:
            faults += _for_shadow(store.forward.get(strategy.id, Stage.PAPER), config, _results(strategy))
            faults += unquoted(store, strategy, hive)
        elif strategy.stage is Stage.SHADOW:
            faults += never_live(store, strategy)
            paper, shadow = (store.forward.get(strategy.id, each) for each in (Stage.PAPER, Stage.SHADOW))
            faults += _for_live(paper, shadow, config, _results(strategy))
        return [fault for fault in faults if fault]


def never_live(store: Store, strategy: StrategyRecord) -> list[str]:
    generated = sorted(store.markets.generated().intersection(strategy.markets))
    return [f"The market {name} is generated, and can never be traded live." for name in generated] + [
        f"The market {name} is derived from options, and no venue lists it, so it can never be traded live."
        for name in straddle_markets(store.database, strategy.id)[:1]
    ]


def unquoted(store: Store, strategy: StrategyRecord, config: HiveConfig) -> list[str]:
    """An entry needs a quote for each leg."""
    if not has_venues(store, strategy.markets):
        return []
    legs = {*store.markets.members(strategy.markets), *hedges(store.database, strategy.id)}
    unfed = legs - sources(store, config.floor).keys()
    faults = []
    for row in market_rows(store.database, sorted(unfed)) if unfed else ():
        has_no_feed = row["generated"] or row["instrument"] in (Instrument.BINARY, Instrument.STRADDLE)
        step = (
            "No such market is fed, so it stays on paper." if has_no_feed else "Fetch it, or set floor.feeds."
        )
        if strategy.stage is Stage.PAPER and not row["generated"]:
            step += " To trade it on paper with no feed, import newer bars and run `forven tick`."
        faults.append(f"Nothing feeds {row['name']}, and shadow enters only at a venue's quotes. {step}")
    more = len(faults) - _MOST_NAMED
    return faults[:_MOST_NAMED] + (
        [f"Nor is anything feeding {more} more of its markets."] if more > 0 else []
    )


def _results(strategy: StrategyRecord) -> str:
    """What its record counts as `trades`."""
    return "days in the market" if _SETS_WEIGHT.search(strategy.source) else "closed trades"


def _for_shadow(paper: ForwardRecord | None, config: PromotionConfig, results: str) -> list[str | None]:
    paper = paper or _NO_RECORD
    return [
        _at_least("days on paper", paper.days, config.min_days_paper),
        _at_least(f"{results} on paper", paper.trades, config.min_trades_paper),
        _above("Sharpe on paper", _finite(paper.sharpe), config.min_sharpe_paper),
    ]


def _for_live(
    paper: ForwardRecord | None, shadow: ForwardRecord | None, config: PromotionConfig, results: str
) -> list[str | None]:
    paper, shadow = paper or _NO_RECORD, shadow or _NO_RECORD
    growth = max(1 + paper.total_return, 0) * max(1 + shadow.total_return, 0)
    return [
        _at_least("days in shadow", shadow.days, config.min_days_shadow),
        _at_least(f"{results} in shadow", shadow.trades, config.min_trades_shadow),
        _at_least("days over paper and shadow", paper.days + shadow.days, config.min_days_forward),
        _at_least(
            f"{results} over paper and shadow", paper.trades + shadow.trades, config.min_trades_forward
        ),
        _above("Sharpe in shadow", _finite(shadow.sharpe), config.min_sharpe_shadow),
        _above("return over paper and shadow", _finite(growth - 1), config.min_return_forward, ".2%"),
        _above("profit factor in shadow", shadow.profit_factor, config.min_profit_factor_shadow),
        _drawdown("on paper", paper, config.max_drawdown_forward),
        _drawdown("in shadow", shadow, config.max_drawdown_forward),
    ]


# Each test is written as its passing case, so that NaN fails it.
_NO_RECORD = ForwardRecord(0, 0, math.nan, math.nan, math.nan, math.nan)


def _at_least(what: str, value: float, least: float) -> str | None:
    return None if value >= least else f"It has {math.floor(value * 10) / 10:g} of {least:g} {what}."


def _above(what: str, value: float, bar: float, style: str = ".2f") -> str | None:
    return None if value > bar else f"Its {what} is {_shown(value, style)}, and must be above {bar:{style}}."


def _drawdown(where: str, record: ForwardRecord, limit: float) -> str | None:
    depth = abs(record.max_drawdown)
    if depth <= limit:
        return None
    return f"Its drawdown {where} is {_shown(depth, '.2%')}, and may be at most {limit:.2%}."


def _finite(value: float) -> float:
    return value if math.isfinite(value) else math.nan


def _shown(value: float, style: str) -> str:
    return "not known yet" if math.isnan(value) else format(value, style)
