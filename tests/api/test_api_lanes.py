"""Backtests hold up nothing but backtests, and end when their callers leave."""

import asyncio
import threading

from forven_actors.hosting.jobs import Jobs
from forven_actors.hosting.records import JobState
from forven_actors.operations.data import CheckMarket
from forven_actors.operations.operation import Lane
from forven_core.markets.generated import noise_market
from forven_core.strategies.backtester import Backtester
from forven_core.strategies.language import parse

MARKET = noise_market("M", 1, years=1)


class Endless:
    """Backtests until it is stopped in the kernel, or the test is over."""

    def __init__(self):
        self.began, self.ended, self.over = threading.Event(), threading.Event(), threading.Event()

    def __call__(self):
        backtester, program = Backtester(MARKET), parse("long_entry = close > open\nmax_bars = 1").program
        self.began.set()
        try:
            while not self.over.wait(0.01):
                backtester.score([program] * 20)
        finally:
            self.ended.set()


def test_a_market_is_read_beside_backtests_which_stop_once_cancelled(make_app):
    backend, works = make_app().state.backend, [Endless(), Endless()]
    backend.host.store.markets.add(MARKET)

    async def requests():
        running = [asyncio.create_task(backend.run(Lane.HEAVY, each)) for each in works]
        for each in works:
            assert await asyncio.to_thread(each.began.wait, 60)
        assert (await asyncio.wait_for(backend.perform(CheckMarket(name="M")), 60)).name == "M"
        for task, each in zip(running, works, strict=True):
            assert not each.ended.is_set()
            task.cancel()  # as Serve does when a client leaves
            assert await asyncio.to_thread(each.ended.wait, 60)

    try:
        asyncio.run(requests())
    finally:
        for each in works:
            each.over.set()


def test_a_cancelled_job_stops_though_it_reports_no_progress(store, until):
    jobs, work = Jobs(store), Endless()
    try:
        id = jobs.start("gauntlet", {}, work, searches=False).id
        assert work.began.wait(60)
        jobs.cancel(id)
        assert until(lambda: jobs.get(id).state is JobState.CANCELLED, 60)
    finally:
        work.over.set()
        jobs.join()
