"""Weights that were worked out elsewhere: testing a file of them, and pushing them to a forward trial."""

import json
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field

from forven_actors.operations.backtesting import DateRange, DateText
from forven_actors.operations.local import LocalHive
from forven_actors.operations.operation import Judged, Lane, Names, Operation
from forven_actors.operations.settings import chosen_costs
from forven_core.clock import iso
from forven_core.config import Costs
from forven_core.display import Listing
from forven_core.errors import DataError, ForvenError
from forven_core.evidence import Check, first_fault
from forven_core.model import Model
from forven_core.store import Stage, Store
from forven_core.store.market_info import Time
from forven_core.store.pushes import OutsideModel, members_named
from forven_core.store.rows import check_name

if TYPE_CHECKING:
    import gauntlet.trials
    from forven_core.markets.reader.weights import WeightTable
    from forven_core.strategies.history import History
    from gauntlet.outside_weights import WeightFile

_STALE_AFTER_BARS = 5
_NEVER_CERTIFIED = (
    "A file never earns a certificate, since nothing shows what its maker had seen. "
    "To earn one, push the weights as they are made: see `forven weights register`."
)


class WeightPeriod(Model):
    """Each is traded from flat. Ratios are fractions."""

    period: Literal["all", "seen", "unseen"] = Field(description="Seen is up to `trained_until`.")
    first_time: Time
    last_time: Time
    total_return: float
    cagr: float
    volatility: float
    sharpe: float
    skill_sharpe: float
    max_drawdown: float
    turnover: float
    late_total_return: float = Field(description="With every weight traded one bar later.")
    late_sharpe: float
    late_skill_sharpe: float


class CheckedWeights(Model):
    markets: list[str]
    costs: Costs
    rows: int = Field(description="The dates that were traded.")
    sealed_from: Time
    look: int | None = Field(description="Null unless it went past the seal.")
    periods: Listing[WeightPeriod]
    checked: Literal["all", "unseen"] = Field(description="The period that the checks ran on.")
    checks: Listing[Check]
    verdict: Literal["rejected", "inconclusive"]
    reason: str
    warnings: list[str]


class CheckWeights(Judged):
    """Runs a table of weights through the simulator and the checks that need no rule. It stops at the seal.

    A row is decided at the close of the bar that bears its date, and traded at the next open.
    """

    lane = Lane.HEAVY

    markets: Names = Field(min_length=1)
    trained_until: DateText = Field(None, description="The last date that the model saw.")
    unseal: bool = Field(False, description="Go past the seal. It costs a look.")
    max_leverage: float = Field(10, gt=0, le=100, description="A row that holds more is taken for a mistake.")
    costs: Costs | None = Field(None, exclude=True)
    weights: Any = Field(None, exclude=True)
    reading: dict[str, Any] = Field(default_factory=dict, exclude=True)

    def portable(self, beside_workspace: bool) -> Self:
        if not isinstance(self.weights, str | Path):
            return self
        if not beside_workspace:
            raise ForvenError(f"The hive cannot read {self.weights} from where it runs. Give a frame.")
        return self.model_copy(update={"weights": Path(self.weights).expanduser().absolute()})

    def run(self, hive: LocalHive) -> CheckedWeights:
        from forven_core.exchanges.fees import venue_costs
        from gauntlet.outside_weights import WeightFile, enough

        store, names, config = hive.store, sorted(set(self.markets)), hive.config.gauntlet
        seen_until = DateRange.of(None, self.trained_until).until
        costs = venue_costs(store, names, self.costs or chosen_costs(hive.config))
        seal = store.markets.open_until(names)
        table = self._table(store, names)
        markets = [
            store.markets.load(name, None if self.unseal else seal) for name in store.markets.members(names)
        ]
        file = WeightFile(markets, table.times, table.weights, costs)
        whole, unseen = file.history(), file.history(seen_until) if seen_until else None
        assert whole
        seen = file.before(seen_until).history() if seen_until and file.trades_before(seen_until) else None
        spans = {"all": whole, "seen": seen, "unseen": unseen}
        periods = Listing(_period(name, file, history) for name, history in spans.items() if history)

        checked = unseen if unseen and enough(unseen.run(file.strategy)) else whole
        checks = Listing(file.checks(checked, config))
        look = _take_look(store, file, names, costs) if whole.until > seal else None
        if look and (sealed := file.history(max(store.markets.last_seal(names), seen_until or 0))):
            checks += file.gates(sealed, config, max(look, store.looks.count(names)))
        fault = first_fault(checks)
        outcome = "No check counts against these weights."
        if fault:
            outcome = f"The {fault.name} check failed. " * fault.decided + fault.reason
        warnings = {
            "These prices are generated, not real.": any(each.generated for each in markets),
            "Figures on bars that the model was fitted on mean nothing. Give --trained-until, the last date that "
            "it saw.": not seen_until,
            "Too few bars follow --trained-until, so the checks ran on bars that the model saw, and a pass means "
            "nothing.": seen_until and checked is not unseen,
            f"Rows that share a bar with a later row were passed over: {file.merged_rows:,}.": file.merged_rows,
            f"It stopped at the seal, {iso(seal)[:10]}, and the weights go on. --unseal tests them all, and is a "
            "look.": not self.unseal and table.times[-1] >= seal,
        }
        return CheckedWeights(
            markets=names,
            costs=costs,
            rows=file.rows,
            sealed_from=seal,
            look=look,
            periods=periods,
            checked="unseen" if checked is unseen else "all",
            checks=checks,
            verdict="rejected" if fault and fault.decided else "inconclusive",
            reason=f"{outcome} {_NEVER_CERTIFIED}",
            warnings=[*table.notes, *(text for text, applies in warnings.items() if applies)],
        )

    def _table(self, store: Store, names: list[str]) -> "WeightTable":
        from forven_core.markets.reader.weights import read_weights

        members = store.markets.members(names)
        named = partial(members_named, members=members)
        table = read_weights(self.weights, members, _bar_seconds(store, names), named, **self.reading)
        gross = abs(table.weights).sum(axis=1)
        if gross.max() > self.max_leverage * (1 + 1e-9):
            raise DataError(
                f"The weights of {iso(table.times[gross.argmax()])[:10]} add up to {gross.max():,.6g} times equity, "
                f"and the limit is {self.max_leverage:g}. Give fractions, such as 0.5 for 50%, or raise --max-leverage."
            )
        return table


