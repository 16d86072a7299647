"""Theses that need no model: an open search, the archive's best, and each skill in the order of its promise."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from daemon.research.context import ResearchContext
from daemon.research.lab import Lab
from daemon.research.skills import OPEN_SEARCH, SKILLS
from forven_core.config import Regime, Scope, Thesis
from forven_core.markets.timeframe import timeframe_label
from forven_core.store.crucibles import Crucible, CrucibleStatus, Idea
from forven_core.strategies import archetypes
from forven_core.strategies.language import parse
from forven_core.text import listed, words

UNTESTABLE = (
    "It cannot be tested: its words name nothing that a search can measure in this workspace's data. Add it "
    "again with a rule, or with a word such as dips, momentum, breakouts, weekdays, volume or volatility."
)
_SLOWER = (4, 24)  # bars
_ASSETS = {"bitcoin": "btc", "ethereum": "eth", "ether": "eth", "solana": "sol"}
_REGIME_CUES = {
    Regime.RISING: r"uptrends?|bull markets?|rising markets?",
    Regime.FALLING: r"downtrends?|bear markets?|falling markets?",
    Regime.RANGING: r"ranging|sideways|range bound|choppy",
    Regime.TRENDING: r"trending",
    Regime.CALM: r"calm|quiet|low volatility",
    Regime.VOLATILE: r"volatile|high volatility",
}


class Proposal(NamedTuple):
    idea: Idea
    source: str


def next_proposal(context: ResearchContext, lab: Lab, market: str) -> Proposal | None:
    """The most promising thesis that the market has not had."""
    return next(
        (each for each in _proposals(context, lab, market) if not context.crucibles.twin(each.idea)), None
    )


def cued_skills(text: str) -> list[str]:
    """The skills that some prose speaks of, the most often mentioned first."""
    said = " ".join(words(text))
    counts = {
        name: len(re.findall(rf"\b(?:{each.cues})\b", said)) for name, each in SKILLS.items() if each.cues
    }
    return [name for name, count in Counter(counts).most_common() if count]


def detailed(context: ResearchContext, idea: Idea) -> Idea:
    """Fills in what an idea leaves out, from its words. The workspace must hold a market."""
    markets = idea.markets or [_market_for(context, idea.claim, idea.scope.hedge)]
    scope, said = idea.scope, " ".join(words(idea.claim))
    if not scope.thesis.indicators and not scope.quotes:
        available = archetypes.Available.of(context.store)
        usable = (_skill_idea(name, markets[0], available) for name in cued_skills(idea.claim))
        scopes = [each.scope for each in usable if each][:2]
        regime = next(
            (name for name, cues in _REGIME_CUES.items() if re.search(rf"\b({cues})\b", said)), None
        )
        thesis = Thesis(
            indicators=sorted({name for each in scopes for name in each.thesis.indicators}),
            regime=scope.thesis.regime or regime,
            timeframe=scope.thesis.timeframe,
        )
        scope = Scope(
            inputs=sorted({name for each in (scope, *scopes) for name in each.inputs}),
            hedge=scope.hedge,
            quotes=not scope.hedge and any(each.quotes for each in scopes[:1]),
            thesis=thesis,
        )
    return Idea(claim=idea.claim, markets=markets, scope=scope, rule=idea.rule)


def understood(context: ResearchContext, crucible: Crucible) -> str:
    """What will be tested for it, or has been, and so all that a certificate would show."""
    if crucible.refined or crucible.status in (CrucibleStatus.UNTESTABLE, CrucibleStatus.DUPLICATE):
        return reading(crucible)
    if not context.store.markets.names():
        return "It will be read once the workspace holds a market."
    as_worded = reading(crucible.model_copy(update=dict(detailed(context, crucible))))
    return f"{as_worded} A language model, if one is set, may read it otherwise."


def reading(crucible: Crucible) -> str:
    """Its scope in words, or why it has none."""
    scope, thesis, markets = crucible.scope, crucible.scope.thesis, listed(crucible.markets)
    if not crucible.searchable:
        if crucible.rule:
            return f"Only its rule is tested, on {markets}: its words name nothing that a search can measure."
        return UNTESTABLE
    limits = [
        f"read {' or '.join(thesis.indicators)}" if thesis.indicators else "read any indicator",
        scope.quotes and "rest quotes on both sides",
        scope.hedge and f"hedge in {scope.hedge}",
        scope.inputs and f"may use {listed(scope.inputs)}",
        thesis.regime and f"enter only while the market is {thesis.regime}",
        thesis.timeframe and f"span {thesis.timeframe} or more",
    ]
    return (
        f"Search {markets} for rules that {'; '.join(each for each in limits if isinstance(each, str))}."
        f"{' Test its own rule too.' * bool(crucible.rule)} Nothing else in the claim is tested."
    )


def _market_for(context: ResearchContext, claim: str, hedge: str | None) -> str:
    """The one that the claim names; among equals, one that can be judged, and then the least researched."""
    said = f" {' '.join(_ASSETS.get(word, word) for word in words(claim))} "
    tried = context.crucibles.count_by_market()

    def rank(name: str) -> tuple[bool, bool, bool, bool, int]:
        spelled = words(name) or [name]
        asset = re.sub(r"(?<=.)usd[tc]?$", "", spelled[0])
        short = context.store.markets.info(name).sealed_years < 1
        return (
            name == hedge,
            f" {' '.join(spelled)} " not in said,
            f" {asset} " not in said,
            short,
            tried[name],
        )

    return min(context.store.markets.names(members=False), key=rank)


def _proposals(context: ResearchContext, lab: Lab, market: str) -> Iterator[Proposal]:
    # An open search has the best chance of any one search, so it goes first.
    yield Proposal(Idea(claim=f"{SKILLS[OPEN_SEARCH].claim}.", markets=[market]), OPEN_SEARCH)
    if leading := lab.leading_indicators(market):
        claim = f"The archive's best rule is right to read {', '.join(leading)}."
        yield Proposal(
            Idea(claim=claim, markets=[market], scope=Scope(thesis=Thesis(indicators=leading))), "archive"
        )
    tried, trust = Counter(context.crucibles.sources_on(market)), context.confidences()
    available = archetypes.Available.of(context.store)
    for name in sorted(SKILLS, key=lambda name: -trust[name].confidence / math.sqrt(1 + tried[name])):
        if idea := _skill_idea(name, market, available):
            yield from (
                Proposal(each, name) for each in _variations(idea, available.markets[market].bar_seconds)
            )


def _skill_idea(name: str, market: str, available: archetypes.Available) -> Idea | None:
    """None if the workspace lacks the data that the skill reads."""
    skill = SKILLS[name]
    thesis = Thesis(indicators=list(skill.indicators))
    if name not in archetypes.NAMES:
        return Idea(claim=f"{skill.claim}.", markets=[market], scope=Scope(thesis=thesis))
    for second in available.markets:
        if source := archetypes.archetype(name, [market, second], available).source:
            rule = parse(source)
            inputs = [*rule.others, *rule.series]
            scope = Scope(inputs=inputs, hedge=rule.hedge, quotes=rule.rests_quotes, thesis=thesis)
            return Idea(claim=f"{skill.claim}.", markets=[market], scope=scope, rule=source)
    return None


def _variations(idea: Idea, bar_seconds: int) -> Iterator[Idea]:
    yield idea
    for timeframe in (None, *(timeframe_label(bars * bar_seconds) for bars in _SLOWER)):
        for regime in (None, *Regime):
            if regime or timeframe:
                thesis = idea.scope.thesis.model_copy(update={"regime": regime, "timeframe": timeframe})
                limits = [
                    regime and f"while the market is {regime}",
                    timeframe and f"over {timeframe} or more",
                ]
                yield Idea(
                    claim=", ".join(filter(None, [idea.claim.rstrip("."), *limits])) + ".",
                    markets=idea.markets,
                    scope=idea.scope.model_copy(update={"thesis": thesis}),
                )
