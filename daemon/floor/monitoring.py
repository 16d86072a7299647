"""Tells a person how the floor is: alerts to a Discord webhook, the watchdog and the heartbeat."""

import json
import os
import re
import urllib.request
from collections.abc import Mapping, Sequence
from http.client import HTTPException

from daemon.floor.loops import Timer
from daemon.floor.records import Price
from daemon.floor.status import status
from forven_core.clock import DAY_SECONDS
from forven_core.config import HiveConfig
from forven_core.errors import ConfigError, ForvenError
from forven_core.store import Store
from forven_core.store.agents import AgentInfo
from forven_core.store.books import Books
from pheromone.channels import Reading

WEBHOOK_VARIABLE = "FORVEN_DISCORD_WEBHOOK"
_KINDS = re.compile(
    r"halt|resume|trip|agent_fault|floor\..*|gateway\.(blocked|unblocked|stop|rejected|adopted|outside)"
)
_URL = re.compile(r"(https://[\w.-]+|http://127\.0\.0\.1)(:\d{1,5})?/[\w./?=&-]*", re.ASCII)
_SENT = "floor.alerted"
_LONGEST = 900  # Discord takes 2,000 characters, and may count an emoji as two
_OLDEST_SECONDS, _RETRY_SECONDS, _TIMEOUT_SECONDS = DAY_SECONDS, 30, 10


class Alerts:
    """The log is the queue: an alert that cannot be sent now is sent later, after a restart too."""

    def __init__(self, store: Store) -> None:
        self._store, self._url = store, os.environ.get(WEBHOOK_VARIABLE, "").strip()
        self._tries = Timer(store.clock, _RETRY_SECONDS)
        if self._url and not _URL.fullmatch(self._url):  # it is a secret, so it is not repeated
            raise ConfigError(
                f"{WEBHOOK_VARIABLE} is not an https URL. Copy it from Discord again, or unset it."
            )

    def pass_on(self) -> None:
        """Sends at most one message, of as many alerts as fit."""
        if not self._url or not self._tries.due():
            return
        store, lines = self._store, list[str]()
        sent = last = store.control.get(_SENT, 0)
        for event in store.events.list(after=sent, limit=5000, newest_first=False):
            if _KINDS.fullmatch(event.kind) and store.clock.now() - event.at < _OLDEST_SECONDS:
                if lines and len("\n".join([*lines, event.message])) > _LONGEST:
                    break
                lines.append(event.message)
            last = event.id
        if lines:
            self.post("\n".join(lines))
        if last != sent:
            store.control.set(_SENT, last)
        self._tries.again_in(0)

    def post(self, text: str) -> None:
        if not self._url:
            return
        # In a code block nothing is markup or a link, and with no mention allowed nobody is pinged.
        block = f"```\n{text[:_LONGEST].replace('`', chr(39))}\n```"
        body = json.dumps({"content": block, "allowed_mentions": {"parse": []}}).encode()
        headers = {"Content-Type": "application/json", "User-Agent": "forven-actors"}
        try:
            urllib.request.urlopen(
                urllib.request.Request(self._url, body, headers), timeout=_TIMEOUT_SECONDS
            ).close()
        except (OSError, HTTPException) as error:
            cause = getattr(error, "code", None) or type(error).__name__
            raise ForvenError(f"The Discord webhook failed ({cause}). Check {WEBHOOK_VARIABLE}.") from None


class Watchdog:
    """Runs in another process, since a frozen loop cannot report itself. It logs when each trouble begins and ends."""

    def __init__(self, store: Store, config: HiveConfig, alerts: Alerts) -> None:
        self._store, self._config, self._alerts = store, config, alerts
        self._frozen = False
        self._stale_since: dict[str, float] = {}
        self._reported: set[str] = set()

    def check(self) -> None:
        found, now = status(self._store, self._config), self._store.clock.now()
        if (frozen := found.health in ("frozen", "dead")) != self._frozen:
            self._frozen = frozen
            if frozen:
                self._tell("floor.frozen", found.problems[0])
            else:
                self._tell("floor.recovered", "The floor is running again.")
        if frozen:
            return
        stale = {each.market: each.problem for each in found.feeds if each.stale}
        # A feed is stale for a moment whenever it starts.
        self._stale_since = {name: self._stale_since.get(name, now) for name in stale}
        lasting = {
            name for name, since in self._stale_since.items() if now - since > self._config.floor.poll_seconds
        }
        for name in lasting - self._reported:
            self._tell("floor.stale", f"{name} is stale, so it allows no entry. {stale[name]}".strip())
        for name in self._reported - lasting:
            self._tell("floor.recovered", f"{name} is no longer stale.")
        self._reported = lasting

    def _tell(self, kind: str, message: str) -> None:
        try:
            self._store.events.add(kind, message)
        except ForvenError:  # what froze may be holding the store
            self._alerts.post(message)


def log_heartbeat(
    store: Store, agents: Sequence[AgentInfo], prices: Mapping[str, Price], field: Mapping[str, Reading]
) -> None:
    held = sum(len(agent.summary.positions) for agent in agents)
    closed = Books(store).trade_count()
    sentences, markets = [f"Agents: {len(agents)}. Open trades: {held}. Closed: {closed}."], {}
    for name, price in prices.items():
        reading = field.get(name, Reading())
        mid = (price.bid + price.ask) / 2 if price.bid and price.ask else None
        lean, trend = reading.bullish - reading.bearish, reading.regime_trend - reading.regime_mr
        regime = "trending" if trend > 0 else "reverting" if trend < 0 else "unknown"
        markets[name] = {
            "price": mid,
            "funding_rate": price.funding_rate,
            "sentiment": lean,
            "regime": regime,
        }
        funding = "" if price.funding_rate is None else f", funding {price.funding_rate:+.4%}"
        shown = f"{mid:g}" if mid else "unquoted"
        sentences.append(f"{name} {shown}{funding}, sentiment {lean:+.2f}, regime {regime}.")
    data = {"agents": len(agents), "open_trades": held, "closed_trades": closed, "markets": markets}
    store.events.add("floor.heartbeat", " ".join(sentences), data=data)
