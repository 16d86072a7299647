"""Stored strategies. A version is a text; a strategy is a version on given markets, timeframe and costs."""

import builtins
import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import Field

from forven_core.clock import Clock
from forven_core.config import Costs
from forven_core.errors import ForvenError, NotFoundError, did_you_mean
from forven_core.markets.timeframe import timeframe_label
from forven_core.model import Model
from forven_core.store.approvals import Approvals, ApprovalStatus
from forven_core.store.certificates import certificate_fault
from forven_core.store.database import Database
from forven_core.store.events import Events
from forven_core.store.market_info import Time, market_rows
from forven_core.store.rows import check_page, matching, storable
from forven_core.store.sqlite import sqlite3
from forven_core.store.stages import Move, Stage, check_move, parse_stage

TRIAL = "trial"  # the origin of a forward trial, and of nothing else
_ID_LENGTH = 12
_RECORDS = """
    SELECT strategies.*, source, seen_until, id IN (SELECT strategy_id FROM uncertified) AS uncertified
    FROM strategies JOIN versions USING (version)
"""
_RAISE_SEEN_UNTIL = """
    WITH RECURSIVE heirs(version) AS (SELECT ? UNION SELECT child FROM lineage JOIN heirs ON parent = version)
    UPDATE versions SET seen_until = ? WHERE version IN heirs AND (seen_until IS NULL OR seen_until < ?)
"""


@dataclass(frozen=True)
class NewStrategy:
    """`version` is a hash of the content. `seen_until` is None for a text that has seen no bars."""

    source: str
    version: str
    markets: Sequence[str]
    costs: Costs
    origin: str
    seen_until: int | None
    parent_id: str | None = None
    metrics: dict[str, Any] | None = None
    trial: int | None = None  # a forward trial's number, which gives it an id of its own


class StrategyRecord(Model):
    id: str
    version: str
    source: str
    markets: list[str]
    timeframe: str
    costs: Costs
    stage: Stage
    origin: str
    parent_id: str | None
    seen_until: Time | None = Field(description="The latest bar that this version or an ancestor saw.")
    metrics: dict[str, Any]
    created_at: Time
    uncertified: bool = Field(False, description="Put on paper with no certificate, so it can never pass.")


