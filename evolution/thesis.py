"""How a thesis narrows a search: to some indicators, to one regime, and to slower trades."""

import re

from evolution.genes import CONDITION, Clause, Comparison, Gene
from evolution.ground import Ground
from forven_core.clock import DAY_SECONDS
from forven_core.config import Regime
from forven_core.markets.timeframe import timeframe_seconds


def admits(ground: Ground, gene: Gene) -> bool:
    """Steers only give a side to a filter, so they suit any thesis."""
    thesis = ground.thesis
    if gene.steers:
        return True
    if thesis.timeframe:
        bars = gene.values.get("lookback", gene.values.get("hold"))
        unit = DAY_SECONDS if gene.family.startswith("higher") else ground.markets[0].bar_seconds
        if bars is not None and bars * unit < timeframe_seconds(thesis.timeframe):
            return False
    return not (thesis.indicators and isinstance(gene, Clause)) or _indicator(gene) in thesis.indicators


def _indicator(clause: Gene) -> str:
    """The name by which a thesis asks for this clause."""
    return re.split(r"[^a-z]", clause.family)[0].replace("hours", "event")


def guard(regime: Regime, longest: int) -> Clause:
    """The condition that every entry must meet too."""
    days, month = min(96, longest // 2), min(720, longest)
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
