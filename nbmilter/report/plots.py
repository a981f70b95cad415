"""Line, bar and histogram charts as inline SVG, for pages with no scripts and no inline styles.

Positions are percentages, so a chart fills any width while its text keeps its size. Each chart
carries its numbers as a table. A page includes `STYLE` once. All text is escaped here.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

from markupsafe import Markup

Tone = Literal["ham", "spam", "unsure", "plain"]

MOST_TICKS = 5  # more labels than this collide on a phone
MOST_TABLE_ROWS = 100
MOST_DOTS = 40

STYLE = Markup("""
.chart { margin: 0 0 1.5rem; min-width: 0; font-size: .875rem;
  --ham: #0b6fb8; --spam: #c8441b; --unsure: #9a7400; --plain: #6b7280; }
@media (prefers-color-scheme: dark) {
  .chart { --ham: #5db2f2; --spam: #ff8f66; --unsure: #e3c04d; --plain: #9ca3af; } }
.chart figcaption { font-weight: 600; font-size: 1rem; }
.chart .tone-ham { color: var(--ham); } .chart .tone-spam { color: var(--spam); }
.chart .tone-unsure { color: var(--unsure); } .chart .tone-plain { color: var(--plain); }
.chart-legend { display: flex; flex-wrap: wrap; gap: 0 1rem; margin: .25rem 0 0; padding: 0; }
.chart-legend li { list-style: none; } .chart-legend svg { margin-right: .35rem; }
.chart-axis { margin: .25rem 0 0; font-size: .75rem; opacity: .8; } .chart-axis.x { text-align: center; }
.chart-area { padding: .75rem 1.25rem 1.5rem 3.25rem; }
.chart-area > svg { display: block; width: 100%; height: 12rem; }
.chart-area svg { overflow: visible; }
.chart text { fill: currentColor; font-size: .75rem; }
.chart rect, .chart circle { fill: currentColor; }
.chart .chart-grid { stroke: currentColor; opacity: .15; }
.chart .chart-mark { stroke: currentColor; stroke-dasharray: 3 3; }
.chart .chart-line { fill: none; stroke: currentColor; stroke-width: 2; stroke-linejoin: round;
  vector-effect: non-scaling-stroke; }
.chart .dash-1 { stroke-dasharray: 7 4; } .chart .dash-2 { stroke-dasharray: 2 4; }
.chart summary { cursor: pointer; font-size: .75rem; padding: .25rem 0; }
.chart table { font-variant-numeric: tabular-nums; }
""")


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def percent(share: float) -> str:
    return f"{number(100 * share)}%"


@dataclass(frozen=True)
class Series:
    """Values to draw; NaN leaves a gap. Only lines use `xs`, which defaults to 0, 1, 2..."""

    name: str
    values: Sequence[float]
    tone: Tone = "plain"
    xs: Sequence[float] | None = None

    def points(self) -> list[tuple[float, float]]:
        return list(zip(range(len(self.values)) if self.xs is None else self.xs, self.values, strict=True))


@dataclass(frozen=True)
class Axis:
    """Ends left as None follow the data. Values beyond an end are drawn at that end."""

    label: str = ""
    text: Callable[[float], str] = number
    low: float | None = None
    high: float | None = None
    log: bool = False
    whole: bool = False  # ticks only at whole numbers


COUNT = Axis(whole=True)
NUMBER = Axis()


class _Scale:
    """An axis fitted to its data."""

    def __init__(self, axis: Axis, data: Iterable[float]) -> None:
        self.axis = axis
        values = [v for v in data if math.isfinite(v) and (v > 0 or not axis.log)]
        least = min(values, default=1) if axis.log else min([0, *values])
        low = self._warp(least if axis.low is None else axis.low)
        high = self._warp(max(values, default=1) if axis.high is None else axis.high)
        high = high if high > low else low + 1
        rough = max((high - low) / MOST_TICKS, 1 if axis.whole or axis.log else 0)
        unit = 10.0 ** math.floor(math.log10(rough))
        step = next(unit * m for m in (1, 2, 5, 10) if unit * m >= rough * (1 - 1e-9))
        self._low = math.floor(low / step + 1e-9) * step if axis.low is None else low
        self._high = math.ceil(high / step - 1e-9) * step if axis.high is None else high
        steps = range(math.ceil(self._low / step - 1e-9), math.floor(self._high / step + 1e-9) + 1)
        self.ticks = [10 ** (i * step) if axis.log else i * step for i in steps]

    def _warp(self, value: float) -> float:
        return math.log10(max(value, 1e-300)) if self.axis.log else value

    def at(self, value: float) -> float:
        """Percent of the way along the axis."""
        return min(100.0, max(0.0, 100 * (self._warp(value) - self._low) / (self._high - self._low)))

    def labels(self) -> list[tuple[float, str]]:
        return [(self.at(tick), self.axis.text(tick)) for tick in self.ticks]


def line_chart(title: str, series: Sequence[Series], *, x: Axis = COUNT, y: Axis = NUMBER) -> Markup:
    """One line for each series. For dates, give `x=Axis(text=..., whole=True, high=last)`."""
    points = [point for one in series for point in one.points()]
    across, up = _Scale(x, (p[0] for p in points)), _Scale(y, (p[1] for p in points))
    shapes, rows = [], []
    for nth, one in enumerate(series):
        known = [(px, py) for px, py in one.points() if not math.isnan(py)]
        path, pen = "", "M"
        for px, py in one.points():
            if not math.isnan(py):
                path += f"{pen}{across.at(px):.2f} {100 - up.at(py):.2f}"
            pen = "M" if math.isnan(py) else "L"
        shapes.append(
            Markup(
                '<svg viewBox="0 0 100 100" preserveAspectRatio="none">'
                '<path class="chart-line tone-{} dash-{}" d="{}"/></svg>'
            ).format(one.tone, nth % 3, path)
        )
        shapes += [
            Markup(
                '<circle class="tone-{}" cx="{:.2f}%" cy="{:.2f}%" r="3"><title>{}: {}</title></circle>'
            ).format(one.tone, across.at(px), 100 - up.at(py), x.text(px), y.text(py))
            for px, py in (known if len(known) <= MOST_DOTS else [])
        ]
        stride = max(1, math.ceil(len(known) / MOST_TABLE_ROWS))
        rows += [[one.name, x.text(px), y.text(py)] for px, py in known[::stride]]
    keys = [
        Markup('<path class="chart-line dash-{}" d="M0 5H20"/>').format(nth % 3) for nth in range(len(series))
    ]
    table = [["Series", x.label or "At", y.label or "Value"], *rows]
    return _figure(title, series, keys, shapes, across.labels(), x.label, up, table)


def bar_chart(
    title: str, labels: Sequence[str], series: Sequence[Series], *, x_label: str = "", y: Axis = COUNT
) -> Markup:
    """A bar for each label, with the series stacked."""
    stacks = list(zip(*(one.values for one in series), strict=True))
    up, width = _Scale(y, map(sum, stacks)), 100 / max(1, len(labels))
    shapes = []
    for nth, (label, stack) in enumerate(zip(labels, stacks, strict=True)):
        base = 0.0
        for one, value in zip(series, stack, strict=True):
            if value > 0:
                tip = f"{label}, {one.name}: {y.text(value)}"
                shapes.append(
                    _bar(one, tip, (nth + 0.1) * width, 0.8 * width, up.at(base), up.at(base + value))
                )
                base += value
    stride = max(1, math.ceil(len(labels) / (MOST_TICKS - 1)))
    ticks = [((nth + 0.5) * width, labels[nth]) for nth in range(0, len(labels), stride)]
    table = _bar_table(x_label, labels, series, y)
    return _figure(title, series, [_SWATCH] * len(series), shapes, ticks, x_label, up, table)


def histogram(
    title: str,
    edges: Sequence[float],
    series: Sequence[Series],
    *,
    x: Axis = NUMBER,
    y: Axis = COUNT,
    marks: Sequence[tuple[float, str]] = (),
) -> Markup:
    """Counts between `edges`, the series side by side. `marks` are named upright lines, for thresholds."""
    across = _Scale(replace(x, low=edges[0], high=edges[-1]), edges)
    if y.log and y.low is None:
        y = replace(y, low=0.5)  # so that a count of 1 has a bar
    up = _Scale(y, (value for one in series for value in one.values))
    labels = [f"{x.text(low)} to {x.text(high)}" for low, high in pairwise(edges)]
    shapes = []
    for nth, one in enumerate(series):
        for (low, high), label, value in zip(pairwise(edges), labels, one.values, strict=True):
            if value > 0:
                width = 0.9 * (across.at(high) - across.at(low)) / len(series)
                tip = f"{label}, {one.name}: {y.text(value)}"
                shapes.append(_bar(one, tip, across.at(low) + nth * width, width, 0, up.at(value)))
    shapes += [
        Markup(
            '<line class="chart-mark" x1="{0:.2f}%" x2="{0:.2f}%" y2="100%"/>'
            '<text x="{0:.2f}%" y="{1}" dx="{2}" text-anchor="{3}">{4}</text>'
        ).format(across.at(value), 14 * max(0, nth - 1), *((4, "start") if nth else (-4, "end")), name)
        for nth, (value, name) in enumerate(sorted(marks))
    ]
    table = _bar_table(x.label, labels, series, y)
    return _figure(title, series, [_SWATCH] * len(series), shapes, across.labels(), x.label, up, table)


_SWATCH = Markup('<rect x="10" width="10" height="10"/>')


def _bar(series: Series, tip: str, left: float, width: float, bottom: float, top: float) -> Markup:
    return Markup(
        '<rect class="tone-{}" x="{:.2f}%" y="{:.2f}%" width="{:.2f}%" height="{:.2f}%">'
        "<title>{}</title></rect>"
    ).format(series.tone, left, 100 - top, width, top - bottom, tip)


def _bar_table(heading: str, labels: Sequence[str], series: Sequence[Series], y: Axis) -> list[list[str]]:
    rows = [[label, *(y.text(one.values[nth]) for one in series)] for nth, label in enumerate(labels)]
    return [[heading or "At", *(one.name for one in series)], *rows]


def _each(template: str, rows: Iterable[Sequence[object]]) -> Markup:
    return Markup().join(Markup(template).format(*row) for row in rows)


def _figure(
    title: str,
    series: Sequence[Series],
    keys: Sequence[Markup],
    shapes: Sequence[Markup],
    ticks: Sequence[tuple[float, str]],
    x_label: str,
    up: _Scale,
    table: Sequence[Sequence[str]],
) -> Markup:
    legend = _each(
        '<li><svg class="tone-{}" width="20" height="10" aria-hidden="true">{}</svg>{}</li>',
        ((one.tone, key, one.name) for one, key in zip(series, keys, strict=True)),
    )
    grid = _each(
        '<line class="chart-grid" x2="100%" y1="{0:.2f}%" y2="{0:.2f}%"/>'
        '<text x="-6" y="{0:.2f}%" dy=".35em" text-anchor="end">{1}</text>',
        ((100 - at, label) for at, label in up.labels()),
    ) + _each('<text x="{:.2f}%" y="100%" dy="1.4em" text-anchor="middle">{}</text>', ticks)
    return Markup(
        '<figure class="chart"><figcaption>{title}</figcaption><ul class="chart-legend">{legend}</ul>'
        '<p class="chart-axis">{y_label}</p><div class="chart-area">'
        '<svg role="img" aria-label="{title}. The numbers follow as a table.">{grid}{shapes}</svg></div>'
        '<p class="chart-axis x">{x_label}</p><details><summary>Show the numbers</summary>'
        "<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></details></figure>"
    ).format(
        title=title,
        legend=legend if len(series) > 1 else "",
        y_label=up.axis.label,
        grid=grid,
        shapes=Markup().join(shapes),
        x_label=x_label,
        head=_each('<th scope="col">{}</th>', zip(table[0])),
        body=_each("<tr>{}</tr>", ([_each("<td>{}</td>", zip(row))] for row in table[1:])),
    )
