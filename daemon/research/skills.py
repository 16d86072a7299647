"""Quant skills: kinds of edge that the planner knows how to look for, and how far each has earned its trust."""

from typing import NamedTuple

from forven_core.config import Indicator, Scope

OPEN_SEARCH = "open_search"


class Skill(NamedTuple):
    """A skill that has an archetype's name also tries that archetype's text. `cues` spot it in prose."""

    claim: str
    indicators: tuple[Indicator, ...]
    cues: str


SKILLS = {
    OPEN_SEARCH: Skill("The prices hold a pattern that no thesis has named", (), ""),
    "mean_reversion": Skill(
        "Sharp moves overshoot and come back",
        ("move", "zscore", "rsi", "stochastic"),
        r"rever(t|s)\w*|overs(old|hoot\w*)|overbought|dips?|bounces?|rebounds?|rsi|z ?scores?|stochastic|bollinger",
    ),
    "momentum": Skill(
        "Moves that are under way carry on",
        ("move", "trend", "efficiency", "streak"),
        r"momentum|trend follow\w*|trends?|moving averages?|crossovers?|macd|streaks?",
    ),
    "breakout": Skill(
        "New highs and lows draw in more orders",
        ("breakout", "record", "rejection"),
        r"break ?outs?|donchian|new (highs?|lows?)|resistance",
    ),
    "calendar": Skill(
        "Flows recur at set times of the day or week",
        ("hour", "weekday"),
        r"time of day|seasonal\w*|overnight|week(end|day)s?|(mon|tues|wednes|thurs|fri|satur|sun)days?|sessions?",
    ),
    "volume": Skill(
        "Heavy trading shows which side is informed",
        ("volume", "surge", "flow"),
        r"volume|order flow|turnover",
    ),
    "volatility": Skill(
        "What a move means depends on how rough the market is",
        ("volatility", "range", "move"),
        r"volatility|squeezes?|atr",
    ),
    "candles": Skill(
        "Long wicks mark prices that the market refused",
        ("wicks", "rejection", "streak"),
        r"wicks?|candle(stick)?s?|pin bars?|hammers?",
    ),
    "liquidation": Skill(
        "Crowded leverage unwinds", ("funding", "series", "move"), r"funding|liquidations?|open interest"
    ),
    "arbitrage": Skill(
        "Related markets close the gaps between them",
        ("spread", "leader"),
        r"arbitrage|pairs? trad\w*|cointegrat\w*|lead lag",
    ),
    "event_driven": Skill(
        "Prices drift around announcements", ("event", "move"), r"announcements?|fomc|earnings"
    ),
    "macro": Skill(
        "Prices follow rates with a delay", ("series", "trend"), r"yields?|interest rates?|inflation"
    ),
    "market_maker": Skill("Resting quotes are paid for their patience", (), r"market mak\w*"),
}


def skills_of(scope: Scope) -> list[str]:
    """Those whose indicators a thesis uses the greatest share of."""
    if scope.quotes:
        return ["market_maker"]
    named = set(scope.thesis.indicators)
    shares = {
        name: len(named.intersection(skill.indicators)) / len(skill.indicators)
        for name, skill in SKILLS.items()
        if named.intersection(skill.indicators)
    }
    return [name for name, share in shares.items() if share == max(shares.values())] or [OPEN_SEARCH]
