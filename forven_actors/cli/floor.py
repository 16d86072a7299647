"""`forven doctor`, `floor`, `status`, `halt`, `resume` and `parity`."""

import sys
import time
from contextlib import closing, suppress
from typing import Annotated

import typer

from forven_actors.cli.options import settings
from forven_actors.cli.output import emit
from forven_actors.cli.workspace import Call, local_hive
from forven_core.display import silent
from forven_core.errors import ForvenError


def register(app: typer.Typer) -> None:
    for command in (doctor, floor, status, halt, resume, parity):
        app.command()(command)


def doctor(
    call: Call,
    venue: Annotated[
        str | None, typer.Option(metavar="NAME", help="The account to check. Default: floor.live_venue.")
    ] = None,
) -> None:
    """Check an exchange account's key, clock, modes, fees and minimum sizes. It sends no order."""
    from forven_actors.cli.floor_views import show_diagnosis
    from forven_actors.operations.trading import CheckAccount

    found = call.show(CheckAccount(venue=venue), show_diagnosis)
    if not found.passed:
        raise ForvenError(f"{found.venue} is not ready for entries. Mend what failed, and run this again.")


def floor(
    call: Call,
    seconds: Annotated[
        float | None,
        typer.Option(min=0, max=1e9, metavar="N", help="Stop after this long. Default: at Ctrl-C."),
    ] = None,
) -> None:
    """Feed prices, run the agents on them and enforce the risk limits, without the web server."""
    from forven_actors.cli.floor_views import event_line, show_status
    from forven_actors.hosting.finding import open_hive
    from forven_actors.hosting.floor import running_floor
    from forven_actors.operations.trading import GetRisk

    with closing(open_hive(settings(call.config), silent, lambda: local_hive(call.config))) as hive:
        seen = hive.local.store.events.last_id()
        with running_floor(hive.local):
            print(
                "The floor is running. Ctrl-C stops it, and leaves positions open.",
                file=sys.stderr,
                flush=True,
            )
            began = time.monotonic()
            with suppress(KeyboardInterrupt):
                while seconds is None or time.monotonic() - began < seconds:
                    time.sleep(0.5)
                    for event in hive.store.events.list(after=seen, newest_first=False):
                        print(event_line(event), file=sys.stderr, flush=True)
                        seen = event.id
        last = hive.run(GetRisk())
    emit(last, call.as_json, lambda: show_status(last))


def status(call: Call) -> None:
    """Show the halt, the floor's health, its feeds, each account's risk, and live positions."""
    from forven_actors.cli.floor_views import show_status
    from forven_actors.operations.trading import GetRisk

    call.show(GetRisk(), show_status)


def halt(
    call: Call,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Kept with the halt.")] = "No reason was given.",
) -> None:
    """Stop real trading and close every live position, until `forven resume`."""
    from forven_actors.cli.floor_views import show_halting
    from forven_actors.operations.local import LocalHive
    from forven_actors.operations.trading import HaltTrading

    # Not the stored settings, so that nothing amiss in them can stop a halt.
    with LocalHive(settings(call.config)) as hive:
        outcome = hive.run(HaltTrading(reason=reason))
    emit(outcome, call.as_json, lambda: show_halting(outcome))
    if not outcome.flat:
        raise ForvenError(
            "Trading is halted, but not all is closed. Run `forven halt` again, or close it on the venue."
        )


def resume(
    call: Call,
    confirm: Annotated[bool, typer.Option("--confirm", help="Let real money trade again.")] = False,
    halt_id: Annotated[
        int | None, typer.Option("--halt", metavar="ID", help="The halt to lift, from `forven status`.")
    ] = None,
) -> None:
    """Lift the halt that you name, and any daily halt."""
    from forven_actors.cli.floor_views import show_resumption
    from forven_actors.operations.trading import ResumeTrading

    call.show(ResumeTrading(confirm=confirm, halt=halt_id), show_resumption)


def parity(
    call: Call,
    id: Annotated[str, typer.Argument(metavar="ID", help="An agent, or a strategy that one has run.")],
) -> None:
    """Explain forward results against the backtest: data, signal, fill, fee and funding."""
    from forven_actors.cli.floor_views import show_parity
    from forven_actors.operations.trading import GetParity

    call.show(GetParity(id=id), show_parity)
