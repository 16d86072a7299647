"""The hard limits on one account. They act without anyone's approval."""

from daemon.floor.gateway.records import VenueAccount, VenuePosition
from daemon.floor.records import Band, Liquidation, Risk
from forven_core.clock import DAY_SECONDS
from forven_core.config.floor import FloorConfig
from forven_core.store import Store

STRIKES = 3
_ALARMING: tuple[Band, ...] = ("warning", "critical")


def judge(store: Store, config: FloorConfig, name: str, account: VenueAccount) -> Risk:
    """Records a reading, with the halt and the alerts that it calls for, in one transaction."""
    now, growth, drawdown = store.clock.now(), float(account.growth), float(account.drawdown)
    with store.database.transaction():
        last = Risk.read(store, name)
        same_day = last.read_at is not None and last.read_at // DAY_SECONDS == now // DAY_SECONDS
        day_start = last.day_start_growth if same_day else growth if last.read_at is None else last.growth
        daily_loss = max(1 - growth / day_start, 0) if day_start > 0 else 0
        halted_today = same_day and last.daily_halt
        # A reading with gaps may be marked at old prices, so it cannot show that a drawdown is over.
        within_limit = last.strikes if account.gaps else 0
        risk = Risk(
            read_at=now,
            equity=None if account.equity is None else float(account.equity),
            growth=growth,
            day_start_growth=day_start,
            drawdown=drawdown,
            daily_loss=daily_loss,
            strikes=last.strikes + 1 if drawdown >= config.max_drawdown_pct else within_limit,
            daily_halt=halted_today or daily_loss >= config.max_daily_loss_pct,
            liquidation={each.symbol: _liquidation(each, config) for each in account.positions},
            gaps=account.gaps,
        )
        risk.write(store, name)
        # A halt in force is told of this breach once, and not at every reading.
        if risk.strikes >= STRIKES and (last.strikes < STRIKES or not store.control.halted()):
            reason = (
                f"{name} is {drawdown:.1%} below its peak, and the limit is {config.max_drawdown_pct:.1%}."
            )
            store.control.halt(reason, "the kill switch")
        if risk.daily_halt and not halted_today:
            message = f"{name} has lost {daily_loss:.1%} today, so it makes no entry until 00:00 UTC."
            store.events.add("floor.daily_halt", message, subject=name)
        for symbol, each in risk.liquidation.items():
            before = last.liquidation.get(symbol)
            if each.band in _ALARMING and (before is None or before.band not in (each.band, "critical")):
                message = (
                    f"{each.band.capitalize()}: {symbol} on {name} is {each.distance:.1%} from liquidation."
                )
                store.events.add("floor.liquidation", message, subject=name, data=each.model_dump())
    return risk


def _liquidation(position: VenuePosition, config: FloorConfig) -> Liquidation:
    if not position.mark or not position.liquidation_price:
        return Liquidation(band="unknown", distance=None)
    distance = float(1 - position.liquidation_price / position.mark) * (1 if position.quantity > 0 else -1)
    if distance < config.liquidation_critical_pct:
        return Liquidation(band="critical", distance=distance)
    return Liquidation(
        band="warning" if distance < config.liquidation_warning_pct else "safe", distance=distance
    )
