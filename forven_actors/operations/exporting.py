"""A stored strategy's rule, trades and equity as files. No cluster is started."""

import os
import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic_core import to_json

from forven_actors.operations.backtesting import BacktestRun, iso_times, open_runs, unsealed_runs
from forven_actors.operations.strategy_detail import Dossier, dossier
from forven_core.display import Displayed
from forven_core.errors import ForvenError, NotFoundError
from forven_core.store import Store
from forven_core.strategies.language import parse
from forven_core.strategies.result import Trade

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
    """`runs` has a backtest for each market, each on an account of its own that starts at 1."""

    strategy: Dossier
    version: str
    runs: list[BacktestRun]

    @property
    def trades(self) -> "DataFrame":
        return self._stacked([run.trades for run in self.runs]).reset_index("market").reset_index(drop=True)

    @property
    def equity(self) -> "DataFrame":
        """Indexed by market and time."""
        return self._stacked([run.equity for run in self.runs])

    def document(self) -> dict[str, Any]:
        return self._document(BacktestRun.document)

    def lazy_document(self) -> dict[str, Any]:
        """To be written out once."""
        return self._document(BacktestRun.lazy_document)

    def file(self, name: str) -> bytes:
        """The content of one of FILES."""
        match name:
            case "rule.txt":
                return self.strategy.source.encode()
            case "trades.csv":
                trades = (run.lazy_document()["trades"] for run in self.runs)
                return self._csv(Trade._fields, ((tuple(each.values()) for each in run) for run in trades))
            case "equity.csv":
                return self._csv(
                    ("time", "equity"), (zip(*each.values(), strict=True) for each in self._curves)
                )
            case "export.json":
                return to_json(self.lazy_document(), inf_nan_mode="null")
        raise NotFoundError(f"An export has no file {name[:100]!r}. Choose from {', '.join(FILES)}.")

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

    def _document(self, of_run: Callable[[BacktestRun], dict[str, Any]]) -> dict[str, Any]:
        about = self.strategy.model_dump(mode="json", include={"id", "source", "stage", "verdict"})
        backtests = [
            of_run(run) | {"equity": curve} for run, curve in zip(self.runs, self._curves, strict=True)
        ]
        return about | {"version": self.version, "backtests": backtests}

    @cached_property
    def _curves(self) -> list[dict[str, list[Any]]]:
        results = (run.result for run in self.runs)
        return [{"time": iso_times(each.timestamp), "equity": each.equity.tolist()} for each in results]

    def _csv(self, columns: Sequence[str], tables: Iterable[Iterable[tuple[object, ...]]]) -> bytes:
        """`tables` has rows for each market, of numbers, times and the simulator's own words.

        JSON spells those as CSV does, and its writer is several times faster with numbers than `csv`.
        """
        parts = [",".join(f'"{name}"' for name in ("market", *columns)).encode()]
        for run, rows in zip(self.runs, tables, strict=True):
            if cells := to_json(row for row in rows)[2:-2]:
                lead = f"\n{_as_text(run.result.market)},".encode()
                parts += [lead, cells.replace(b"],[", lead)]
        return b"".join([*parts, b"\n"])

    def _stacked(self, frames: Sequence["DataFrame"]) -> "DataFrame":
        from pandas import concat

        return concat(frames, keys=[run.result.market for run in self.runs], names=["market"])


def export(store: Store, strategy_id: str, *, market: str | None = None, unseal: bool = False) -> Export:
    """At the strategy's own costs, on its own markets or on one of them.

    They stop at the earliest seal of all its markets unless `unseal` is set, which is one look.
    """
    found = dossier(store, strategy_id)
    if market is not None and market not in found.markets:
        raise ForvenError(
            f"Strategy {found.id} does not trade {market[:100]!r}. Choose from {', '.join(found.markets)}."
        )
    rule, names = parse(found.source), found.markets if market is None else [market]
    run = unsealed_runs if unseal else open_runs
    return Export(found, rule.version, run(store, rule, names, found.costs, store.strategies.get(found.id)))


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


def _as_text(name: str) -> str:
    """A spreadsheet would run `=A1`, and read `0700` as 700, but for the apostrophe.

    It is quoted, so that no semicolon in it starts a cell where that is the separator.
    """
    text = name if name[:1].isalpha() else f"'{name}"
    return '"' + text.replace('"', '""') + '"'
