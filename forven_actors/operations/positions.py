"""Tomorrow's positions, for a person who trades at a broker of their own."""

from dataclasses import replace
from typing import Annotated

from pydantic import Field

from forven_actors.operations.local import LocalHive
from forven_actors.operations.operation import Lane, Names, Priced, StrategyText
from forven_actors.operations.settings import chosen_costs
from forven_core.clock import DAY_SECONDS, iso
from forven_core.display import Listing
from forven_core.errors import ForvenError
from forven_core.model import Model
from forven_core.store import Stage
from forven_core.store.market_info import Time

_LONGEST_CLOSURE_SECONDS = 4 * DAY_SECONDS


class NextPosition(Model):
    market: str
    weight: float = Field(description="The signed fraction of equity.")
    notional: float
    quantity: float | None = Field(
        description="Units at the last close, or a future's contracts if they are known."
    )
    price: float = Field(description="The last close: a future's real one, if that is known.")
    stop: float | None
    target: float | None
    held: float | None = Field(None, description="With holdings, the quantity now held.")
    order: float | None = Field(
        None, description="With holdings, the quantity to buy, or to sell if negative."
    )


class NextPositions(Model):
    as_of: Time = Field(description="The opening stamp of the last bar read.")
    capital: float
    certified: bool
    stale: bool = Field(description="Whether a later bar should have closed by now.")
    warnings: list[str]
    positions: Listing[NextPosition]


class GetPositions(Priced):
    """What a strategy holds from the next open. It costs no look, but reads sealed bars, so it is the operator's."""

    lane = Lane.HEAVY

    strategy: StrategyText
    markets: Names = Field(default_factory=list, description="By default, a stored strategy's own.")
    capital: float = Field(gt=0, le=1e15)
    holdings: dict[str, Annotated[float, Field(allow_inf_nan=False)]] | None = Field(
        None, max_length=100_000, description="Signed quantities by market, for which orders are wanted."
    )

    def run(self, hive: LocalHive) -> NextPositions:
        from forven_core.exchanges.fees import venue_costs
        from forven_core.markets.instrument import Instrument
        from forven_core.store.recent import Recent, finished, with_news
        from forven_core.strategies.loading import traded, whole_markets
        from forven_core.strategies.positions import next_positions, unit_value
        from forven_core.strategies.resolving import resolve

        store = hive.store
        rule, record = resolve(self.strategy, store)
        if not (names := sorted(set(self.markets or (record.markets if record else ())))):
            raise ForvenError("No market was given. Give --market NAME.")
        costs = venue_costs(
            store, traded(names, rule.hedge), chosen_costs(hive.config) or (record.costs if record else None)
        )
        recent, markets = Recent(store), whole_markets(store, names, rule)
        others = {name: recent.load(name) for name in rule.others}
        for at, market in enumerate(markets):
            news = recent.news(market.name)
            markets[at] = replace(
                with_news(finished(market, news.bars), news),
                others={name: others[name] for name in market.others},
            )

        wanted, positions = next_positions(rule, markets, costs), Listing[NextPosition]()
        holdings, left = _by_market(self.holdings or {}, [each.market.name for each in wanted])
        for market, weight, stop, target in wanted:
            value: float | None = unit_value(market, weight)
            price = close = float(market.bars.close[-1])
            if market.instrument is Instrument.FUTURE:
                real, multiplier = market.columns.get("price"), market.terms.multiplier
                known = float(real.value[-1]) if real and real.value[-1] > 0 else None
                price, value = known or close, known and multiplier and known * multiplier
            notional, held = weight * self.capital, holdings.get(market.name, 0.0)
            quantity = notional / value if value else None if weight else 0.0
            order = (
                {}
                if self.holdings is None
                else {"held": held, "order": None if quantity is None else quantity - held}
            )
            if weight or held:
                positions.append(
                    NextPosition(
                        market=market.name,
                        weight=weight,
                        notional=notional,
                        quantity=quantity,
                        price=price,
                        stop=stop and stop * (price / close),
                        target=target and target * (price / close),
                        **order,
                    )
                )

        newest = max(markets, key=lambda market: market.close_time())
        grace = max(newest.bar_seconds, _LONGEST_CLOSURE_SECONDS * (newest.days_per_year < 360))
        stale = store.clock.now() > newest.close_time() + grace
        closes = {each.market.name: each.market.close_time() for each in wanted}
        behind = [each.market for each in positions if closes[each.market] < newest.close_time()]
        judged = [
            each
            for each in ([record] if record else store.strategies.of_version(rule.version))
            if (each.markets, each.costs) == (names, costs) and not store.evidence.certificate_fault(each.id)
        ]
        certified = next((each for each in judged if each.stage is not Stage.ARCHIVED), None)
        evidence = certified and store.evidence.latest(certified.id)
        later = (
            {each.name for each in markets}.difference(evidence.members)
            if evidence and evidence.members
            else set()
        )
        untested = [each.market for each in positions if each.weight and each.market in later]
        warnings = {
            "This rule is not certified on these markets, so there is no evidence that it has an edge.": not judged,
            "This strategy has been archived since it was certified. See `forven why`.": judged
            and not certified,
            f"These joined after its certificate, which does not cover them: {_some(untested)}.": untested,
            "These prices are generated, not real.": any(market.generated for market in markets),
            f"Prices are stale: the last bar closed at {iso(newest.close_time())}. Import or fetch newer ones.": stale,
            f"These have no bar as late as the others', and stand at their last prices: {_some(behind)}.": behind,
            "A future's quantity needs its `multiplier` and its real `price`, so only its value is given.": any(
                each.quantity is None for each in positions
            ),
            f"These holdings are in none of its markets, and get no order: {_some(left)}.": left,
        }
        return NextPositions(
            as_of=int(newest.bars.timestamp[-1]),
            capital=self.capital,
            certified=bool(certified),
            stale=stale,
            warnings=[text for text, applies in warnings.items() if applies],
            positions=positions,
        )


def _by_market(holdings: dict[str, float], names: list[str]) -> tuple[dict[str, float], list[str]]:
    """Those in these markets, which may be named by their symbols and in any case, and the names of the rest."""
    spellings = [(each, name) for name in names for each in (name.partition("/")[2], name) if each]
    known = {each.casefold(): name for each, name in spellings} | dict(spellings)
    found, left = dict.fromkeys(names, 0.0), []
    for written, quantity in holdings.items():
        if name := known.get(written) or known.get(written.casefold()):
            found[name] += quantity
        else:
            left.append(written)
    return found, left


def _some(names: list[str]) -> str:
    return ", ".join(name[:60] for name in names[:10]) + (
        f" and {len(names) - 10:,} more" if names[10:] else ""
    )
