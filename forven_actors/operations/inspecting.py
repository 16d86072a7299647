"""The state of a market or a file of bars, and what moving a seal would do to it."""

import math
from pathlib import Path
from statistics import NormalDist
from typing import Any

from pydantic import Field, computed_field

from forven_actors.operations.importing import LeftOut
from forven_core.markets.timeframe import timeframe_label
from forven_core.store import Look, MarketInfo, Store
from forven_core.store.market_info import Time
from forven_core.store.quality import Quality

_SHARPES = (2, 3)


class CheckedMarket(Quality, MarketInfo):
    look_history: list[Look]
    smallest_sharpe: float | None = Field(
        description="The least that a strategy must show on the sealed bars at the next look. None under a year."
    )


class FileMarket(Quality):
    name: str
    rows: int
    timeframe: str
    bar_seconds: int
    first_time: Time
    last_time: Time


class CheckedFile(LeftOut):
    markets: list[FileMarket]


class SealedMarket(MarketInfo):
    power: dict[str, float] = Field(
        description="The chance that the next look passes an edge of each Sharpe."
    )

    @computed_field  # type: ignore[prop-decorator]
    @property
    def sealed_years(self) -> float:
        return super().sealed_years


class Resealed(SealedMarket):
    was_sealed_from: Time
    dry_run: bool
    markets: list[SealedMarket] = Field(description="All that share its ledger, itself first.")


def check_market(store: Store, name: str) -> CheckedMarket:
    for member in store.markets.members([name]):
        store.markets.load(member)  # which verifies the checksums of its files
    return describe_market(store, name)


def describe_market(store: Store, name: str) -> CheckedMarket:
    """It reads no bars."""
    info = store.markets.info(name)
    figures = dict(info) | dict(store.markets.quality(name))
    smallest = smallest_sharpe(info.sealed_years, info.looks)
    return CheckedMarket(**figures, look_history=store.looks.list(name), smallest_sharpe=smallest)


def check_file(path: Path, **options: Any) -> CheckedFile:
    from forven_core.markets.reader import read_source

    options.update(drop_bad_rows=True, jumps="keep")
    reading = read_source(path, path.name, **options)
    markets = [
        FileMarket(
            **dict(Quality.of(market)),
            name=market.name,
            rows=len(market.bars.timestamp),
            timeframe=timeframe_label(market.bar_seconds),
            bar_seconds=market.bar_seconds,
            first_time=int(market.bars.timestamp[0]),
            last_time=int(market.bars.timestamp[-1]),
        )
        for market in reading.markets
    ]
    return CheckedFile(markets=markets, **vars(reading.tally))


def reseal(store: Store, name: str, since: str | None = None, dry_run: bool = False) -> Resealed:
    from forven_core.markets.reader.times import read_time

    before = store.markets.info(name)
    ledger = store.markets.reseal(name, None if since is None else read_time(since), dry_run=dry_run)
    markets = [SealedMarket(**dict(each), power=seal_power(each)) for each in ledger]
    return Resealed(**dict(markets[0]), was_sealed_from=before.sealed_from, dry_run=dry_run, markets=markets)


def smallest_sharpe(sealed_years: float, looks: int) -> float | None:
    """The annual Sharpe that just passes the deflated Sharpe gate after these looks. None if no verdict can.

    An estimate over y years is taken as normal, with a deviation of 1 / sqrt(y).
    """
    from gauntlet.judge import MIN_SEALED_YEARS
    from gauntlet.presets import Thresholds
    from gauntlet.statistics import expected_best

    bar = NormalDist().inv_cdf(1 - Thresholds().max_p_value) + expected_best(looks + 1)
    return bar / math.sqrt(sealed_years) if sealed_years >= MIN_SEALED_YEARS else None


def seal_power(info: MarketInfo) -> dict[str, float]:
    """The chance that the next look passes that gate, by the strategy's true annual Sharpe."""
    least, root_years = smallest_sharpe(info.sealed_years, info.looks), math.sqrt(info.sealed_years)
    return {
        f"sharpe_{sharpe}": NormalDist().cdf((sharpe - least) * root_years) if least else 0.0
        for sharpe in _SHARPES
    }
