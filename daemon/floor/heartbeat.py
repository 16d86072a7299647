"""A line in the activity log that says that the floor is alive, and what it sees."""

from collections.abc import Mapping, Sequence

from daemon.floor.records import Price
from forven_core.store import Store
from forven_core.store.agents import AgentInfo
from forven_core.store.books import Books
from pheromone.channels import Reading


def log_heartbeat(
    store: Store, agents: Sequence[AgentInfo], prices: Mapping[str, Price], field: Mapping[str, Reading]
) -> None:
    held = sum(len(agent.summary.positions) for agent in agents)
    closed = Books(store).trade_count()
    sentences, markets = [f"Agents: {len(agents)}. Open trades: {held}. Closed: {closed}."], {}
    for name, price in prices.items():
        reading = field.get(name, Reading())
        mid = (price.bid + price.ask) / 2 if price.bid and price.ask else None
        lean, trend = reading.bullish - reading.bearish, reading.regime_trend - reading.regime_mr
        regime = "trending" if trend > 0 else "reverting" if trend < 0 else "unknown"
        markets[name] = {
            "price": mid,
            "funding_rate": price.funding_rate,
            "sentiment": lean,
            "regime": regime,
        }
        funding = "" if price.funding_rate is None else f", funding {price.funding_rate:+.4%}"
        shown = f"{mid:g}" if mid else "unquoted"
        sentences.append(f"{name} {shown}{funding}, sentiment {lean:+.2f}, regime {regime}.")
    data = {"agents": len(agents), "open_trades": held, "closed_trades": closed, "markets": markets}
    store.events.add("floor.heartbeat", " ".join(sentences), data=data)
