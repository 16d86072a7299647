"""A command that ends by itself is killed in some part, and must come to what it would have come to."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from killing import Site

from forven_core.markets.generated import planted_market
from forven_core.store import Store

SETTINGS = ("--config", "hive.yaml")
_SMALL = {"evolution": {"islands": 2}, "research": {"daily_budget": 2}}
_CLOCKED = {"search_seconds", "seconds_per_market", "report", "created_at", "stored_at", "judged_at"}


class Operation(NamedTuple):
    template: Path
    arguments: tuple
    moments: dict[str, Callable]  # by victim
    outcome: Callable = lambda document, site: document


def edge_workspace(home):
    """Its one market, M, has an edge that is strong enough to earn a look."""
    with Store(home) as store:
        store.markets.add(planted_market("M", 1, family="reversal", sharpe=4.0, years=4))
    (home / "hive.yaml").write_text(json.dumps(_SMALL))
    return home


def undisturbed(operation):
    with Site(operation.template) as site:
        return _outcome(operation, site.start(*operation.arguments).result(), site)


def disturbed(operation, victims, expected):
    """Kills the victims in turn, in as few runs as will do. Yields each with how its run went."""
    victims = list(victims)
    while victims:
        with Site(operation.template) as site:
            command, killed = site.start(*operation.arguments), []
            while victims and command.kill(victims[0], operation.moments[victims[0]]):
                killed.append(victims.pop(0))
            ending, news = command.finish(), "finished with the same result"
            assert killed, f"it ended before the {victims[0]} could be killed: {ending!s:.200}"
            if isinstance(ending, str):
                news = f"{ending} [Run again, it gave the same result]"
                ending = site.start(*operation.arguments).result()
            found = _outcome(operation, ending, site)
            assert found == expected, f"after {killed}, {next(_differences(found, expected))}"
            site.check()
        yield from ((victim, news) for victim in killed)


def _outcome(operation, document, site):
    return {
        "result": _timeless(operation.outcome(document, site)),
        "looks": site.rows("SELECT strategy_id, data, number FROM looks ORDER BY id"),
    }


def _timeless(value):
    if isinstance(value, dict):
        return {key: _timeless(each) for key, each in value.items() if key not in _CLOCKED}
    return dict(enumerate(map(_timeless, value))) if isinstance(value, list) else value


def _differences(found, expected, path=""):
    if isinstance(found, dict) and isinstance(expected, dict):
        for key in expected | found:
            yield from _differences(found.get(key), expected.get(key), f"{path}/{key}")
    elif found != expected:
        yield f"{path} is {found!r:.100} and not {expected!r:.100}"
