"""The parts of a written time, each in seconds, or None where the text is no such part."""

import re
from collections.abc import Sequence
from datetime import date

from forven_core.clock import DAY_SECONDS
from forven_core.errors import DataError

NO_ZONE = DAY_SECONDS  # no offset is as large

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})[a-z]*\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_UNAMBIGUOUS = [
    re.compile(_WEEKDAY + form, re.IGNORECASE | re.ASCII)
    for form in (
        r"(?P<year>\d{4})[-/.年](?P<month>\d\d?)[-/.月](?P<day>\d\d?)日?",
        r"(?P<year>1[89]\d\d|20\d\d)(?P<month>[01]\d)(?P<day>[0-3]\d)",
        rf"{_DAY}[- ./]*{_MONTH}[- ,/]*{_YEAR}",
        rf"{_MONTH}[- /]{_DAY}[- ,/]+{_YEAR}",
    )
]
# With dashes, a short year is as likely to come first as last.
_EITHER_ORDER = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|(?<!-)\d\d)", re.ASCII)
_CLOCK = re.compile(r"(\d\d?)(?::(\d\d)(?::(\d\d)(?:[.,]0*)?)?)?[ -]?([ap]m)?", re.IGNORECASE | re.ASCII)
_ZONE = re.compile(r"\s*(?:[ap]m)?\s*(z|utc|gmt)?\s*(?:([+-])(\d\d?):?(\d\d)?)?(?: utc)?", re.IGNORECASE)
_PLACE = (
    r"(?:Africa|America|Asia|Atlantic|Australia|Canada|Etc|Europe|Indian|Pacific|US)(?:/[A-Za-z][\w+-]*)+"
)
_ABBREVIATION = r"(?:[ECMP][SD]?T|[CEW]ES?T|[BIJK]ST|HKT|SGT|MSK|AE[SD]T|NZ[SD]T|MET)"
_NAMED_ZONE = re.compile(rf"\s*(?i:[ap]m)?\s*\[?({_PLACE}|{_ABBREVIATION})]?")
_ZONE_IN_HEADING = re.compile(
    rf"(?P<place>{_PLACE})|(?:(?i:UTC|GMT) ?|[(\[ ])(?P<offset>[+-]\d\d?(?::?\d\d)?)(?!\d)"
    rf"|(?<![A-Za-z]){_ABBREVIATION}(?![A-Za-z])"
)
_CLOCK_WITH_NO_ZONE = re.compile(
    r"^[^:]*\d(?::\d\d){1,2}(?:[.,]\d+)?(?: ?[AaPp][Mm])?$|^\d{8} ?\d{4,6}$|^\d{1,4}$|^[0-2]?\d{5}$"
)
NAME_THE_ZONE = "Name the zone with --timezone, as in America/New_York."


def starts_with_date(cell: str) -> bool:
    found = (form.match(cell) for form in (*_UNAMBIGUOUS, _EITHER_ORDER))
    return any(match and not re.match(r"[\d.]", cell[match.end() :]) for match in found)


def is_day_first(label: str, cells: Sequence[str]) -> bool:
    """Whether dates such as 03/04/2024 start with the day, as told by those that can be read only one way."""
    found = [match for cell in cells if (match := _EITHER_ORDER.fullmatch(cell))]
    days_first, months_first = (sum(int(match[part]) > 12 for match in found) for part in (1, 3))
    if days_first != months_first:
        return days_first > months_first
    for match in found:
        # No country writes the month first with points.
        if match[2] != "." and int(match[1]) != int(match[3]):
            raise DataError(
                f"{label} has dates such as {match[0]!r}, which could start with the day or the month. "
                "Pass --day-first or --month-first."
            )
    return True


def day_start(cell: str, day_first: bool) -> int | None:
    if match := _EITHER_ORDER.fullmatch(cell):
        day, month, year = match.group(1, 3, 4) if day_first else match.group(3, 1, 4)
    elif match := next(filter(None, (form.fullmatch(cell) for form in _UNAMBIGUOUS)), None):
        day, month, year = match.group("day", "month", "year")
    else:
        return None
    century = 0 if len(year) == 4 else 1900 if int(year) >= 50 else 2000
    month_number = int(month) if month.isdigit() else _MONTHS.index(month.lower()) + 1
    try:
        return (date(century + int(year), month_number, int(day)) - date(1970, 1, 1)).days * DAY_SECONDS
    except ValueError:
        return None


def time_of_day(cell: str) -> int | None:
    if re.fullmatch(r"\d{1,6}", cell, re.ASCII):  # HHMMSS, which loses its leading zeros as a number
        cell = "{}{}:{}{}:{}{}".format(*cell.zfill(6))
    if not (match := _CLOCK.fullmatch(cell)):
        return None
    hours, minutes, seconds = (int(part or 0) for part in match.group(1, 2, 3))
    if hours > (12 if match[4] else 23) or minutes > 59 or seconds > 59:
        return None
    half = half_of_day(match[4] or "")
    return (hours * 3600 if half is None else hours % 12 * 3600 + half) + minutes * 60 + seconds


def half_of_day(rest: str) -> int | None:
    """When the half starts that AM or PM names."""
    return {"am": 0, "pm": DAY_SECONDS // 2}.get(rest.strip()[:2].lower())


def zone_offset(rest: str) -> int | None:
    """From what follows a time of day. A `named_zone` has no one offset."""
    if not (match := _ZONE.fullmatch(rest)):
        return NO_ZONE if named_zone(rest) else None
    if not match[2]:
        return 0 if match[1] else NO_ZONE
    offset = int(match[3]) * 3600 + int(match[4] or 0) * 60
    return None if offset > 14 * 3600 else offset if match[2] == "+" else -offset


def named_zone(rest: str) -> str | None:
    """The place, such as US/Eastern, or the abbreviation that follows a time of day."""
    return match[1] if (match := _NAMED_ZONE.fullmatch(rest)) else None


def heading_zone(label: str, heading: str, cell: str) -> str | None:
    """The zone that a column's heading gives to times such as `cell`, if they name none themselves."""
    match = _ZONE_IN_HEADING.search(heading[:200].replace("\N{MINUS SIGN}", "-"))
    if not match or not _CLOCK_WITH_NO_ZONE.search(cell[:60]):
        return None
    if match["place"]:
        return match["place"]
    if (offset := match["offset"] and zone_offset(match["offset"])) is None:
        # CST and IST each name several zones, and EST or EET may or may not keep summer time.
        raise DataError(f"{label} has its times under {heading[:40]!r}, which is not UTC. {NAME_THE_ZONE}")
    hours, minutes = divmod(abs(int(offset)) // 60, 60)
    return f"{match['offset'][0]}{hours:02}:{minutes:02}" if offset else None
