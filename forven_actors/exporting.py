"""A stored strategy's rule, trades and equity as files. No cluster is started."""

import csv
import io
import os
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, repeat
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic_core import to_json

from forven_actors.backtesting import BacktestRun, iso_times, open_runs, unsealed_runs
from forven_actors.display import Displayed
from forven_actors.dossier import Dossier, dossier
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
        about = self.strategy.model_dump(mode="json", include={"id", "source", "stage", "verdict"})
        return about | {"version": self.version, "backtests": self._backtests}

    def file(self, name: str) -> bytes:
        """The content of one of FILES."""
        match name:
            case "rule.txt":
                return self.strategy.source.encode()
            case "trades.csv":
                rows = (
                    (_as_text(each["market"]), *trade.values())
                    for each in self._backtests
                    for trade in each["trades"]
                )
                return _csv(("market", *Trade._fields), rows)
            case "equity.csv":
                curves = (
                    zip(repeat(_as_text(each["market"])), *each["equity"].values())
                    for each in self._backtests
                )
                return _csv(("market", "time", "equity"), chain.from_iterable(curves))
            case "export.json":
                return to_json(self.document(), inf_nan_mode="null")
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

    @cached_property
    def _backtests(self) -> list[dict[str, Any]]:
        return [
            run.document()
            | {"equity": {"time": iso_times(run.result.timestamp), "equity": run.result.equity.tolist()}}
            for run in self.runs
        ]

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
    """A spreadsheet would run `=A1`, and read `0700` as 700, but for the apostrophe."""
    return name if name[:1].isalpha() else f"'{name}"


def _csv(header: Sequence[str], rows: Iterable[Iterable[object]]) -> bytes:
    """Text is quoted, so that no semicolon in it starts a cell where that is the separator."""
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n").writerows(chain([header], rows))
    return text.getvalue().encode()
