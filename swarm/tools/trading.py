"""Tools for orders and positions. An order goes through the agent's own Engine and its eight checks."""

from typing import Any, Literal

from forven_core.errors import ForvenError
from swarm.execution.agent import NO_ORDERS_BY_HAND
from swarm.execution.steps import Command
from swarm.tools.caller import Caller

MAX_TRADES = 1000


def submit_order(
    caller: Caller,
    side: Literal["buy", "sell"],
    quantity: float,
    price: float | None = None,
    market: str | None = None,
) -> dict[str, Any]:
    """Place a paper order, at a limit or else at the market. It fills on a later bar; a refusal gives its reason."""
    return _order(caller, market, "submit_order", side=side, quantity=quantity, price=price)


def amend_order(
    caller: Caller,
    order_id: int,
    quantity: float | None = None,
    price: float | None = None,
    market: str | None = None,
) -> dict[str, Any]:
    """Change an open order's quantity or price. If the change is refused, the order stands as it was."""
    return _order(caller, market, "amend_order", order_id=order_id, quantity=quantity, price=price)


def cancel_order(caller: Caller, order_id: int, market: str | None = None) -> dict[str, Any]:
    """Cancel an open order."""
    return _order(caller, market, "cancel_order", order_id=order_id)


def list_positions(caller: Caller) -> dict[str, Any]:
    """Give this agent's positions, with their stops and targets, and its open orders."""
    return caller.agent.summary.model_dump(include={"positions", "orders"})


def list_trades(caller: Caller, limit: int = 20) -> list[dict[str, Any]]:
    """Give this agent's latest closed trades, oldest first."""
    if not 1 <= limit <= MAX_TRADES:
        raise ForvenError(f"limit is {limit}. Ask for 1 to {MAX_TRADES:,} trades.")
    return caller.context.books.trades(caller.agent.id, limit)


def portfolio_summary(caller: Caller) -> dict[str, Any]:
    """Give this agent's capital, fitness and forward record, and how the hive's capital is shared out."""
    agent, everyone = caller.agent, caller.context.roster.agents()
    return {
        **agent.model_dump(mode="json", include={"capital", "fitness", "phase", "summary"}),
        "stage": agent.label,
        "total_capital": caller.context.config.total_capital,
        "allocations": {each.id: each.capital for each in everyone},
    }


def _order(caller: Caller, market: str | None, method: str, **arguments: Any) -> dict[str, Any]:
    agent, name = caller.agent, caller.market(market)
    if not agent.admitted:
        raise ForvenError(f"Agent {agent.id} has not been admitted to trade. Call submit_proposal.")
    if agent.certified:
        raise ForvenError(
            f"Agent {agent.id} runs a certified rule, and only that rule places its orders. Use an uncertified agent."
        )
    if not agent.summary.until:
        caller.executor.order(agent.id)  # Its first step settles whether it is a portfolio.
    if caller.agent.summary.members:
        raise ForvenError(NO_ORDERS_BY_HAND)
    if name not in agent.markets:
        raise ForvenError(
            f"Agent {agent.id} does not trade {name[:100]!r}. Choose from {', '.join(agent.markets)}."
        )
    # Marked first, so that no crash can leave such an order in a record that counts towards promotion.
    caller.context.roster.update(agent.id, by_hand=True)
    receipt = caller.executor.order(agent.id, Command(method, {name: arguments}))
    answer: dict[str, Any] = {"cancelled": arguments["order_id"]} if receipt is None else receipt._asdict()
    return answer
