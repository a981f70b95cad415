"""Points in time as people type them, for `--since` and `--until`."""

import re
import time
from datetime import date, datetime, timedelta

import click

_SECONDS = {
    "minutes": 60,
    "hours": 3600,
    "days": 86400,
    "weeks": 604_800,
    "months": 2_592_000,
    "years": 31_536_000,
}
_AGO = re.compile(r"(\d+(?:\.\d+)?) ?([a-z]+)(?: ago)?")
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(.*)")
_DAYS_BACK = {"today": 0, "yesterday": 1}


class When(click.ParamType[float]):
    """Converts to a Unix time. With `end=True` a bare date means the end of that day."""

    name = "when"

    def __init__(self, *, end: bool = False) -> None:
        self._end = end

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> float:
        text = " ".join(value.lower().split())
        if text == "now":
            return time.time()
        if ago := _AGO.fullmatch(text):
            units = [seconds for unit, seconds in _SECONDS.items() if unit.startswith(ago[2])]
            if len(units) == 1:
                return time.time() - float(ago[1]) * units[0]
        if text in _DAYS_BACK:
            text = str(date.today() - timedelta(_DAYS_BACK[text]))
        if found := _YEAR_FIRST.fullmatch(text):
            year, month, day, clock = found.groups()
            try:
                moment = datetime.fromisoformat(f"{year}-{month:0>2}-{day:0>2}{clock.upper()}")
                return (moment + timedelta(self._end and not clock)).timestamp()
            except (ValueError, OverflowError) as error:
                self.fail(f"{value!r} is not a real date or time: {error}.", param, ctx)
        return self.fail(
            f"{value!r} is unclear. Put the year first (2027-01-31, or '2027-01-31 14:00'), "
            "or say how long ago (30min, 12h, 7d, 2w, 3mo, 1y, today, yesterday).",
            param,
            ctx,
        )
