"""Whether a venue could really trade a strategy as it was tested."""

from forven_core.config.floor import AccountConfig, FloorConfig, Source
from forven_core.errors import NotFoundError
from forven_core.exchanges.fees import taker_bps
from forven_core.store import Store, StrategyRecord
from forven_core.store.sources import sources
from forven_core.store.universes import own_costs


def misfit(source: Source, account: AccountConfig) -> str | None:
    """Why the account cannot trade what this source feeds."""
    suffix = f"/{account.currency}" + ("" if account.instruments == "spot" else f":{account.currency}")
    if source.exchange == account.exchange and source.symbol.endswith(suffix):
        return None
    return f"follows {source.symbol} on {source.exchange}, not a {suffix} market on {account.exchange}"


def unexecutable(store: Store, strategy: StrategyRecord, config: FloorConfig, venue: str | None) -> list[str]:
    """A sentence for each obstacle. With no `venue`, only those that hold on any."""
    from forven_core.strategies.language import parse
    from forven_core.strategies.signs import can_be_negative

    rule, faults = parse(strategy.source), []
    if rule.rests_quotes:
        faults.append("It rests quotes, and a gateway only trades toward a position, so it cannot go live.")
    members = store.markets.members(strategy.markets)
    if rule.hedge and (members != strategy.markets[:1] or rule.needs_universe):
        faults.append("It is a portfolio with a hedge, which cannot go live. Certify the rule on one market.")
    if venue is None:
        return faults
    try:
        account = config.account(venue)
    except NotFoundError as error:
        return [*faults, f"The venue is unknown. {error}"]
    followed, legs = sources(store, config), [*members, *filter(None, [rule.hedge])]
    for name in dict.fromkeys([*members, *rule.others]):
        if name not in followed:
            faults.append(
                f"Nothing feeds the market {name}. Fetch it with `forven data fetch`, or set floor.feeds."
            )
        elif name in legs and (reason := misfit(followed[name], account)):
            faults.append(f"The market {name} {reason}. Choose another venue, or set floor.feeds.")
    fed = {name: followed[name] for name in legs if name in followed}
    if fee_fault := _dearer(store, strategy, venue, account, fed):
        faults.append(fee_fault)
    symbols = [followed[name].symbol for name in legs if name in followed]
    if len(set(symbols)) < len(symbols):
        faults.append("Two of its markets follow one symbol, in which an agent can hold only one position.")
    if account.instruments == "spot" and ("short_entry" in rule.slots or rule.hedge):
        faults.append(f"It sells short, which {venue} cannot. Choose an account that trades perpetuals.")
    if account.instruments == "spot" and rule.holds_weights and can_be_negative(rule.codes["weight"]):
        faults.append(
            f"Its weight can be negative, and {venue} cannot sell short. Choose an account that trades "
            "perpetuals, or certify the rule with max(weight, 0)."
        )
    return faults


def universe_symbols(
    store: Store, strategy_id: str, config: FloorConfig, venue: str
) -> dict[str, str] | None:
    """By member, the symbols that the venue could trade today. None unless the strategy names a universe."""
    names = store.strategies.get(strategy_id).markets
    if set(names).isdisjoint(store.markets.universes()):
        return None
    followed, account = sources(store, config), config.account(venue)
    return {
        name: followed[name].symbol
        for name in store.markets.members(names)
        if name in followed and not misfit(followed[name], account)
    }


def _dearer(
    store: Store, strategy: StrategyRecord, venue: str, account: AccountConfig, traded: dict[str, Source]
) -> str | None:
    own = own_costs(store.database, strategy.markets)
    for name, source in traded.items():
        listed = 0 if misfit(source, account) else taker_bps(source) or 0
        charged, assumed = (
            listed if account.fee_bps is None else account.fee_bps,
            own.get(name, strategy.costs.fee_bps),
        )
        if charged > assumed:
            advice = (
                f"Raise the cost_bps of {name} in the members file, import it and judge the strategy again"
                if name in own
                else f"Judge it again with `forven gauntlet {strategy.id} --fee-bps {charged:g} "
                f"--slippage-bps {strategy.costs.slippage_bps:g}`"
            )
            return (
                f"{venue} charges {charged:g} bps a side, and the certificate assumed {assumed:g}. {advice}, "
                "or set the account's fee_bps if yours is lower."
            )
    return None
