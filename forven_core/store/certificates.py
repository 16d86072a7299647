"""Whether a strategy's stored evidence certifies it today."""

import json

from forven_core.evidence import Verdict
from forven_core.markets.instrument import MODELLED, Instrument
from forven_core.store.database import Database

# Stamped on evidence. Raise it whenever a check could give the same strategy and bars another result.
CHECKS_VERSION = "2"


def current_engine() -> str:
    """The first word of the stamp on this release's evidence. The preset and the capital follow it."""
    from forven_core.strategies.backtester import ENGINE_VERSION

    return f"{ENGINE_VERSION}.{CHECKS_VERSION}"


def is_current(engine: str) -> bool:
    """Whether evidence with this stamp comes from this release's engine and checks."""
    return engine.partition(" ")[0] == current_engine()


def straddle_markets(database: Database, strategy_id: str, *, modelled: bool = False) -> list[str]:
    """Those that the strategy trades, by name or as a universe's members."""
    sql = (
        "WITH named AS (SELECT value FROM strategies, json_each(markets) WHERE strategies.id = ?) "
        "SELECT name FROM markets WHERE instrument IN (?, ?) AND name IN "
        "(SELECT value FROM named UNION SELECT market FROM members WHERE universe IN named)"
    )
    kinds = Instrument.MODELLED_STRADDLE, Instrument.MODELLED_STRADDLE if modelled else Instrument.STRADDLE
    return [name for (name,) in database.rows(sql, strategy_id, *kinds)]


def certificate_fault(database: Database, strategy_id: str) -> str | None:
    """Why it holds no certificate, in words that give away no sealed figure; None when it holds one.

    Only the newest verdict counts. Bars that arrive after it do not spoil it: they are the forward test.
    """
    if database.row("SELECT 1 FROM uncertified WHERE strategy_id = ?", strategy_id):
        return "It was put on paper uncertified, so it can never pass paper."
    if straddle_markets(database, strategy_id, modelled=True):
        return MODELLED
    # Not SQLite's JSON functions, which refuse the infinite figures that a document may hold.
    row = database.row(
        "SELECT engine, document FROM evidence WHERE strategy_id = ? ORDER BY id DESC LIMIT 1", strategy_id
    )
    if row is None:
        return "It has no verdict, and needs a certified one."
    if (verdict := json.loads(row["document"])["verdict"]) != Verdict.CERTIFIED:
        return f"Its latest verdict is {verdict}, and needs to be certified."
    if not is_current(row["engine"]):
        engine = row["engine"].partition(" ")[0]
        return f"It was certified by engine {engine}, and needs a verdict from engine {current_engine()}."
    return None
