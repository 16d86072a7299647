"""Between a market and its row. A draft does all the slow work of an import before its transaction."""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from forven_core.clock import iso
from forven_core.errors import DataError
from forven_core.markets.bars import (
    COLUMNS,
    Bars,
    Floats,
    Ints,
    Market,
    MemberTerms,
    Resolution,
    Series,
    UnitChange,
)
from forven_core.markets.extension import extend, replacement
from forven_core.markets.instrument import Instrument
from forven_core.markets.jumps import JumpChoice, JumpInDoubtError, settled, spliced
from forven_core.markets.likeness import Pattern, daily_closes
from forven_core.markets.schedule import infer_days_per_year
from forven_core.store.column_files import ColumnFiles, mended_note
from forven_core.store.database import Database
from forven_core.store.market_info import is_universe
from forven_core.store.quality import Quality
from forven_core.store.seals import own_seal
from forven_core.store.sqlite import sqlite3
from forven_core.store.universes import universes_of

_UNITS_OR_MONEY = 2  # in the column `volume_in_ticks`


def stored_market(files: ColumnFiles, row: sqlite3.Row) -> Market:
    """With its prices as they were given."""
    name, paid = row["name"], row["funding_file"]
    funding = paid and files.read(paid, Series, f"The funding of {name}", row["funding_events"])
    columns = {
        column: files.read(file, Series, f"The {column} of {name}", rows)
        for column, (file, rows) in json.loads(row["column_files"]).items()
    }
    return _market(row, files.read(row["file"], Bars, name, row["bar_count"]), funding, columns)


def _market(row: sqlite3.Row, bars: Bars, funding: Series | None, columns: dict[str, Series]) -> Market:
    return Market(
        row["name"],
        bars,
        row["bar_seconds"],
        row["days_per_year"],
        bool(row["generated"]),
        Instrument(row["instrument"]),
        funding,
        None if row["resolved_at"] is None else Resolution(row["resolved_at"], row["outcome"]),
        volume_unit_unknown=bool(row["volume_in_ticks"]),
        volume_may_be_money=row["volume_in_ticks"] == _UNITS_OR_MONEY,
        unit_changes=tuple(
            UnitChange(each.time, each.factor) for each in Quality.stored(row["quality"]).restatements
        ),
        closes_only=bool(row["closes_only"]),
        terms=MemberTerms(**json.loads(row["terms"])),
        columns=columns,
    )


class Choices(NamedTuple):
    """What a person has said of an import: how to take a jump in doubt, whether it replaces, and what it joins."""

    jumps: JumpChoice | None
    replace: bool
    universe: str | None


