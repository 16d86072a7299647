"""Headlines into the workspace, as a calendar or a count."""

from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import Field

from forven_actors.operations.importing import ImportedSeries
from forven_actors.operations.local import LocalHive
from forven_actors.operations.operation import Lane, Operation, portable_source
from forven_core.errors import DataError
from forven_core.markets.timeframe import timeframe_seconds
from forven_core.store.rows import check_name

if TYPE_CHECKING:
    from forven_core.markets.reader.headlines import Headline
    from forven_core.markets.reader.rows import Tally


class ImportNews(Operation):
    """Stores the headlines that hold a keyword as a calendar, or as a count, each known from its publication.

    With no file, it reads the feeds in the setting `research.news_feeds`.
    """

    lane = Lane.HEAVY

    name: str = Field(description="The calendar or series to create or extend.")
    keywords: list[Annotated[str, Field(max_length=200)]] = Field(
        [],
        max_length=200,
        description="Whole words or phrases, of which any will do. By default, all headlines.",
    )
    count: str | None = Field(
        None, description="Make a series of how many there were in each such period: 1d."
    )
    by_member: bool = Field(False, description="Each counts only for the market in its symbol column.")
    source: Any = Field(None, exclude=True, description="Files or a frame.")
    feeds: list[str] = Field([], exclude=True)  # only the operator's settings name an address to a server
    reading: dict[str, Any] = Field(default_factory=dict, exclude=True)

    def portable(self, beside_workspace: bool) -> Self:
        return self.model_copy(update={"source": portable_source(self.source, beside_workspace)})

    def run(self, hive: LocalHive) -> ImportedSeries:
        from forven_core.markets.calendars import note_unmatched
        from forven_core.markets.reader import headlines

        store, name = hive.store, self.name
        check_name(name, "series")
        if self.by_member and (self.count or self.source is None):
            raise DataError(
                "--by-member makes a calendar, from a file with a symbol column. Give one, and no --count."
            )
        seconds = self.count and timeframe_seconds(self.count)
        everything, since, until, tally = self._read(hive)
        found = headlines.matching(everything, self.keywords)
        tally.note(f"{len(found):,} of {len(everything):,} headlines match.")
        stored = store.series.load(name) if name in store.series.names() else None
        if seconds:
            series = headlines.counts_of(found, seconds, since, until, stored)
            lack = f"The headlines span no whole period of {self.count}. Give a shorter --count, or more of them."
        else:
            series = headlines.calendar_of(found, self.by_member)
            lack = "No headline holds any of the keywords, so nothing was stored. Give others."
        if self.by_member:
            note_unmatched(store.markets.names(), {each.symbol for each in found}, tally.note)
        if len(series.time):
            store.series.add(name, series, "values" if seconds else "events", tally.note)
        elif stored is None:
            raise DataError(lack)
        info = store.series.info(name)
        return ImportedSeries(
            **dict(info), **vars(tally), added_rows=info.rows - (len(stored.time) if stored else 0)
        )

    def _read(self, hive: LocalHive) -> "tuple[list[Headline], int, int, Tally]":
        """With the times between which none is missing."""
        from forven_core.markets.reader.headlines import read_headlines
        from forven_core.markets.reader.rows import Tally

        now = int(hive.store.clock.now())
        if self.source is not None:
            if self.feeds:
                raise DataError("Both a file and a feed were given. Import one, and then the other.")
            found, tally = read_headlines(self.source, self.by_member, **self.reading)
            if not (times := [each.published for each in found]):
                raise DataError("The file has no headline with a time. Give at least one.")
            return found, min(times) - 1, min(max(times), now), tally
        from daemon.research.harvest import feed_headlines

        if not (urls := self.feeds or hive.config.research.news_feeds):
            raise DataError("There is nothing to read. Give a file or --feed, or set research.news_feeds.")
        tally, limits = Tally(), hive.config.research.autonomous_discovery
        feeds = [feed_headlines(url, limits, now, tally.note) for url in urls]
        # A feed lists only its latest entries.
        since = max(min(each.published for each in feed) for feed in feeds)
        return [each for feed in feeds for each in feed], since, now, tally
