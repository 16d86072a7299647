"""What a person can say about a source that the source does not."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from forven_core.arguments import checked

# "close=PX_LAST,volume=6", several such texts, or a dict of the same
ColumnRoles = str | Sequence[str] | Mapping[str, str | int]


@checked
@dataclass(frozen=True)
class Options:
    drop_bad_rows: bool = False
    timezone: str | None = None  # of the times that name none; UTC by default
    day_first: bool | None = None
    decimal: Literal["point", "comma"] | None = None
    encoding: str | None = None  # UTF-8 by default
    select: str | None = None  # one market, or one column of values, among several
    dated: Literal["start", "end"] | None = None  # which day of its week or month a bar's date is
    jumps: Literal["keep", "splice"] | None = None  # for one that could be a real move or a change of units
    columns: ColumnRoles | None = None