class Draft:
    """A market joined to the stored one of its name, with its files written. `closes` is None if it adds nothing."""

    def __init__(
        self,
        database: Database,
        files: ColumnFiles,
        market: Market,
        choices: Choices,
        note: Callable[[str], None],
    ) -> None:
        self._database, self.name = database, market.name
        self._basis = row = self._row()
        self.closes: Floats | None = None
        self.stamps: Ints | None = None
        known = None
        if row is not None:
            if is_universe(row):
                raise DataError(
                    f"{self.name} is a universe. To add one market to it, name that {self.name}/SYMBOL."
                )
            bars, paid = files.on_disk(row["file"], Bars, row["bar_count"]), row["funding_file"]
            funding = paid and files.on_disk(paid, Series, row["funding_events"])
            listed = json.loads(row["column_files"])
            read = {column: files.on_disk(file, Series, rows) for column, (file, rows) in listed.items()}
            columns = {column: values for column, values in read.items() if values}
            if not self.is_current():
                return  # Another import has replaced the files, and this one starts again.
            stored = _market(row, market.bars if bars is None else bars, funding, columns)
            if bars is None:
                stored = replace(stored, unit_changes=market.unit_changes)
            if choices.replace:
                market = self._replacing(stored, market, note)
            else:
                market = extend(stored, market, note, keep_units=self._has_agents())
                known = None if bars is None else bars.timestamp
            if bars is None or (paid and funding is None):
                self._check_replacement(row, market)
                note(mended_note(row, *market.bars.timestamp[[0, -1]]))
            elif market is stored:
                return
            # Once searched, a market keeps its calendar, so that its figures on open bars can be reproduced.
            keeps_calendar = row["fixed_seal"] is not None or choices.replace
            if universes_of(database, [self.name]):
                market = replace(market, days_per_year=row["days_per_year"])
            elif not keeps_calendar and not market.generated and market.instrument != Instrument.BINARY:
                days = infer_days_per_year(market.bars.timestamp, market.bar_seconds)
                market = replace(market, days_per_year=days)
        elif days := database.value("SELECT days_per_year FROM markets WHERE name = ?", choices.universe):
            market = replace(market, days_per_year=days)
        if not market.generated:
            try:
                market = settled(market, choices.jumps, known=known)
            except JumpInDoubtError as error:
                if not choices.universe:
                    raise
                note(f"Left out {'the new bars of ' if row else ''}{self.name}. {error}")
                return
        self.closes, self.stamps = daily_closes(spliced(market)), market.bars.timestamp
        self._columns = _columns(files, market)

    @property
    def exists(self) -> bool:
        """Whether the market is stored once this is saved."""
        return self._basis is not None or self.closes is not None

    def is_current(self) -> bool:
        """Whether nothing has changed the stored market since."""
        return self._row() == self._basis

    def save(self, dropped_rows: int, repeated_rows: int) -> None:
        if self.closes is None:
            return
        if self._basis is None:
            ledger = 1 + (self._database.value("SELECT max(ledger) FROM markets") or 0)
            self._database.insert("markets", name=self.name, ledger=ledger, dropped_rows=0, repeated_rows=0)
        self._database.write(
            f"UPDATE markets SET {', '.join(f'{column} = ?' for column in self._columns)}, "
            "dropped_rows = dropped_rows + ?, repeated_rows = repeated_rows + ? WHERE name = ?",
            *self._columns.values(),
            dropped_rows,
            repeated_rows,
            self.name,
        )

    def _replacing(self, stored: Market, market: Market, note: Callable[[str], None]) -> Market:
        if self._has_agents():
            raise DataError(
                f"Agents are running on {self.name}, so its bars cannot be replaced under them. "
                "Retire them first, or use another name."
            )
        note(
            f"The bars of {self.name} were replaced. Its looks still count, and its verdicts are of the old bars."
        )
        return replacement(stored, market)

    def _has_agents(self) -> bool:
        """Whether a living agent trades it, or has a rule that quotes its name."""
        sql = (
            "SELECT 1 FROM agents LEFT JOIN strategies ON strategies.id = agents.document ->> 'strategy_id' "
            "LEFT JOIN versions USING (version) WHERE agents.active AND (instr(source, ?) OR instr(source, ?) "
            "OR EXISTS (SELECT 1 FROM json_each(agents.document, '$.markets') JOIN json_each(?) USING (value)))"
        )
        traded = json.dumps([self.name, *universes_of(self._database, [self.name])])
        return self._database.row(sql, f'"{self.name}"', f"'{self.name}'", traded) is not None

    def _check_replacement(self, row: sqlite3.Row, market: Market) -> None:
        """Certificates and agents rest on the name, so a damaged file must not let other prices take it."""
        if row["funding_file"] and not market.funding:
            raise DataError(
                f"The funding of {self.name} is missing or damaged. Import it again with --funding."
            )
        kept = self._database.value("SELECT closes FROM daily_closes WHERE market = ?", self.name)
        old, new = np.frombuffer(kept).reshape(2, -1), daily_closes(spliced(market))
        days, ours, theirs = np.intersect1d(old[0], new[0], return_indices=True)
        # Either may end in the middle of the last day that they share.
        same = len(days) and np.allclose(old[1, ours[:-1]], new[1, theirs[:-1]], atol=0)
        if not (same or Pattern(old).fits(new)):
            raise DataError(
                f"The file of {self.name} is missing or damaged, and these are not the prices that it held from "
                f"{iso(row['first_time'])} to {iso(row['last_time'])}. Import those first, or use another name."
            )

    def _row(self) -> sqlite3.Row | None:
        return self._database.row("SELECT * FROM markets WHERE name = ?", self.name)


def _columns(files: ColumnFiles, market: Market) -> dict[str, object]:
    times, resolution = market.bars.timestamp, market.resolution
    funding = market.funding if market.funding and len(market.funding.time) else None
    return {
        "file": files.write(market.bars, market.name),
        "bar_seconds": int(market.bar_seconds),
        "days_per_year": float(market.days_per_year),
        "generated": market.generated,
        "instrument": str(market.instrument),
        "volume_in_ticks": _UNITS_OR_MONEY if market.volume_may_be_money else market.volume_unit_unknown,
        "funding_file": funding and files.write(funding, f"{market.name} funding"),
        "funding_events": len(funding.time) if funding else 0,
        "resolved_at": resolution and int(resolution.time),
        "outcome": resolution and float(resolution.outcome),
        "bar_count": len(times),
        "first_bar": json.dumps({name: getattr(market.bars, name)[0].item() for name in COLUMNS}),
        "first_time": int(times[0]),
        "last_time": int(times[-1]),
        "quality": json.dumps(Quality.of(market).model_dump()),
        "own_seal": own_seal(times),
        "closes_only": market.closes_only,
        "terms": json.dumps(market.terms._asdict()),
        "column_files": json.dumps(
            {
                name: (files.write(column, f"{market.name} {name[:40]}"), len(column.time))
                for name, column in market.columns.items()
            }
        ),
    }
