"""An agent's forward record as a tear sheet."""

import numpy as np

from forven_core.store import Store
from forven_core.store.books import Books
from forven_core.store.roster import Roster
from forven_core.strategies.result import returns_of
from forven_core.strategies.tear_sheet import TearSheet

_COSTS = {"fee": "fees", "fill": "slippage", "funding": "funding"}


def agent_tear_sheet(store: Store, agent_id: str) -> TearSheet | None:
    """Of its whole life, marked daily and net of changes of capital. None until it has traded a bar."""
    agent, books = Roster(store).get(agent_id), Books(store)
    if not (marks := books.marks(agent.id)):
        return None
    stamps, growth, *_ = np.array(marks, float).T
    days, trades = stamps.astype(np.int64), books.trades(agent.id)
    per_year = max(store.markets.info(name).days_per_year for name in agent.markets)
    years, traded = len(days) / per_year, agent.summary.traded
    drag = {_COSTS[name]: paid / years for name, paid in agent.summary.paid.items() if paid}
    if agent.summary.days_held is None:  # A weight rule's trades leave out its rebalancing.
        # A trade's profit over its return is the equity that it began with.
        turned = (
            each["quantity"] * (each["entry_price"] + each["exit_price"]) * each["net_return"] / each["pnl"]
            for each in trades
            if each["pnl"]
        )
        traded = sum(turned)
    returns = returns_of(growth)
    return TearSheet.of(
        days,
        returns,
        per_year,
        trade_returns=np.array([each["net_return"] for each in trades]),
        time_in_market=np.mean(returns != 0),
        exposure=agent.summary.exposure,
        turnover=traded / years,
        cost_drag=drag,
    )
