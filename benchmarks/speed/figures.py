"""Repeated measurements as Markdown."""

from statistics import median


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.1f}" if abs(value) >= 10 else f"{value:.2f}"


def spread(values: list[float], unit: str = "") -> str:
    """The median, with the least and the most if there were repeats."""
    extremes = f" ({number(min(values))}-{number(max(values))})" if len(values) > 1 else ""
    return f"{number(median(values))}{unit}{extremes}"


def ratio(tops: list[float], bottoms: list[float]) -> str:
    """Repeats are paired, as each pair ran under the same conditions."""
    return spread([top / bottom for top, bottom in zip(tops, bottoms, strict=True)], "x")


def table(heads: list[str], rows: list[list[str]]) -> str:
    return "\n".join("| " + " | ".join(cells) + " |" for cells in [heads, ["---"] * len(heads), *rows])
