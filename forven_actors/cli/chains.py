"""`forven options`: option chains, their volatility surfaces and straddle markets."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from forven_actors.cli import data_views
from forven_actors.cli.options import Commands, ReadingOptions
from forven_actors.cli.output import columns, emit, say
from forven_actors.cli.workspace import Call, run
from forven_actors.report import wording
from forven_actors.report.wording import count, date

if TYPE_CHECKING:
    from forven_actors.operations.importing import ImportedMarkets
    from forven_actors.operations.options import ChainList
    from forven_core.store.chains import ChainInfo

app = Commands(
    help="Import option chains, see their implied volatility, and trade straddles.", no_args_is_help=True
)

ChainName = Annotated[str, typer.Argument(metavar="CHAIN", help="A stored chain.")]
When = Annotated[str | None, typer.Option("--at", metavar="DATE", help="Default: the latest snapshot.")]


def _repeated(flag: str, metavar: str, help: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=f"{help} May be repeated.", show_default=False)


@app.command("import")
def import_chain(
    reading: ReadingOptions,
    call: Call,
    files: Annotated[list[Path], typer.Argument(help="Tables with a row for each option and time.")],
    name: Annotated[str, typer.Option(help="The chain to create or extend.")],
    select: Annotated[str | None, typer.Option(metavar="TEXT", help="One underlying of several.")] = None,
) -> None:
    """Store an option chain, with its surface's level, skew and term slope as series."""
    from forven_actors.operations.options import ImportChain

    request = ImportChain(name=name, select=select, source=files, reading=vars(reading))
    call.show(request, lambda info: data_views.say([_describe(info), *data_views.left_out(info)]))


@app.command("fetch")
def fetch(
    call: Call,
    exchange: Annotated[str, typer.Argument(help="deribit or bybit.")],
    coin: Annotated[str, typer.Argument(help="Such as BTC.")],
    name: Annotated[str | None, typer.Option(help="The chain. Default: COIN-EXCHANGE.")] = None,
    base_url: Annotated[str | None, typer.Option(metavar="URL", help="A proxy to ask instead.")] = None,
) -> None:
    """Add a snapshot of an exchange's option quotes to a chain. Run it daily to build a history."""
    from forven_actors.operations.options import FetchChain

    call.show(
        FetchChain(exchange=exchange, coin=coin, name=name, base_url=base_url),
        lambda info: say(_describe(info)),
    )


@app.command("list")
def list_chains(call: Call) -> None:
    """List the chains."""
    from forven_actors.operations.options import ListChains

    call.show(ListChains(), _show_list)


@app.command("remove")
def remove(call: Call, name: ChainName) -> None:
    """Remove a chain and its series. Straddle markets that were derived from it stay."""
    from forven_actors.operations.options import RemoveChain

    call.show(RemoveChain(name=name), lambda _: say(f"Removed {name}."))


@app.command("surface")
def surface(
    call: Call,
    name: ChainName,
    at: When = None,
    report: Annotated[bool, typer.Option("--report", help="Write a page of charts too.")] = False,
) -> None:
    """Show implied volatility by expiry, with its level, skew and term slope."""
    from forven_actors.operations.options import ChartSurface, GetSurface

    found = run(GetSurface(name=name, at=at), call.config)
    page = dict(run(ChartSurface(name=name, at=at), call.config)) if report else {}

    def show() -> None:
        say(f"{name} on {date(found.time)}. {wording.surface_summary(found)}")
        rows = [
            (
                date(each.expiry),
                f"{each.days:.0f}",
                f"{each.forward:,.6g}",
                *map(wording.volatility, (each.at_the_money, each.skew)),
            )
            for each in found.smiles
        ]
        columns(["Expiry", "Days", "Forward", "At the money", "Skew"], rows)
        data_views.say(f"Report: {path}" for path in page.values())

    emit(found.model_dump(mode="json") | page, call.as_json, show)


@app.command("quote")
def quote(
    call: Call,
    name: ChainName,
    strike: Annotated[float, typer.Option(metavar="PRICE", help="Of both the call and the put.")],
    expiry: Annotated[str, typer.Option(metavar="DATE", help="When they expire.")],
    at: When = None,
) -> None:
    """Show the bid and ask of one straddle."""
    from forven_actors.operations.options import QuoteStraddle

    call.show(
        QuoteStraddle(name=name, strike=strike, expiry=expiry, at=at),
        lambda found: say(f"{name} on {date(found.time)}: bid {_price(found.bid)}, ask {_price(found.ask)}."),
    )


@app.command("straddle")
def straddle(
    call: Call,
    source: Annotated[str, typer.Argument(help="A chain or, with --implied, the underlying's market.")],
    name: Annotated[
        str, typer.Option(help="The market to create or extend. Several tenors make a universe.")
    ],
    tenors: Annotated[list[int] | None, _repeated("--tenor", "DAYS", "Days to expiry. Default: 30.")] = None,
    implied: Annotated[
        list[str] | None,
        _repeated("--implied", "SERIES", "Model the prices from this index, one for each tenor."),
    ] = None,
    spread: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="Modelled, from bid to ask. Default: 0.03 of the price."),
    ] = None,
    delta_hedge: Annotated[
        bool, typer.Option("--delta-hedge", help="Hedge in the underlying at each close.")
    ] = False,
    hedge_bps: Annotated[float, typer.Option(metavar="BPS", help="What that costs, a side.")] = 6.5,
    strike_step: Annotated[
        float | None, typer.Option(metavar="PRICE", help="Use only its multiples as strikes.")
    ] = None,
    splits: Annotated[list[str] | None, _repeated("--split", "DATE", "The first day after a split.")] = None,
    keep_jumps: Annotated[
        bool, typer.Option("--keep-jumps", help="The underlying's other jumps are real.")
    ] = False,
    replace: Annotated[
        bool, typer.Option("--replace", help="Put these bars in place of the stored ones.")
    ] = False,
) -> None:
    """Store a rolling at-the-money straddle as a market, from a chain's quotes or by model."""
    from forven_actors.operations.options import DeriveStraddles

    def show(info: "ImportedMarkets") -> None:
        details = data_views.indented(data_views.seal(info))
        data_views.say([f"{data_views.headline(info)}.", *details, *info.warnings, *info.notes])

    request = DeriveStraddles(
        source=source,
        name=name,
        tenors=tenors or [30],
        implied=implied or [],
        spread=spread,
        delta_hedge=delta_hedge,
        hedge_bps=hedge_bps,
        strike_step=strike_step,
        splits=splits or [],
        keep_jumps=keep_jumps,
        replace=replace,
    )
    call.show(request, show)


def _price(value: float) -> str:
    return f"{value:,.2f}" if value >= 0.1 else f"{value:.3g}"


def _describe(info: "ChainInfo") -> str:
    return (
        f"{info.name}: {count(info.quotes, 'quote')} in {count(info.snapshots, 'snapshot')}, {date(info.first_time)} "
        f"to {date(info.last_time)}. Expiries: {info.expiries:,}. Series: {', '.join(info.series) or 'none'}."
    )


def _show_list(found: "ChainList") -> None:
    data_views.say(
        list(map(_describe, found.chains)) or ["There are no chains. Add one with `forven options import`."]
    )
