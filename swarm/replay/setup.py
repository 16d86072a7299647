"""Sets a replay up: its founders, its span, the look that it may cost, and its scratch store."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

import xxhash

from forven_core.clock import DAY_SECONDS, iso
from forven_core.config import Costs, HiveConfig
from forven_core.errors import ForvenError
from forven_core.exchanges.fees import venue_costs
from forven_core.markets.timeframe import bar_close
from forven_core.store import Store
from forven_core.strategies.archetypes import NAMES, Available, archetype
from forven_core.strategies.language import Strategy, parse
from forven_core.strategies.loading import traded
from forven_core.strategies.resolving import register, resolve_for_agent
from swarm.execution.market_data import MarketData
from swarm.execution.steps import Feed
from swarm.lifecycle.factory import AgentFactory, main_markets, resolve_markets
from swarm.replay.records import Founder, ReplayPlan

DEFAULT_ARCHETYPES = ("momentum", "mean_reversion", "volatility")
MAX_TICKS = 50_000
_WARM_UP_SHARE, _WARM_UP_DAYS = 0.25, 365


class ResolvedFounder(NamedTuple):
    family: str
    rule: Strategy
    markets: list[str]
    costs: Costs
    origin: str = "user"
    seen_until: int | None = None


@dataclass(frozen=True, eq=False)
class ReplaySetup:
    founders: list[ResolvedFounder]
    markets: list[str]
    feed: Feed  # cut at `end`
    start: int
    end: int
    ticks: list[int]
    crosses_seal: bool
    universes: dict[str, list[str]]  # the members of each

    @classmethod
    def of(cls, store: Store, config: HiveConfig, plan: ReplayPlan) -> "ReplaySetup":
        named = [name for each in plan.founders for name in each.markets]
        if unused := [name for name in plan.markets if named and name not in named]:
            raise ForvenError(f"No agent was given for {unused[0]}. Give it one, or leave the market out.")
        if not (wanted := named or plan.markets or store.markets.names(members=False)):
            raise ForvenError("The workspace has no markets. Import one, or try the sample SAMPLE-SPOT.")
        names = resolve_markets(store, wanted)
        kinds = DEFAULT_ARCHETYPES[: max(config.max_agents // len(names), 1)]
        asked = plan.founders or [Founder(strategy=kind, markets=[name]) for kind in kinds for name in names]
        if len(asked) > config.max_agents:
            raise ForvenError(
                f"There are {len(asked)} founders, and max_agents is {config.max_agents}. "
                "Name fewer markets or agents, or raise max_agents."
            )
        # The span depends on the hedges' seals, and a founder's rule on the span's start.
        sealing: list[str] = []
        found = sorted(names)
        while found != sealing:
            sealing = found
            seal = min(each.sealed_from for each in store.markets.list(sealing))
            start, end = _span(store, names, seal, plan)
            founders = [_resolved(store, config, each, start) for each in asked]
            found = sorted({*sealing, *_traded(founders)})
        if any(each.rule.pushed for each in founders):
            raise ForvenError("Pushed weights cannot be replayed. See their record with `forven trials`.")
        step = round(plan.interval_hours * 3600)
        if (end - start) // step > MAX_TICKS:
            raise ForvenError(
                f"That is {(end - start) // step:,} ticks, and the limit is {MAX_TICKS:,}. "
                "Give a longer interval or a shorter span."
            )
        universes = {
            name: store.markets.members([name]) for name in store.markets.universes() if name in names
        }
        read = {*store.markets.members(names), *(name for each in founders for name in each.rule.others)}
        feed = MarketData(store).feed(
            sorted(read), sorted({name for each in founders for name in each.rule.series}), end
        )
        markets = sorted({name for each in founders for name in each.markets})
        return cls(
            founders, markets, feed, start, end, [*range(start + step, end, step), end], end > seal, universes
        )

    def populate(self, scratch: Store, store: Store, config: HiveConfig) -> None:
        """Copies the bars into the scratch store, whose clock is at the start, and spawns the founders there."""
        scratch.markets.add_many([each for each in self.feed.markets.values() if len(each.bars)])
        for name, members in self.universes.items():
            scratch.markets.group(name, [each for each in members if len(self.feed.markets[each].bars)])
        for name, series in self.feed.series.items():
            scratch.series.add(name, series, store.series.info(name).kind)
        factory = AgentFactory(scratch, config)
        stake = config.total_capital * min(1 / len(self.founders), config.max_capital_per_agent_pct)
        for each in self.founders:
            record = scratch.strategies.add(
                each.rule.source,
                each.rule.version,
                each.markets,
                each.costs,
                origin=each.origin,
                seen_until=each.seen_until,
            )
            factory.from_stored(record.id, capital=stake, family=each.family)

    def take_look(self, store: Store, config: HiveConfig, plan: ReplayPlan) -> int | None:
        """Fixes the seals, as any search does, and takes the look if the seal is crossed.

        The very same replay again is the same look; any other setting makes it another.
        """
        for name in _traded(self.founders):  # One by one, since they make no universe.
            store.markets.fix_seal([name])
        if not self.crosses_seal:
            return None
        first = self.founders[0]
        asked = [plan.model_dump_json(exclude={"actors"}), config.model_dump_json(exclude={"home"})]
        asked += [each.rule.version for each in self.founders]
        asked += [market.fingerprint() for market in self.feed.markets.values()]
        record = register(store, first.rule, first.markets, first.costs, None)
        data = f"replay {xxhash.xxh3_64_hexdigest(' '.join(asked).encode())}"
        return store.looks.take(_traded(self.founders), record.id, data, "replay").number


def _traded(founders: list[ResolvedFounder]) -> list[str]:
    return sorted({name for each in founders for name in traded(each.markets, each.rule.hedge)})


def _span(store: Store, names: list[str], seal: int, plan: ReplayPlan) -> tuple[int, int]:
    """The start and the end. By default the bars before the start serve to warm up and to breed on."""
    infos = [store.markets.info(name) for name in names]
    first, latest = max((bar_close(each.first.timestamp, each.bar_seconds), each.name) for each in infos)
    last = min(max(each.last_close for each in infos), int(store.clock.now()))
    end = min(_seconds(plan.end), last) if plan.end else last if plan.unseal else seal
    if end > seal and not plan.unseal:
        raise ForvenError(
            f"The replay would end at {iso(end)}, and bars from {iso(seal)} are sealed. "
            "End it earlier, or pass --unseal, which costs one look."
        )
    if first >= end and not plan.end:
        raise ForvenError(
            f"{latest} has no closed bar until {iso(first)}, and the replay would end at {iso(end)}, the "
            f"{'last bar' if plan.unseal else 'earliest seal'} of its markets. "
            "Choose markets of the same years with --market."
        )
    warm = first + int(min((end - first) * _WARM_UP_SHARE, _WARM_UP_DAYS * DAY_SECONDS))
    start = _seconds(plan.start) if plan.start else max(first, warm - warm % DAY_SECONDS)
    if start < first:
        raise ForvenError(f"{latest} has no closed bar until {iso(first)}. Start the replay then or later.")
    if start >= end:
        raise ForvenError(
            f"The replay would start at {iso(start)} and end at {iso(end)}. Start it earlier, or end it later."
        )
    return start, end


def _seconds(time: datetime) -> int:
    return int((time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp())


def _resolved(store: Store, config: HiveConfig, founder: Founder, start: int) -> ResolvedFounder:
    what, markets = founder.strategy, founder.markets
    costs = venue_costs(store, markets, config.costs)
    if what in NAMES:
        template = archetype(what, markets, Available.of(store, until=start))
        if template.source is None:
            raise ForvenError(f"{what} cannot trade {markets[0]} in this replay. {template.needs}")
        rule = parse(template.source)
        return ResolvedFounder(what, rule, main_markets(rule, markets), costs, "archetype")
    rule, record = resolve_for_agent(what, store)
    if record is None:
        return ResolvedFounder("user", rule, main_markets(rule, markets), costs)
    return ResolvedFounder(
        record.origin, rule, main_markets(rule, markets), record.costs, record.origin, record.seen_until
    )
