"""One rule over a grid of its parameters, and several rules side by side. No cluster is started."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import Decimal
from itertools import combinations, count, islice, product, takewhile
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, FiniteFloat
from pydantic_core import PydanticCustomError

from forven_actors.operations.backtesting import (
    DateRange,
    DateText,
    fills_at_levels,
    markets_and_costs,
    open_history,
    run_over,
    stored_run,
)
from forven_actors.operations.local import LocalHive
from forven_actors.operations.operation import Lane, Level, Names, Priced, StrategyText
from forven_actors.operations.settings import chosen_costs
from forven_actors.operations.sweep_results import (
    CompareResult,
    RunSummary,
    SweepResult,
    setting_text,
)
from forven_core.config import Costs
from forven_core.errors import ForvenError, StrategyError
from forven_core.markets.bars import Floats, Ints
from forven_core.model import Model
from forven_core.strategies.history import History
from forven_core.strategies.language import Strategy
from forven_core.strategies.resolving import resolve
from gauntlet.variants import select_best

MAX_SETTINGS = 10_000
MAX_BARS = 1_000_000_000  # settings times bars, summed over members
MAX_BARS_SINGLY = 100_000_000  # for entries and exits on a universe, which have no batch path
MAX_DAYS = 30_000_000  # settings times days, whose returns are all held at once
MAX_COMPARED = 20
_BATCH = 250
_SHARED_DAYS = 30  # the fewest that a correlation is given for


def _values(given: Any) -> Any:
    """From a number, any iterable, or text such as "5,10,20" or "10:100:5", whose end is included."""
    if isinstance(given, str):
        given = (value for part in given.split(",") for value in (_steps(part) if ":" in part else [part]))
    elif isinstance(given, Mapping) or getattr(given, "ndim", 1) > 1:
        return None
    values = list(islice(given, MAX_SETTINGS + 1)) if isinstance(given, Iterable) else [given]
    if len(values) > MAX_SETTINGS:
        raise PydanticCustomError("grid", f"A sweep takes at most {MAX_SETTINGS:,} settings")
    return values


def _steps(text: str) -> Iterable[float]:
    try:
        first, last, step = map(Decimal, text.split(":") if text.count(":") > 1 else [*text.split(":"), "1"])
        if step > 0 and first <= last and math.isfinite(first + last + step):
            return map(float, takewhile(last.__ge__, (first + step * number for number in count())))
    except (ValueError, ArithmeticError):
        pass
    raise PydanticCustomError("grid", "Write a range as FIRST:LAST:STEP, rising, such as 10:100:5")


Values = Annotated[
    list[FiniteFloat],
    Field(min_length=1),
    BeforeValidator(_values, json_schema_input_type=list[float] | str),
    AfterValidator(lambda values: sorted(set(values))),
]


class _Backtests(Priced):
    access = Level.USER
    lane = Lane.HEAVY

    markets: Names = Field(default_factory=list, description="By default, a stored strategy's own.")
    start: DateText = Field(None, description="The first date to trade, such as 2020-01-31.")
    end: DateText = Field(None, description="The last.")
    costs: Costs | None = Field(None, exclude=True)
    report: bool = Field(False, exclude=True)

    def _page(self, hive: LocalHive, result: Model) -> dict[str, Path]:
        if not self.report:
            return {}
        from forven_actors.report import sweeps
        from forven_actors.report.page import template, write_page

        page = template("sweep.html")
        return {
            "report": write_page(hive.store.home, self.operation_name(), page, result=result, shown=sweeps)
        }


class Sweep(_Backtests):
    """Backtests a rule with every combination of some parameters on open bars, and says if the best beats luck."""

    strategy: StrategyText
    grid: dict[str, Values] = Field(
        min_length=1, max_length=20, description='The values of each parameter: a list, or "FIRST:LAST:STEP".'
    )
    unseal: bool = Field(
        False,
        description="Run the best alone on the sealed bars. It costs a look, and takes the operator key.",
    )

    def run(self, hive: LocalHive) -> SweepResult:
        store, span = hive.store, DateRange.of(self.start, self.end)
        rule, known = resolve(self.strategy, store)
        names, costs = markets_and_costs(
            store, rule, known, self.markets, self.costs or chosen_costs(hive.config)
        )
        # The grid is never shown sealed bars: a rule drawn from its heat map there would pass any count of looks.
        history, seal = open_history(store, rule, names, costs, known, span, "Give an earlier --from.")
        self._check_size(rule, history)
        points = [dict(zip(self.grid, each, strict=True)) for each in product(*self.grid.values())]
        # Each parameter is at its largest in the last, so a grid that is too slow is refused before it is compiled.
        history.check_cost([_with(rule, points[-1])], len(points))
        rules = [_with(rule, each) for each in points]
        figures, skill = _figures(history, rules)
        picked = select_best(skill, history.days_per_year)
        best, merits = rules[picked.best], picked.sharpes
        on_open_bars, sealed = RunSummary.of("Open bars", run_over(history, best, seal)), None
        if self.unseal and (span.until is None or span.until > seal):
            run = stored_run(store, best, names, costs, known, True, DateRange(seal, span.until))
            sealed = RunSummary.of("Sealed bars", run)
        order = sorted(range(len(rules)), key=lambda row: (row != picked.best, -merits[row]))
        result = SweepResult(
            generated=any(market.generated for market in history.markets),
            grid=self.grid,
            best=on_open_bars,
            neighbours_skill_sharpe=_around(merits.reshape([*map(len, self.grid.values())]), picked.best),
            effective_trials=picked.effective_trials,
            deflated_sharpe=picked.deflated_sharpe,
            pbo=picked.pbo,
            sealed=sealed,
            settings=[
                {"parameters": points[row], "pessimistic_skill_sharpe": merits[row], **figures[row]}
                for row in order
            ],
        )
        return result.model_copy(update=self._page(hive, result))

    def _check_size(self, rule: Strategy, history: History) -> None:
        bars = sum(len(market.bars) for market in history.markets)
        most = min(
            MAX_SETTINGS,
            (MAX_BARS if history.runs_in_batches(rule) else MAX_BARS_SINGLY) // bars,
            int(MAX_DAYS / max(1, history.years * history.days_per_year)),
        )
        if (asked := math.prod(map(len, self.grid.values()))) > most:
            raise ForvenError(
                f"The grid has {asked:,} settings, and on these {bars:,} bars the limit is {most:,}. "
                "Give fewer values."
            )


def _with(rule: Strategy, values: Mapping[str, float]) -> Strategy:
    try:
        return rule.with_parameters(values)
    except StrategyError as error:
        raise StrategyError(f"With {setting_text(values)}: {error}") from None


def _figures(history: History, rules: Sequence[Strategy]) -> tuple[list[dict[str, Any]], Floats]:
    """Each rule's figures as a backtest gives them, and its daily skill returns under pessimistic fills."""
    figures, skill = [], []
    for first in range(0, len(rules), _BATCH):
        batch = rules[first : first + _BATCH]
        rows, returns = history.as_backtest().figures(batch)
        figures += rows
        skill.append(history.skill_returns(batch) if fills_at_levels(batch[0]) else returns)
    return figures, np.concatenate(skill)


