"""Runs the readiness steps of several candidates side by side on Ray."""

from collections.abc import Sequence
from typing import Any

import ray

from forven_actors.cluster import fetch
from forven_core.config import Costs, GauntletConfig
from forven_core.evidence import Check
from forven_core.markets.bars import Market
from forven_core.strategies.language import Strategy, parse
from gauntlet.examination import prepare
from gauntlet.history import History
from gauntlet.subject import Subject


@ray.remote
def _prepare(
    source: str, markets: Sequence[Market], costs: Costs, config: GauntletConfig, tune: bool
) -> tuple[str, list[Check]]:
    best, checks = prepare(Subject(parse(source), History(markets, costs), config), tune)
    return best.source, checks


def prepare_all(subjects: Sequence[Subject], tune: bool) -> list[tuple[Strategy, list[Check]]]:
    """As `gauntlet.examination.prepare`, for each."""
    pending: list[Any] = [
        _prepare.remote(each.strategy.source, each.history.markets, each.history.costs, each.config, tune)
        for each in subjects
    ]
    return [(parse(source), checks) for source, checks in fetch(pending)]
