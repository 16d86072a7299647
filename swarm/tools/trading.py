"""Tools for orders and positions. An order goes through the agent's own Engine and its eight checks."""

from typing import Any, Literal

from forven_core.errors import ForvenError
from swarm.steps import Command
from swarm.tools.seat import Seat

MAX_TRADES = 1000


def submit_order(
    seat: Seat,
    side: Literal["buy", "sell"],
    quantity: float,
    price: float | None = None,
    market: str | None = None,
) -> dict[str, Any]:
    """Place a paper order, at a limit or else at the market. It fills on a later bar; a refusal gives its reason."""
    return _order(seat, market, "submit_order", side=side, quantity=quantity, price=price)


def amend_order(
    seat: Seat,
    order_id: int,
    quantity: float | None = None,
    price: float | None = None,
    market: str | None = None,
) -> dict[str, Any]:
    """Change an open order's quantity or price. If the change is refused, the order stands as it was."""
    return _order(seat, market, "amend_order", order_id=order_id, quantity=quantity, price=price)


def cancel_order(seat: Seat, order_id: int, market: str | None = None) -> dict[str, Any]:
    """Cancel an open order."""
    return _order(seat, market, "cancel_order", order_id=order_id)


def list_positions(seat: Seat) -> dict[str, Any]:
    """Give this agent's positions, with their stops and targets, and its open orders."""
    return seat.agent.summary.model_dump(include={"positions", "orders"})


def list_trades(seat: Seat, limit: int = 20) -> list[dict[str, Any]]:
    """Give this agent's latest closed trades, oldest first."""
    if not 1 <= limit <= MAX_TRADES:
        raise ForvenError(f"limit is {limit}. Ask for 1 to {MAX_TRADES:,} trades.")
    return seat.context.books.trades(seat.agent.id, limit)


def portfolio_summary(seat: Seat) -> dict[str, Any]:
    """Give this agent's capital, fitness and forward record, and how the hive's capital is shared out."""
    agent, everyone = seat.agent, seat.context.roster.agents()
    return {
        **agent.model_dump(mode="json", include={"capital", "fitness", "phase", "summary"}),
        "stage": agent.label,
        "total_capital": seat.context.config.total_capital,
        "allocations": {each.id: each.capital for each in everyone},
    }


def _order(seat: Seat, market: str | None, method: str, **arguments: Any) -> dict[str, Any]:
    agent, name = seat.agent, seat.market(market)
    if not agent.admitted:
        raise ForvenError(f"Agent {agent.id} has not been admitted to trade. Call submit_proposal.")
    if agent.certified:
        raise ForvenError(
            f"Agent {agent.id} runs a certified rule, and only that rule places its orders. Use an uncertified agent."
        )
    if name not in agent.markets:
        raise ForvenError(
            f"Agent {agent.id} does not trade {name[:100]!r}. Choose from {', '.join(agent.markets)}."
        )
    # Marked first, so that no crash can leave such an order in a record that counts towards promotion.
    seat.context.roster.update(agent.id, by_hand=True)
    receipt = seat.executor.order(agent.id, Command(method, {name: arguments}))
    answer: dict[str, Any] = {"cancelled": arguments["order_id"]} if receipt is None else receipt._asdict()
    return answer
