"""Styles of trading, each written in the strategy language to suit a market or universe and the data on hand."""

from forven_core.strategies.archetypes.available import Available, MarketTerms
from forven_core.strategies.archetypes.templates import NAMES, Template, archetype

__all__ = ["NAMES", "Available", "MarketTerms", "Template", "archetype"]
