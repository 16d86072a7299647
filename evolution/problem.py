"""What a search is given."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from forven_core.config import Costs, EvolutionConfig, Thesis
from forven_core.markets.bars import Market
from forven_core.markets.instrument import Instrument
from forven_core.markets.panel import Panel
from forven_core.strategies.backtester import ENGINE_VERSION
from forven_core.strategies.straddle_costs import at_mean_costs


@dataclass(frozen=True, eq=False)
class Problem:
    """`markets` are cut at their seal, and carry the other markets, series and calendars named here.

    `asked_for` are the names that they were given by, where one of those is a universe's.
    """

    markets: Sequence[Market]
    costs: Costs
    config: EvolutionConfig
    others: Sequence[str] = ()
    series: Sequence[str] = ()
    calendars: Sequence[str] = ()
    hedge: str | None = None
    quotes: bool = False
    thesis: Thesis = field(default_factory=Thesis)
    asked_for: Sequence[str] = ()
    table_bytes: int = 512 << 20  # for entry rules' comparisons; the rest are worked out as they are needed

    @property
    def names(self) -> list[str]:
        return list(self.asked_for or (market.name for market in self.markets))

    @cached_property
    def breeds_weights(self) -> bool:
        """Several markets get weight rules, unless a weight rule could not trade them as asked."""
        return (
            len(self.markets) > 1
            and not (self.hedge or self.quotes)
            and len({market.bar_seconds for market in self.markets}) == 1
            and all(market.instrument is not Instrument.BINARY for market in self.markets)
            and not (any(len(market.bars) for market in self.markets) and Panel(self.markets).overlaps().size)
        )

    @property
    def ranked_markets(self) -> list[Market]:
        """With the costs at which genomes are ranked."""
        return [at_mean_costs(market, self.costs) for market in self.markets]

    @property
    def research_generations(self) -> int:
        return self.config.universe_generations if self.breeds_weights else self.config.research_generations

    @property
    def last_bar(self) -> int:
        return max(int(market.bars.timestamp[-1]) for market in self.markets)

    @property
    def question(self) -> str:
        """Equal for searches whose genomes mean the same, and so can share a population."""
        costs = [bps + 0.0 for bps in self.costs.model_dump().values()]
        inputs = [self.others, self.series, self.calendars]
        asked = [self.names, costs, *inputs, self.hedge, self.quotes, self.thesis.model_dump()]
        return json.dumps([*asked, "weights"] if self.breeds_weights else asked)

    @cached_property
    def data(self) -> str:
        """Changes whenever a genome's score could."""
        return " ".join([ENGINE_VERSION, *(market.fingerprint() for market in self.markets)])
