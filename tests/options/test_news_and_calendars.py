"""Headlines, and calendars with events for each member."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from loopback import Loopback

from forven_actors.operations.importing import import_files
from forven_actors.operations.news import ImportNews
from forven_core.clock import iso
from forven_core.errors import DataError, ForvenError
from forven_core.markets.generated import noise_market
from forven_core.markets.joins import hours_since
from forven_core.strategies.archetypes import Available, archetype

HEADLINES = """date,published,title
2024-03-01,2024-03-01 08:00,Rates are unchanged
2024-03-01,2024-03-02 14:30,"Exchange HACKED, funds lost"
2024-03-01,2024-03-02 14:30,"Exchange HACKED, funds lost"
2024-03-02,2024-03-02 15:00,Shackleton's ship is found
2024-03-02,2024-03-02 16:00,A rate  cut (at last)
2024-03-03,2024-03-03,Hackers return funds
2024-03-05,2024-03-05 01:00,Nothing happened
"""


def times(stamps):
    return [iso(each)[5:16] for each in stamps.tolist()]


def test_headlines_are_known_from_their_publication(hive, tmp_path):
    (file := tmp_path / "news.csv").write_text(HEADLINES, encoding="utf-8")
    asked = {"source": file, "keywords": ["hack*", "rate cut"]}
    hive.run(ImportNews(name="HACKS", **asked))
    events = hive.store.series.load("HACKS")
    assert times(events.known_at) == ["03-02T14:30", "03-02T16:00", "03-04T00:00"]
    assert np.isnan(hours_since(events, events.time[:1] - 1)).all()
    hive.run(ImportNews(name="COUNT", count="1d", **asked))
    counts = hive.store.series.load("COUNT")
    assert (times(counts.known_at), counts.value.tolist()) == (
        ["03-03T00:00", "03-04T00:00", "03-05T00:00"],
        [2, 1, 0],
    )
    assert hive.run(ImportNews(name="COUNT", count="1d", **asked)).added_rows == 0
    with pytest.raises(DataError, match="No headline holds"):
        hive.run(ImportNews(name="NONE", source=file, keywords=[".*"]))


class Feed:
    now = 0

    def answer(self, request):
        dates = ["Sat, 02 Mar 2024 09:30:00 -0500", "2024-03-03", "Fri, 01 Jan 2100 00:00:00 GMT", ""]
        items = "".join(f"<item><title>A hack</title><pubDate>{each}</pubDate></item>" for each in dates)
        return (
            f'<rss version="2.0"><channel>{items}</channel></rss>' if request.path == "/rss" else "<p>No</p>"
        )


def test_a_feed_gives_its_dated_entries(hive):
    server = Loopback(Feed())
    try:
        found = hive.run(ImportNews(name="HACKS", keywords=["hack"], feeds=[f"{server.url}/rss?key=hidden"]))
        with pytest.raises(ForvenError, match="no dated entries"):
            hive.run(ImportNews(name="HACKS", feeds=[server.url]))
    finally:
        server.stop()
    assert times(hive.store.series.load("HACKS").known_at) == ["03-02T14:30", "03-04T00:00"]
    assert ("Left out 2 entries" in found.notes[0], "hidden" in found.notes[0]) == (True, False)


def test_each_member_reacts_to_its_own_events(hive, tmp_path):
    markets = [replace(noise_market("N", seed, years=1), name=name) for seed, name in enumerate("ABC")]
    hive.store.markets.add_universe("U", markets)
    stamps = markets[0].bars.timestamp[400:5000:200]
    rows = [
        *((iso(each), "a") for each in stamps),
        *((iso(each), "B") for each in stamps[:12]),
        (iso(stamps[0]), "Z"),
    ]
    for part in (rows[:30], rows):
        pd.DataFrame(part, columns=["time", "ticker"]).to_csv(tmp_path / "earnings.csv", index=False)
        found = import_files(
            hive.store, [tmp_path / "earnings.csv"], "U-EARNINGS", events=True, by_member=True, lag="0"
        )
    assert (found.rows, found.added_rows) == (36, 6)
    assert any("1 of its 3 symbols, such as 'Z'" in each for each in found.notes)
    with pytest.raises(DataError, match="not both by member"):
        import_files(hive.store, [tmp_path / "earnings.csv"], "U-EARNINGS", events=True, lag="0")
    trades = hive.backtest(
        archetype("event_driven", ["U"], Available.of(hive.store)).source, "U"
    ).result.trades
    own = [set(trades.entry_time[trades.member == member] - 2 * 3600) for member in range(3)]
    assert (set(stamps[:12]) >= own[1] > set(), set(stamps) >= own[0], own[2]) == (True, True, set())
    assert max(own[0]) > stamps[11]


def test_the_archetype_follows_a_burst_of_headlines(hive):
    hive.add_market("N", market := noise_market("N", 1, years=1))
    days = market.bars.timestamp[::24] // 86_400 * 86_400
    rows = [
        (day + 60 + each, "N rises")
        for at, day in enumerate(days)
        for each in range(20 if at % 20 == 0 else 1)
    ]
    hive.run(ImportNews(name="N-NEWS", count="1d", source=pd.DataFrame(rows, columns=["time", "headline"])))
    trades = hive.backtest(
        archetype("event_driven", ["N"], Available.of(hive.store)).source, "N"
    ).result.trades
    assert set(days[::20] + 86_400) >= set(trades.entry_time) > set()
