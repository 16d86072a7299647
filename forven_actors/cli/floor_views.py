"""The floor's results as text for a terminal."""

from typing import TYPE_CHECKING

from forven_actors.cli.output import columns, say
from forven_core.clock import iso
from forven_core.text import printable

if TYPE_CHECKING:
    from daemon.floor.gateway.records import Diagnosis
    from daemon.floor.halting import Halting, Resumption
    from daemon.floor.parity import Parity
    from daemon.floor.status import FeedStatus, FloorStatus, RiskStatus
    from forven_core.store import Event, Halt


def show_status(status: "FloorStatus") -> None:
    if status.halt:
        _show_halt(status.halt)
    else:
        say("Trading is not halted.")
    say(f"The floor is {status.health}, and the mode is {status.mode}.")
    for problem in status.problems:
        say(f"- {problem}")
    positions = [
        [each.account, each.agent, each.symbol, f"{each.quantity:g}", _figure(each.stop, "g")]
        for each in status.positions
    ]
    tables = [
        (["market", "exchange", "by", "bid", "ask", "quote age", "bar age"], [*map(_feed, status.feeds)]),
        (
            ["account", "equity", "drawdown", "day's loss", "to liquidation", "read"],
            [*map(_risk, status.risk)],
        ),
        (["account", "agent", "symbol", "quantity", "stop"], positions),
    ]
    for headers, rows in tables:
        if rows:
            print()
            columns(headers, rows)


def show_diagnosis(found: "Diagnosis") -> None:
    for each in found.checks:
        subject = f"{each.name} of {each.symbol}" if each.symbol else each.name
        say(f"{'ok' if each.passed else 'FAILED':6} {subject}: {each.detail}")
    if found.passed:
        say(f"{found.venue} passed every check. No order was sent.")


def show_halting(outcome: "Halting") -> None:
    _show_halt(outcome.halt)
    for line in outcome.remaining or ["No live position is open."]:
        say(line)


def show_resumption(outcome: "Resumption") -> None:
    say("The halt is lifted." if outcome.lifted else "There was no halt to lift.")
    for account in outcome.daily_halts_lifted:
        say(f"The daily halt of {account} is lifted, and its day's loss counts from here.")
    for account in outcome.daily_halts_kept:
        say(f"{account} has since reached its daily loss limit. To lift that too: forven resume --confirm")
    for account in outcome.high_water_reset:
        say(f"The drawdown of {account} counts from here.")


def show_parity(parity: "Parity") -> None:
    say(f"{parity.agent} ({parity.stage}), {iso(parity.since)} to {iso(parity.until)}. Sums of returns:")
    rows = [
        ("Backtest", parity.backtest_return, f"{parity.backtest_trades:,} closed trades"),
        ("  data", parity.data, "bars that the agent never saw"),
        ("  signal", parity.signal, "trades skipped, resized, or made on other bars"),
        ("  fill", parity.fill, "other prices for the same trade"),
        ("  fee", parity.fee, ""),
        ("  funding", parity.funding, ""),
        (
            "Forward",
            parity.forward_return,
            f"{parity.forward_trades:,} closed trades, {parity.matched_trades:,} matched",
        ),
    ]
    for name, value, note in rows:
        say(f"{name:<10}{value:>+z10.3%}  {note}".rstrip())
    for note in parity.notes:
        say(note)


def event_line(event: "Event") -> str:
    return printable(f"{iso(event.at)}  {event.kind}  {event.message}")


def _show_halt(halt: "Halt") -> None:
    for cause in halt.causes:
        say(f"HALTED by {cause.source} at {iso(cause.at)}: {cause.reason}")
    say(f"Lift it with `{halt.resume_command}`.")


def _feed(feed: "FeedStatus") -> list[str]:
    prices = [_figure(each, "g") for each in (feed.bid, feed.ask)]
    return [
        feed.market,
        feed.exchange,
        feed.transport,
        *prices,
        _age(feed.quote_age_seconds),
        _age(feed.bar_age_seconds),
    ]


def _risk(risk: "RiskStatus") -> list[str]:
    distances = [
        f"{symbol} {_figure(each.distance, '.1%', 'unknown')}" for symbol, each in risk.liquidation.items()
    ]
    ratios = [f"{each:.1%}" for each in (risk.drawdown, risk.daily_loss)]
    return [
        risk.account,
        _figure(risk.equity, ",.2f"),
        *ratios,
        ", ".join(distances) or "-",
        _age(risk.reading_age_seconds),
    ]


def _age(seconds: float | None) -> str:
    return "never" if seconds is None else f"{seconds:z,.0f} s"


def _figure(value: float | None, style: str, absent: str = "-") -> str:
    return absent if value is None else format(value, style)
