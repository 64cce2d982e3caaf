"""The ways to write a date and a time."""

import re

import numpy as np

from .shapes import Group

# English, German, French, Spanish, Italian, Portuguese and Dutch.
_MONTH_NAMES = [
    "january januar jänner janvier enero gennaio janeiro januari",
    "february februar février febrero febbraio fevereiro februari",
    "march märz mrz mars marzo março maart mrt",
    "april avril abril aprile",
    "may mai mayo maggio maio mei",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august août agosto augustus",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember décembre diciembre dicembre dezembro",
]
_MONTHS = {
    name[:length]: month
    for month, names in enumerate(_MONTH_NAMES, start=1)
    for name in names.split()
    for length in (3, 4, len(name))
    if name[:length] != "jui"  # It opens both juin and juillet.
}
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
_TIME = (
    r"(?:(?:T|,? +(?:at )?)(?P<hour>99?)(?::(?P<minute>99)(?::(?P<second>99)(?:[.,](?P<fraction>9+))?)?)?"
    r"(?: ?(?P<half>[ap])\.?m\.?)?"
    r"(?P<zone> ?(?:Z|UTC|GMT)?(?:(?P<sign>[+-])(?P<zone_hours>99)(?::?(?P<zone_minutes>99))?)?))?"
)
_NAME, _DAY, _YEAR = r"(?P<name>[^\W\d_]{3,10})\.?", r"(?P<day>99?)(?:st|nd|rd|th|\.)?", r"(?P<year>9999|99)"
_FORMS = [
    re.compile(_WEEKDAY + date + _TIME, re.IGNORECASE)
    for date in (
        r"(?P<year>9999)(?P<gap>[-/.])(?P<month>99?)(?P=gap)(?P<day>99?)",
        r"(?P<year>9999)[年년] ?(?P<month>99?)[月월] ?(?P<day>99?)[日일]",
        r"(?P<first>99?)(?P<gap>[-/]|\. ?)(?P<middle>99?)(?P=gap)(?P<last>9999)",
        r"(?P<first>99?)/(?P<middle>99?)/(?P<last>99)",
        # Both digits are needed here: 1.2.10 is a version.
        r"(?P<first>99)(?P<gap>[-.])(?P<middle>99)(?P=gap)(?P<last>99)",
        rf"{_DAY}(?:[-/ ]| de | of )?{_NAME}(?:[-/ ]|, | de )?{_YEAR}",
        rf"{_NAME}[-/ ]{_DAY}(?:[-/ ]|, ?){_YEAR}",
        rf"(?P<year>9999)[-/ ]{_NAME}[-/ ]{_DAY}",
    )
]
_COMPACT = re.compile(r"(?P<year>9999)(?P<month>99)(?P<day>99)")
# A month, a quarter or a week, as pandas writes a Period. It stands for its first day.
_PERIODS = [
    re.compile(r"(?P<year>9999)-(?P<month>99)"),
    re.compile(r"(?P<year>9999)Q(?P<quarter>9)"),
    re.compile(r"(?P<year>9999)-(?P<month>99)-(?P<day>99)/9999-99-99"),
]
_SERIAL = re.compile(r"(?P<serial>99999(?:[.,]9+)?)")
_SERIAL_ZERO = np.datetime64("1899-12-30", "us")
_FIELDS = {
    "dmy": ("last", "middle", "first"),
    "mdy": ("last", "first", "middle"),
    "ymd": ("first", "middle", "last"),
}
_FIRST_OF_LAST_CENTURY = 69  # As POSIX reads a year of two digits.
_LONGEST = 80
NO_DATE, NO_OFFSET = np.datetime64("NaT", "us"), np.timedelta64("NaT", "us")


class DateShape:
    def __init__(self, match: re.Match[str]) -> None:
        self._match = match
        self._fields = {name: text for name, text in match.groupdict().items() if text}
        self.needs_order = "first" in self._fields
        self.zoned = "zone" in self._fields
        self.serial = "serial" in self._fields
        self.compact = match.re is _COMPACT
        self.short_year = len(self._fields.get("year") or self._fields.get("last", "")) == 2

    @classmethod
    def of(cls, shape: str, bare_numbers: bool = False) -> "DateShape | None":
        """With `bare_numbers`, 20240131, a spreadsheet's count of days and periods are dates too."""
        if len(shape) > _LONGEST:
            return None
        shape = shape.replace("0", "9")
        for form in [*_FORMS, _COMPACT, _SERIAL, *_PERIODS] if bare_numbers else _FORMS:
            match = form.fullmatch(shape)
            if match and match.groupdict().get("name", "may").lower() in _MONTHS:
                return cls(match)
        return None

    def values(self, group: Group, order: str) -> np.ndarray:
        """Times in UTC where an offset is given, and NaT for what is not on the calendar or the clock."""
        if self.serial:
            return self._from_serial(group)
        names = _FIELDS[order] if self.needs_order else ("year", "month", "day")
        year, month, day = (self._field(group, name) for name in names)
        if "name" in self._fields:
            month += _MONTHS[self._fields["name"].lower()]
        if "quarter" in self._fields:
            month = 3 * self._field(group, "quarter") - 2
        if names[2] not in self._fields:
            day += 1
        if len(self._fields[names[0]]) <= 2:
            year += np.where(year < _FIRST_OF_LAST_CENTURY, 2000, 1900)
        months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
        days = months.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
        valid = (year >= 1) & (month >= 1) & (month <= 12) & (days.astype("datetime64[M]") == months)
        time, on_clock = self._time(group)
        return np.where(valid & on_clock, days + time, NO_DATE)

    def offsets(self, group: Group) -> np.ndarray:
        minutes = 60 * self._field(group, "zone_hours") + self._field(group, "zone_minutes")
        return (-minutes if self._fields.get("sign") == "-" else minutes).astype("timedelta64[m]")

    def _time(self, group: Group) -> tuple[np.ndarray, np.ndarray]:
        hour, minute, second, zone_hours, zone_minutes = (
            self._field(group, name) for name in ("hour", "minute", "second", "zone_hours", "zone_minutes")
        )
        valid = (hour < 24) | ((hour == 24) & (minute + second == 0))
        valid &= (minute < 60) & (second <= 60) & (zone_hours < 24) & (zone_minutes < 60)
        if half := self._fields.get("half"):
            valid &= hour <= 12
            hour = hour % 12 + (12 if half.lower() == "p" else 0)
        seconds = (hour * 60 + minute) * 60 + second
        fraction = self._field(group, "fraction") * 10 ** max(0, 6 - len(self._fields.get("fraction", "")))
        return (seconds * 10**6 + fraction).astype("timedelta64[us]") - self.offsets(group), valid

    def _field(self, group: Group, name: str) -> np.ndarray:
        """The number under a field, from at most six digits; zeros if the shape lacks the field."""
        if name not in self._fields:
            return np.zeros(len(group.indexes), dtype=np.int64)
        start, end = self._match.span(name)
        digits = group.characters(start, min(end, start + 6)).astype(np.int64) - ord("0")
        return digits @ 10 ** np.arange(digits.shape[1], dtype=np.int64)[::-1]

    def _from_serial(self, group: Group) -> np.ndarray:
        characters = group.characters(0, len(group.shape))
        characters[characters == ord(",")] = ord(".")
        days = characters.view(f"S{len(group.shape)}")[:, 0].astype(float)
        # Written to about ten decimals, a fraction of a day is exact only to the millisecond.
        return _SERIAL_ZERO + np.round(days * 86_400_000).astype(np.int64).astype("timedelta64[ms]")