class Strategies:
    def __init__(self, database: Database, approvals: Approvals, events: Events, clock: Clock) -> None:
        self._database = database
        self._approvals = approvals
        self._events = events
        self._clock = clock

    def add(
        self,
        source: str,
        version: str,
        markets: Sequence[str],
        costs: Costs,
        *,
        origin: str,
        seen_until: int | None,
        parent_id: str | None = None,
        metrics: dict[str, Any] | None = None,
    ) -> StrategyRecord:
        """Adding again keeps the stage and origin, takes any new metrics, and can only raise `seen_until`."""
        new = NewStrategy(source, version, markets, costs, origin, seen_until, parent_id, metrics)
        return self.add_many([new])[0]

    def add_many(self, strategies: Sequence[NewStrategy]) -> builtins.list[StrategyRecord]:
        """All of them or none."""
        with self._database.transaction():
            ids = [self._add(new) for new in strategies]
            return [self.get(strategy_id) for strategy_id in ids]

    def written_by_models(self, seen_from: int) -> builtins.list[StrategyRecord]:
        """Those of a language model's rules that have seen bars from this time, the latest seen first."""
        where = (
            "WHERE origin IN ('model', 'deepdive', 'assistant') AND seen_until >= ? ORDER BY seen_until DESC"
        )
        return [_record(row) for row in self._database.rows(f"{_RECORDS} {where}", seen_from)]

    def __contains__(self, id: str) -> bool:
        return self._database.row("SELECT 1 FROM strategies WHERE id = ?", storable(id)) is not None

    def has_version(self, version: str) -> bool:
        return self._database.row("SELECT 1 FROM versions WHERE version = ?", version) is not None

    def of_version(self, version: str) -> builtins.list[StrategyRecord]:
        return [_record(row) for row in self._database.rows(f"{_RECORDS} WHERE version = ?", version)]

    def get(self, id: str) -> StrategyRecord:
        row = self._database.row(f"{_RECORDS} WHERE id = ?", id) if id.isprintable() else None
        if row is None:
            alike = "SELECT id FROM strategies WHERE substr(id, 1, 3) = ? OR substr(id, -3) = ?"
            near = [each["id"] for each in self._database.rows(alike, storable(id[:3]), storable(id[-3:]))]
            hint = (
                did_you_mean(id[:100], near) or " Use an id that `forven evolve` or `forven research` gave."
            )
            raise NotFoundError(f"There is no strategy {id[:100]!r}.{hint}")
        return _record(row)

    def list(
        self, stage: str | None = None, limit: int = 100, offset: int = 0
    ) -> builtins.list[StrategyRecord]:
        """Newest first."""
        check_page("strategies", limit, offset)
        where, parameters = _in_stage(stage)
        # The page is picked first, so that the rows before it are never joined.
        page = f"SELECT rowid FROM strategies {where} ORDER BY rowid DESC LIMIT ? OFFSET ?"
        sql = f"{_RECORDS} WHERE strategies.rowid IN ({page}) ORDER BY strategies.rowid DESC"
        return [_record(row) for row in self._database.rows(sql, *parameters, limit, offset)]

    def count(self, stage: str | None = None) -> int:
        where, parameters = _in_stage(stage)
        return self._database.value(f"SELECT count(*) FROM strategies {where}", *parameters) or 0

    def ids(self, stages: Iterable[Stage], origin: str | None = None) -> builtins.list[str]:
        """Of those in any of these stages, oldest first."""
        condition, parameters = matching(origin=origin)
        condition += " AND stage IN (SELECT value FROM json_each(?))"
        sql = f"SELECT id FROM strategies WHERE {condition} ORDER BY rowid"
        return [row[0] for row in self._database.rows(sql, *parameters, json.dumps([*stages]))]

    def count_on(self, market: str, origins: Sequence[str]) -> int:
        sql = (
            "SELECT count(*) FROM strategies, json_each(markets) AS market "
            "WHERE market.value = ? AND origin IN (SELECT value FROM json_each(?))"
        )
        return self._database.value(sql, market, json.dumps(list(origins))) or 0

    def heirs(self, id: str, limit: int) -> builtins.list[StrategyRecord]:
        """Those made from it, and from them, the nearest first."""
        rows = self._database.rows(
            "WITH RECURSIVE heirs(id) AS (SELECT ? UNION SELECT child.id FROM strategies AS child "
            "JOIN heirs ON child.parent_id = heirs.id LIMIT ?) SELECT id FROM heirs",
            id,
            limit + 1,
        )
        return [self.get(row["id"]) for row in rows[1:]]

    def move(self, id: str, stage: str, reason: str) -> StrategyRecord:
        """The only way that a stage changes. Moving to the present stage does nothing, so a retry is safe.

        Shadow needs a certificate, and live a person's grant as well. Entering paper without a certificate
        labels it uncertified for good. Going back from live to shadow revokes the grant.
        """
        target = parse_stage(stage)
        with self._database.transaction():
            current = self.get(id).stage
            if target is not current:
                if not self._is_reinstated(id, current, target):
                    check_move(id, current, target)
                if (current, target) == (Stage.LIVE_GRADUATED, Stage.SHADOW):
                    self._approvals.withdraw(id, reason, ApprovalStatus.REVOKED)
                else:
                    self._admit(id, target)
                self._database.write("UPDATE strategies SET stage = ? WHERE id = ?", target, id)
                self._database.insert(
                    "moves",
                    strategy_id=id,
                    from_stage=current,
                    to_stage=target,
                    reason=storable(reason),
                    moved_at=self._clock.now(),
                )
                # Without the reason: a verdict's may quote sealed figures, and models read events.
                self._events.add(
                    "stage",
                    f"Moved from {current} to {target}.",
                    subject=id,
                    data={"from": current, "to": target},
                )
            return self.get(id)

    def history(self, id: str) -> builtins.list[Move]:
        """Its moves, oldest first."""
        rows = self._database.rows(
            "SELECT from_stage, to_stage, reason, CAST(moved_at AS INTEGER) AS moved_at "
            "FROM moves WHERE strategy_id = ? ORDER BY id",
            self.get(id).id,
        )
        return [Move(**dict(row)) for row in rows]

    def _is_reinstated(self, id: str, current: Stage, target: Stage) -> bool:
        """The one way out of the archive: it never traded, and has since earned a certificate."""
        return (
            (current, target) == (Stage.ARCHIVED, Stage.GAUNTLET)
            and self.history(id)[-1].from_stage in (Stage.QUICK_SCREEN, Stage.GAUNTLET)
            and not certificate_fault(self._database, id)
        )

    def _admit(self, id: str, stage: Stage) -> None:
        if stage is Stage.PAPER and certificate_fault(self._database, id):
            self._database.insert("uncertified", strategy_id=id)
        if stage in (Stage.SHADOW, Stage.LIVE_GRADUATED) and (fault := certificate_fault(self._database, id)):
            raise ForvenError(f"Strategy {id} cannot move to {stage}. {fault} See `forven why {id}`.")
        if stage is Stage.LIVE_GRADUATED and self._approvals.live_grant(id) is None:
            raise ForvenError(
                f"Strategy {id} cannot go live: no person has approved it. See `forven why {id}`."
            )
        if stage in (Stage.PAPER, Stage.ARCHIVED):
            self._approvals.withdraw(id, f"The strategy moved to {stage}.")

    def _add(self, new: NewStrategy) -> str:
        rows = market_rows(self._database, new.markets)
        markets = json.dumps([row["name"] for row in rows])
        timeframe = ",".join(map(timeframe_label, sorted({row["bar_seconds"] for row in rows})))
        # Adding zero gives 0, 0.0 and -0.0 one spelling.
        costs = {name: bps + 0.0 for name, bps in new.costs.model_dump().items()}
        identity = json.dumps([new.version, markets, timeframe, costs, *filter(None, [new.trial])])
        strategy_id = hashlib.sha256(identity.encode()).hexdigest()[:_ID_LENGTH]

        self._add_version(new)
        metrics = json.dumps(new.metrics or {})
        if strategy_id not in self:
            self._database.insert(
                "strategies",
                id=strategy_id,
                version=new.version,
                markets=markets,
                timeframe=timeframe,
                **costs,
                stage=Stage.QUICK_SCREEN,
                origin="user" if new.origin == TRIAL and not new.trial else new.origin,
                parent_id=new.parent_id,
                metrics=metrics,
                created_at=self._clock.now(),
            )
        elif new.metrics is not None:
            self._database.write("UPDATE strategies SET metrics = ? WHERE id = ?", metrics, strategy_id)
        return strategy_id

    def _add_version(self, new: NewStrategy) -> None:
        self._database.write("INSERT OR IGNORE INTO versions VALUES (?, ?, NULL)", new.version, new.source)
        seen = [new.seen_until]
        if new.parent_id is not None:
            parent = self.get(new.parent_id)
            self._database.write("INSERT OR IGNORE INTO lineage VALUES (?, ?)", parent.version, new.version)
            seen.append(parent.seen_until)
        latest = max((int(time) for time in seen if time is not None), default=None)
        if latest is not None:
            self._database.write(_RAISE_SEEN_UNTIL, new.version, latest, latest)


def _in_stage(stage: str | None) -> tuple[str, list[Stage]]:
    return ("", []) if stage is None else ("WHERE stage = ?", [parse_stage(stage)])


def _record(row: sqlite3.Row) -> StrategyRecord:
    fields = dict(row)
    fields["costs"] = Costs(**{name: fields.pop(name) for name in Costs.model_fields})
    fields["markets"], fields["metrics"] = json.loads(row["markets"]), json.loads(row["metrics"])
    fields["created_at"] = int(row["created_at"])
    return StrategyRecord(**fields)


def hedges(database: Database, strategy_id: str) -> builtins.list[str]:
    """Its hedge, if it has one. The parser is slow to import, so it is loaded only then."""
    sql = (
        "SELECT source FROM strategies JOIN versions USING (version) WHERE id = ? AND instr(source, 'hedge')"
    )
    if (source := database.value(sql, strategy_id)) is None:
        return []
    from forven_core.strategies.language import parse

    return [hedge] if (hedge := parse(source).hedge) else []
