import shutil

import pandas as pd
import pytest
from manual_reader import Reader

from daemon.models.strategy_guide import EXAMPLE
from daemon.research.loop import ResearchLoop
from forven_actors.operations import searches
from forven_actors.operations.local import LocalHive
from forven_core.config import EvolutionConfig
from forven_core.markets.bars import COLUMNS
from forven_core.markets.generated import planted_market
from forven_core.markets.generated.universes import planted_universe
from forven_core.strategies.backtester import Backtester
from forven_core.strategies.language import parse

SMALL = EvolutionConfig(islands=1, population=100)
GENERATIONS, CYCLES = 3, 1


@pytest.fixture(scope="session")
def btc():
    """Its edge is plain enough for a few generations to find, so that examples get past their first verdict."""
    return planted_market("BTC", 1, family="reversal", sharpe=6, years=3.5)


@pytest.fixture(scope="session")
def files(btc, tmp_path_factory):
    """A folder of every file that an example reads."""
    folder = tmp_path_factory.mktemp("files")
    bars = pd.DataFrame({column: getattr(btc.bars, column) for column in COLUMNS})
    times, days = bars.timestamp, pd.to_datetime(bars.timestamp[::24], unit="s")
    trades = Backtester(btc).run(parse("long_entry = rsi(close, 14) < 30\nmax_bars = 5"), 0, 8000).trades
    fills = [(each.entry_time + 20, "BTCUSDT", "buy", each.entry_price, 1) for each in trades]
    fills += [(each.exit_time + 10, "BTCUSDT", "sell", each.exit_price, 1) for each in trades]
    tables = {
        "prices.csv": bars,
        "btc.csv": bars[:3000],
        "btc-newer.csv": bars[2990:3500],
        "BTCUSDT-1h.csv.gz": bars[:3000],
        "EURUSD60.csv": bars[:100],
        "perp.csv": bars[:3000],
        "funding.csv": pd.DataFrame({"timestamp": times[:3000:8], "funding_rate": 0.0001}),
        "returns.csv": pd.DataFrame(
            {"date": days, **{name: bars[name][::24].pct_change() for name in ("high", "low")}}
        )[:120].set_axis(["date", "fast", "slow"], axis=1),
        "VIX.csv": pd.DataFrame({"date": days, "VIX": 20.0}),
        "meetings.csv": pd.DataFrame({"date": days[::42]}),
        "fills.csv": pd.DataFrame(fills, columns=["time", "symbol", "side", "price", "quantity"]),
    }
    for name, table in tables.items():
        table.to_csv(folder / name, index=False)
    members = planted_universe("", 1, family="trend", sharpe=3, members=12, years=12)
    closes = [
        pd.DataFrame({"timestamp": each.bars.timestamp, "symbol": f"F{at}", "close": each.bars.close})
        for at, each in enumerate(members)
    ]
    pd.concat(closes).to_parquet(folder / "futures.parquet", index=False)
    (folder / "members.csv").write_text("symbol,group,cost_bps\nF0,Metals,2\nF1,Rates,1\n")
    shutil.copy(folder / "fills.csv", folder / "trades.csv")
    (folder / "dip.py").write_text(EXAMPLE, encoding="utf-8")
    return folder


@pytest.fixture(scope="module")
def islands(cluster):
    """Started once, since that would cost each example more than its search does."""
    from forven_actors.actors.islands import ActorPool

    started = ActorPool(SMALL.islands)
    yield started
    started.stop()


@pytest.fixture
def reader(files, islands, store, tmp_path, monkeypatch):
    """In a copy of the files, with searches and the research loop cut short."""
    make, run, cycle = LocalHive.__init__, searches.Run, ResearchLoop.run

    def make_small(self, config, *arguments, **options):
        make(self, config.model_copy(update={"evolution": SMALL}), *arguments, **options)

    def run_briefly(generations, **fields):
        return run(generations=min(generations, GENERATIONS), **fields)

    monkeypatch.setattr(LocalHive, "__init__", make_small)
    monkeypatch.setattr(LocalHive, "_start_islands", lambda _: islands)
    monkeypatch.setattr(searches, "Run", run_briefly)
    monkeypatch.setattr(ResearchLoop, "run", lambda loop, asked, *a: cycle(loop, min(asked, CYCLES), *a))
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "folder"))
    with Reader(store) as following:
        yield following
