"""`forven data fetch`: a market's history, from an exchange."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

from forven_actors.cli import data_views
from forven_actors.cli.options import Jumps, settings
from forven_actors.cli.output import Json, emit, progress
from forven_core.clock import iso

if TYPE_CHECKING:
    from forven_core.exchanges.fetch import Fetched


def fetch(
    exchange: Annotated[str, typer.Argument(help="A ccxt id such as binance, or kalshi or polymarket.")],
    symbols: Annotated[
        list[str] | None,
        typer.Argument(
            help="BTC/USDT, the perpetual BTC/USDT:USDT, a Kalshi ticker or a Polymarket slug. "
            "Several make a universe."
        ),
    ] = None,
    top: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Make a universe of this many of the most traded.")
    ] = None,
    perpetuals: Annotated[bool, typer.Option("--perpetuals", help="With --top: not spot pairs.")] = False,
    timeframe: Annotated[str, typer.Option(metavar="LENGTH", help="The length of a bar.")] = "1h",
    since: Annotated[
        str | None,
        typer.Option(metavar="DATE", help="In UTC. Default: the market's first bar, or all that there is."),
    ] = None,
    until: Annotated[str | None, typer.Option(metavar="DATE", help="Stop before this. Default: now.")] = None,
    name: Annotated[
        str | None,
        typer.Option(help="The market or universe to create or extend. Default: EXCHANGE:SYMBOL:TIMEFRAME."),
    ] = None,
    base_url: Annotated[
        str | None,
        typer.Option(
            metavar="URL", help="A proxy or test network to ask instead. Default: FORVEN_EXCHANGE_URL."
        ),
    ] = None,
    jumps: Jumps = None,
    as_json: Json = False,
) -> None:
    """Download closed bars from an exchange, with their funding or resolution. Run it again to resume."""
    from forven_actors.operations.data import Fetch
    from forven_actors.operations.local import LocalHive

    asked: dict[str, Any] = {
        "timeframe": timeframe,
        "since": since,
        "until": until,
        "name": name,
        "jumps": jumps,
    }
    asked |= {"top": top, "perpetuals": perpetuals}
    with (
        progress() as report,
        LocalHive(settings(None), report) as hive,
    ):  # with this process's own proxy settings
        fetched = hive.run(Fetch(exchange=exchange, symbol=symbols or [], base_url=base_url, **asked))

    document = fetched.model_dump(mode="json")
    emit(document.pop("market") | document, as_json, lambda: data_views.say(_describe(fetched)))


def _describe(fetched: "Fetched") -> Iterator[str]:
    info = fetched.market
    since = "the beginning" if fetched.asked_since is None else iso(fetched.asked_since)
    added = f"{fetched.added_rows:,} new"
    yield f"{info.name}: {info.rows:,} bars of {info.timeframe} ({added}). Gaps: {info.gaps:,}."
    yield f"Asked for  {since} to {iso(fetched.asked_until)}"
    yield f"Received   {iso(fetched.received_since)} to {iso(fetched.received_until)}"
    if fetched.added_funding:
        yield f"New funding settlements: {fetched.added_funding:,}."
    if fetched.resolved_at:
        yield f"Resolved at {iso(fetched.resolved_at)}."
    if fetched.dropped_rows:
        yield f"Impossible bars left out: {fetched.dropped_rows:,}."
    yield from data_views.some(fetched.notes)
    yield from data_views.members(info)
    yield from data_views.seal(info)
