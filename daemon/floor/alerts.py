"""Passes what matters in the activity log on to a Discord webhook."""

import json
import os
import re
import urllib.request
from http.client import HTTPException

from daemon.floor.loops import Timer
from forven_core.clock import DAY_SECONDS
from forven_core.errors import ConfigError, ForvenError
from forven_core.store import Store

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
