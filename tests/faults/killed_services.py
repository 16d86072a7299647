"""`forven floor` and `forven serve` trade live on a local exchange, while parts of them are killed."""

import time
from contextlib import contextmanager, suppress

import httpx
from floor_rig import BUY, SELL
from gateway_rig import check_books
from killing import Site, free_port, until
from real_time_rig import RealTimeRig

from daemon.floor.gateway.gateway import Gateway
from forven_core.store import Store
from serve_app.access import generated_keys


class Trading:
    """One live agent, which enters and exits when it is told to."""

    def __init__(self, site, settings):
        self._site, self._long, self._buying = site, False, False
        self.rig = RealTimeRig(site.home, self._volume, **settings)
        site.environment |= self.rig.environment

    def turn(self, command, signalled=True):
        """Waits for it to enter with its stop in place, or to exit."""
        self._long, books = not self._long, self.rig.books
        if signalled:
            self._buying = self._long

        def settled():
            assert command.running, f"it ended: {command.said[-300:]}"
            quiet = books.trades and time.time() - books.trades[-1].at > 2
            return quiet and bool(books.coins("BTC")) == bool(books.stops("BTC")) == self._long

        try:
            until(settled, 90)
        except AssertionError as error:
            events = self._site.rows("SELECT message FROM events ORDER BY id DESC LIMIT 6")
            raise AssertionError(f"{error}, and the last events were {events}") from None

    def check(self):
        with Store(self._site.home) as store:
            check_books(
                self.rig.books, Gateway(store, self.rig.config.floor, "binance", self.rig.environment)
            )

    def _volume(self, stamp, _):
        """An entry that is missed is sat out, so its trade is ended and the signal given again."""
        return BUY if self._buying and (stamp % 4 or self.rig.books.coins("BTC")) else SELL


@contextmanager
def trading(template=None, megabytes=None, **settings):
    with Site(template, megabytes) as site:
        trader = Trading(site, settings)
        with trader.rig:
            yield site, trader
            trader.check()
        site.check()


class Server:
    def __init__(self, site, *options):
        port = free_port()
        self.command, self._url = (
            site.start("serve", "--port", port, *options),
            f"http://127.0.0.1:{port}/api",
        )
        until(lambda: self.command.document or not self.command.running, pause=0.3)
        assert self.command.running, self.command.said
        self._keys = generated_keys(site.home)

    def ask(self, path, body=None):
        """Waits out a restart."""

        def answer():
            assert self.command.running, self.command.said
            with suppress(httpx.HTTPError):
                method = "GET" if body is None else "POST"
                reply = httpx.request(
                    method, self._url + path, json=body, headers=self._keys, trust_env=False, timeout=30
                )
                return reply.raise_for_status().json()

        return until(answer, pause=0.5)

    def job(self, id, condition):
        return until(lambda: condition(job := self.ask(f"/jobs/{id}")) and job, pause=0.3)

    def await_progress(self, id):
        before = self.ask(f"/jobs/{id}")["done"]
        job = self.job(id, lambda job: job["done"] > before or job["ended_at"])
        assert job["state"] == "running", f"the job is already {job['state']}"