def _period(name: Any, file: "WeightFile", history: "History") -> WeightPeriod:
    run, late = history.run(file.strategy), history.run(file.a_bar_late)
    figures = {
        key: getattr(late if key.startswith("late_") else run, key.removeprefix("late_"))
        for key in WeightPeriod.model_fields.keys() - {"period", "first_time", "last_time"}
    }
    first, last = run.timestamp[[min(1, len(run.timestamp) - 1), -1]].tolist()
    return WeightPeriod(period=name, first_time=first, last_time=last, **figures)


def _take_look(store: Store, file: "WeightFile", names: list[str], costs: Costs) -> int:
    """The ledger needs a strategy to name. The weights are not stored, so it is archived at once."""
    from forven_core.strategies.loading import fingerprint
    from forven_core.strategies.resolving import register

    with store.database.transaction():
        record = register(store, file.strategy, names, costs, None)
        store.strategies.move(record.id, Stage.ARCHIVED, "It stands for a file of weights that had a look")
        return store.looks.take(names, record.id, fingerprint(file.markets), "backtest").number


def _bar_seconds(store: Store, names: list[str]) -> int:
    return min(each.bar_seconds for each in store.markets.list(names))


class RegisterModel(Judged):
    """Starts a forward trial of the weights that an outside model will push. Its terms never change."""

    lane = Lane.HEAVY

    name: str = Field(description="To push them under.")
    markets: Names = Field(min_length=1)
    hypothesis: str = Field(min_length=1, max_length=2000, description="Why the model should work.")
    max_leverage: float = Field(
        1, gt=0, le=100, description="The most that a push may hold, long plus short."
    )
    stale_after: str | None = Field(
        None, max_length=20, description="How long a push lasts, such as 10d. By default, five bars."
    )

    def run(self, hive: LocalHive) -> "gauntlet.trials.TrialReport":
        from forven_core.exchanges.fees import venue_costs
        from forven_core.markets.timeframe import timeframe_label, timeframe_seconds
        from forven_core.strategies.history import History
        from forven_core.strategies.language import number_text, parse
        from forven_core.strategies.loading import open_markets
        from forven_core.strategies.resolving import register
        from gauntlet.structural import hypothesis
        from gauntlet.subject import Subject
        from gauntlet.trials import start_trial

        store, names = hive.store, sorted(set(self.markets))
        check_name(self.name, "model")
        bar = _bar_seconds(store, names)
        lasts = timeframe_seconds(self.stale_after) if self.stale_after else _STALE_AFTER_BARS * bar
        if lasts < bar:
            raise ForvenError(
                f"A push that lasts {self.stale_after} could be stale before a bar of {timeframe_label(bar)} "
                "closes. Make --stale-after a bar or more."
            )
        quoted = partial(json.dumps, ensure_ascii=False)
        rule = parse(
            f"{quoted(self.hypothesis)}\nweight = pushed({quoted(self.name)}, {quoted(timeframe_label(lasts))})\n"
            f"max_leverage = {number_text(self.max_leverage)}\n"
        )
        costs, idle = venue_costs(store, names, chosen_costs(hive.config)), parse("weight = 0")
        history = History(open_markets(store, names, idle), costs)
        history.run(idle)  # Markets that it refuses then use up no name.
        if not (stated := hypothesis(Subject(rule, history, hive.config.gauntlet))).passed:
            raise ForvenError(stated.reason)
        with store.database.transaction():
            parent = register(store, rule, names, costs, None)
            store.pushes.register(
                OutsideModel(self.name, parent.id, store.markets.members(names), self.max_leverage)
            )
        return start_trial(store, parent.id, hive.config.gauntlet).report()


class PushReceipt(Model):
    name: str
    stamp: Time = Field(description="It is read at the first close from then, and traded at the next open.")
    weights: dict[str, float] = Field(description="By member, those that are not 0.")
    trial_id: str | None = Field(description="Null once its trial is archived.")


class PushWeights(Operation):
    """Records an outside model's whole portfolio, stamped by this clock. A push can never be changed."""

    name: str
    weights: dict[str, Annotated[float, Field(allow_inf_nan=False)]] = Field(
        max_length=10_000, description="Signed fractions of equity, by market. One that is left out is 0."
    )

    def run(self, hive: LocalHive) -> PushReceipt:
        from forven_core.store.trials import TrialLog

        store = hive.store
        push, trial = store.pushes.add(self.name, self.weights), store.pushes.model(self.name).strategy_id
        return PushReceipt(name=self.name, **push._asdict(), trial_id=TrialLog(store).of(trial))