def _around(merits: Floats, best: int) -> float | None:
    steps = np.abs(np.indices(merits.shape).reshape(merits.ndim, -1).T - np.unravel_index(best, merits.shape))
    near = merits.ravel()[steps.sum(axis=1) == 1]
    return float(near.mean()) if len(near) else None


class Compare(_Backtests):
    """Backtests several strategies, and gives their figures side by side with their correlations."""

    strategies: list[StrategyText] = Field(min_length=2, max_length=MAX_COMPARED)
    names: list[str] = Field(default_factory=list, max_length=MAX_COMPARED, description="To show them by.")
    unseal: bool = Field(
        False, description="Go past the seal. Each strategy costs a look, and it takes the operator key."
    )

    def with_strategies(self, change: Callable[[str], str]) -> Self:
        changed = {"strategies": [*map(change, self.strategies)], "names": self._names()}
        return self.model_copy(update=changed)

    def run(self, hive: LocalHive) -> CompareResult:
        store, span, given = (
            hive.store,
            DateRange.of(self.start, self.end),
            self.costs or chosen_costs(hive.config),
        )
        names, cases = self._names(), []
        for name, strategy in zip(names, self.strategies, strict=True):
            try:
                rule, known = resolve(strategy, store)
                cases.append((rule, *markets_and_costs(store, rule, known, self.markets, given), known))
                if self.unseal:  # so that no look is spent unless all of them can run
                    stored_run(store, *cases[-1], False)
            except ForvenError as error:
                raise type(error)(str(error) if name in str(error) else f"{name}: {error}") from None
        summaries, daily, generated = [], [], False
        for name, case in zip(names, cases, strict=True):
            run = stored_run(store, *case, self.unseal, span)
            summaries.append(RunSummary.of(name, run))
            daily.append((run.result.days, run.result.daily_returns))
            generated |= run.generated
        result = CompareResult(generated=generated, strategies=summaries, correlations=_correlations(daily))
        result._daily = daily
        return result.model_copy(update=self._page(hive, result))

    def _names(self) -> list[str]:
        """Those given, or else each one's id, its file's name, or its place."""
        if self.names and len(self.names) != len(self.strategies):
            raise ForvenError(
                f"{len(self.strategies)} strategies have {len(self.names)} names. Give one each."
            )
        names = self.names or [
            f"rule {number}" if {"=", "\n"} & set(each) else Path(each).name
            for number, each in enumerate(self.strategies, 1)
        ]
        return [
            f"{each} ({number})" if names.count(each) > 1 else each for number, each in enumerate(names, 1)
        ]


def _correlations(daily: Sequence[tuple[Ints, Floats]]) -> list[list[float | None]]:
    table: list[list[float | None]] = [[1.0] * len(daily) for _ in daily]
    for one, other in combinations(range(len(daily)), 2):
        _, ours, theirs = np.intersect1d(daily[one][0], daily[other][0], return_indices=True)
        pair = np.array([daily[one][1][ours], daily[other][1][theirs]])
        known = len(ours) >= _SHARED_DAYS and pair.std(axis=1).all()
        table[one][other] = table[other][one] = float(np.corrcoef(pair)[0, 1]) if known else None
    return table
