"""The plain app under uvicorn on loopback, a browser that can reach nothing else, and things to show."""

import shutil
from contextlib import contextmanager

from loopback_app import listening

from forven_actors.hosting.host import Host
from forven_core import promotion
from forven_core.config import Costs, HiveConfig
from forven_core.evidence import Check, Evidence
from forven_core.store import ForwardRecord
from forven_core.store.certificates import current_engine
from forven_core.strategies.language import parse
from serve_app.api import build_app

RULE = "span = 24\nlong_entry = zscore(close, span) < -1\nlong_exit = zscore(close, span) > 0\n"
# Going live needs a feed. No floor runs here, so nothing follows it.
FEED = {"exchange": "hyperliquid", "symbol": "BTC/USDC:USDC"}
FLAGS = [
    *("--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"),
    *("--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-gpu"),
]


@contextmanager
def serving(home, environment=None):
    config = HiveConfig(home=home, floor={"feeds": {"REAL": FEED}})
    with Host(config, daemons=False) as host, listening(build_app(host, config, environment or {})) as served:
        yield served


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        yield browser
        browser.close()


def stored(store, source=RULE, market="REAL", **options):
    rule = parse(source)
    return store.strategies.add(
        rule.source, rule.version, [market], Costs(), origin="user", seen_until=None, **options
    ).id


def judge(store, id, failed=None, reason="Because.", look=None):
    check = Check(name=failed or "drawdown", value=1, threshold=2, passed=not failed, reason=reason)
    verdict, stamps = "rejected" if failed else "certified", {"data": "", "engine": current_engine()}
    store.evidence.put(
        Evidence(strategy_id=id, verdict=verdict, reason=reason, checks=[check], look=look, **stamps)
    )


def queued_for_live(store, source=RULE):
    """The strategy's id, and its approval's."""
    judge(store, id := stored(store, source))
    for stage in ("gauntlet", "paper", "shadow"):
        store.strategies.move(id, stage, "Ready.")
        if stage != "gauntlet":
            store.forward.put(id, stage, ForwardRecord(40, 20, 0.05, 0.04, 2, 1.6))
    return id, promotion.advance(store, id, HiveConfig(), asked=True).approval.id
