"""A stored strategy's rule, trades and equity as files. No cluster is started."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field
from pydantic_core import to_json

from forven_actors.operations.backtesting import BacktestRun, iso_times, stored_run
from forven_actors.operations.local import LocalHive
from forven_actors.operations.operation import Lane, Read
from forven_actors.operations.strategy_detail import StrategyDetail, strategy_detail
from forven_core.arguments import checked
from forven_core.display import Displayed
from forven_core.errors import ForvenError, NotFoundError
from forven_core.markets.bars import Ints
from forven_core.strategies.language import parse
from forven_core.text import as_cell

if TYPE_CHECKING:
    from pandas import DataFrame

FILES = {
    "rule.txt": "text/plain; charset=utf-8",
    "trades.csv": "text/csv; charset=utf-8",
    "equity.csv": "text/csv; charset=utf-8",
    "export.json": "application/json",
}


@dataclass(frozen=True, repr=False)
class Export(Displayed):
    """`run` is the backtest of its one account, which starts at 1."""

    strategy: StrategyDetail
    version: str
    run: BacktestRun

    @property
    def runs(self) -> list[BacktestRun]:
        return [self.run]

    @property
    def trades(self) -> "DataFrame":
        trades = self.run.trades
        return (
            trades
            if "market" in trades
            else trades.assign(market=self.run.result.market)[["market", *trades]]
        )

    @property
    def equity(self) -> "DataFrame":
        """Indexed by the account's markets, and by time."""
        from pandas import concat

        return concat([self.run.equity], keys=[self.run.result.market], names=["market"])

    def document(self) -> dict[str, Any]:
        return self._document(self.run.document())

    def lazy_document(self) -> dict[str, Any]:
        """To be written out once."""
        return self._document(self.run.lazy_document())

    @checked
    def file(self, name: str) -> bytes:
        """The content of one of FILES."""
        result = self.run.result
        match name:
            case "rule.txt":
                return self.strategy.source.encode()
            case "trades.csv":
                trades = result.trades.columns()
                times = {each: iso_times(trades[each]) for each in ("entry_time", "exit_time")}
                return _csv(result.holdings.names, result.trades.member, trades | times)
            case "equity.csv":
                curve = {"time": self._times, "equity": result.equity}
                return _csv([result.market], np.zeros(len(result.equity), np.int64), curve)
            case "export.json":
                return to_json(self.lazy_document(), inf_nan_mode="null")
        raise NotFoundError(f"An export has no file {name[:100]!r}. Choose from {', '.join(FILES)}.")

    @checked
    def save(self, folder: str | Path, *, force: bool = False) -> list[Path]:
        """Writes FILES there. None takes its name until all are whole, and only `force` replaces a file."""
        folder = Path(folder).expanduser().absolute()
        check_vacant(folder, force)
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".export-", dir=folder) as staging:
            for name in FILES:
                Path(staging, name).write_bytes(self.file(name))
            check_vacant(folder, force)  # again, since a long history takes a while to write
            return [Path(staging, name).replace(folder / name) for name in FILES]

    def _document(self, backtest: dict[str, Any]) -> dict[str, Any]:
        about = self.strategy.model_dump(mode="json", include={"id", "source", "stage", "verdict"})
        curve = {"time": self._times, "equity": self.run.result.equity.tolist()}
        return about | {"version": self.version, "backtests": [backtest | {"equity": curve}]}

    @cached_property
    def _times(self) -> list[str]:
        return iso_times(self.run.result.timestamp)


class ExportStrategy(Read):
    """A stored strategy's rule, with all its trades and its equity, at its own costs, on its markets or one of them."""

    lane = Lane.HEAVY

    strategy_id: str
    market: str | None = None
    unseal: bool = Field(False, description="Go past the earliest seal of its markets, which is one look.")

    def run(self, hive: LocalHive) -> Export:
        store, market = hive.store, self.market
        found = strategy_detail(store, self.strategy_id)
        if market is not None and market not in found.markets:
            raise ForvenError(
                f"Strategy {found.id} does not trade {market[:100]!r}. Choose from {', '.join(found.markets)}."
            )
        rule, names = parse(found.source), found.markets if market is None else [market]
        run = stored_run(store, rule, names, found.costs, store.strategies.get(found.id), self.unseal)
        return Export(found, rule.version, run)


def check_vacant(folder: Path, force: bool) -> None:
    """Refuses a folder that cannot take an export."""
    nearest = next(each for each in (folder, *folder.parents) if os.path.lexists(each))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise ForvenError(f"{nearest} is not a folder that can be written to. Give another.")
    for path in (folder / name for name in FILES):
        if path.is_dir():
            raise ForvenError(f"{path} is a folder, where the export needs a file. Give another folder.")
        if os.path.lexists(path) and not force:
            raise ForvenError(f"{path} already exists. Give another folder, or pass --force to replace it.")


def _csv(markets: Sequence[str], market: Ints, columns: Mapping[str, Any]) -> bytes:
    """Each row is led by its market, given as a place among `markets`. All text is quoted."""
    import pyarrow as pa
    from pyarrow import csv

    from forven_core.markets.arrow import from_numpy, from_texts

    names = from_texts(list(map(as_cell, markets)))
    arrays = [
        from_numpy(each, pa.float64()) if getattr(each, "dtype", None) == np.float64 else from_texts(each)
        for each in columns.values()
    ]
    written = pa.BufferOutputStream()
    table = pa.Table.from_arrays([names.take(from_numpy(market, pa.int64())), *arrays], ["market", *columns])
    csv.write_csv(table, written)
    return bytes(written.getvalue())
