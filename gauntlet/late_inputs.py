"""Keeps a model's predictions, imported as a series or a column, from earning a certificate.

A model that was fitted on the bars that it predicts has memorised a little of each outcome. No test can tell that from
a real lead of the same size. But what it memorised is over once the predicted period is. So the edge must survive
reading these inputs a quarter late, unless a person says that they are observations.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from forven_core.clock import DAY_SECONDS
from forven_core.config import GauntletConfig
from forven_core.evidence import Check
from forven_core.markets.bars import Market, Series
from forven_core.markets.joins import as_of
from forven_core.strategies.code import InputKind, names_read
from forven_core.strategies.history import History
from forven_core.strategies.language import Strategy
from gauntlet.checks import decided, undecided
from gauntlet.deflated_sharpe import run_deflated_sharpe
from gauntlet.subject import Holdout, Subject

LATE_DAYS = 91
ALWAYS_OBSERVED = ("VIX", "carry")
_KEPT = 0.5
_IMPORTED: tuple[InputKind, ...] = ("series", "column")


def late_inputs(subject: Subject, kinds: tuple[InputKind, ...] = _IMPORTED) -> list[Check]:
    """A hold, unless it keeps half of its skill Sharpe."""
    names, own = _in_doubt(subject.strategy, subject.config, kinds), subject.backtest.skill_sharpe
    if not names or own <= 0:
        return []
    kept = _late(subject.history, names, kinds).run(subject.strategy).skill_sharpe / own
    found = f"it keeps {max(kept, 0):.0%} of its skill Sharpe, and {_KEPT:.0%} is needed."
    return [_outcome("late_inputs", names, kept, _KEPT, kept >= _KEPT, found)]


def sealed_late_inputs(holdout: Holdout) -> list[Check]:
    """A hold, unless it still passes the deflated Sharpe gate. A small leak could lift a weak rule over that."""
    subject, kinds = holdout.subject, _IMPORTED
    if not (names := _in_doubt(subject.strategy, subject.config, kinds)):
        return []
    gate = run_deflated_sharpe(replace(holdout, history=_late(holdout.history, names, kinds)))
    assert gate.value is not None and gate.threshold is not None
    found = f"luck does as well with probability {gate.value:.2g}, and under {gate.threshold:g} is needed."
    check = _outcome("sealed_late_inputs", names, gate.value, gate.threshold, gate.passed, found)
    return [check.model_copy(update={"sealed": True})]


def _in_doubt(strategy: Strategy, config: GauntletConfig, kinds: tuple[InputKind, ...]) -> list[str]:
    observed = {name.casefold() for name in (*ALWAYS_OBSERVED, *config.observed)}
    return [name for name in names_read(strategy.inputs, *kinds) if name.casefold() not in observed]


def _outcome(name: str, inputs: list[str], value: float, limit: float, passed: bool, found: str) -> Check:
    reason = f"With {', '.join(map(repr, inputs))} read {LATE_DAYS} days late, {found}"
    if passed:
        return decided(name, value, limit, True, reason)
    advice = (
        "The predictions of a model that was fitted on these bars behave like that. A model can earn a certificate "
        "only in a forward trial: see `forven weights register`. If the values are observations, as they were "
        "published, list their names in the setting gauntlet.observed."
    )
    return undecided(name, f"{reason} {advice}", value, limit)


def _late(history: History, names: list[str], kinds: tuple[InputKind, ...]) -> History:
    def late(market: Market) -> Market:
        series = _changed(market.series, names if "series" in kinds else [], _late_series)
        return replace(market, series=series, columns=_changed(market.columns, names, _late_column))

    return history.altered(late)


def _changed(
    held: Mapping[str, Series], names: list[str], change: Callable[[Series], Series]
) -> dict[str, Series]:
    return {name: change(each) if name in names else each for name, each in held.items()}


def _late_series(series: Series) -> Series:
    """One that is slower than the delay is a whole value late."""
    spacing = int(np.median(np.diff(np.sort(series.time).astype(np.float64)))) if len(series.time) > 1 else 0
    return replace(series, known_at=series.known_at + max(LATE_DAYS * DAY_SECONDS, spacing))


def _late_column(column: Series) -> Series:
    return replace(column, value=as_of(column.time + LATE_DAYS * DAY_SECONDS, column.value, column.time))
