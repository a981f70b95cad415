import math
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nbmilter.report.plots import Axis, Series, bar_chart, histogram, line_chart


def shapes(chart, tag):
    return ElementTree.fromstring(chart).findall(f".//svg[@role='img']//{tag}")


def share(element, name):
    return float(element.get(name).rstrip("%"))


def test_bars_stack_in_proportion():
    ham, spam = shapes(bar_chart("Mail", ["Mon"], [Series("ham", [3]), Series("spam", [1])]), "rect")
    assert [share(ham, "y"), share(ham, "height")] == [25, 75]
    assert [share(spam, "y"), share(spam, "height")] == [0, 25]


def test_a_missing_value_breaks_the_line():
    (path,) = shapes(line_chart("Rate", [Series("rate", [0, 1, math.nan, 1, 0])]), "path")
    assert path.get("d") == "M0.00 100.00L25.00 0.00M75.00 0.00L100.00 100.00"


def test_a_single_message_shows_on_a_log_scale():
    bars = shapes(histogram("Scores", [0, 1, 2], [Series("ham", [1, 5000])], y=Axis(log=True)), "rect")
    assert 0 < share(bars[0], "height") < share(bars[1], "height") <= 100


@pytest.mark.parametrize(
    "draw",
    [
        lambda text, series: line_chart(text, series, x=Axis(text, lambda _: text)),
        lambda text, series: bar_chart(text, [text], series, x_label=text),
        lambda text, series: histogram(text, [0, 1], series, marks=[(0.5, text)]),
    ],
)
def test_text_stays_text(draw):
    text = '"><b>bold</b>'
    figure = ElementTree.fromstring(draw(text, [Series(text, [1]), Series(text, [2])]))
    assert figure.find(".//b") is None
    assert figure.find("figcaption").text == text


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.integers(0, 10**12).map(lambda n: n / 1000), max_size=8), st.booleans())
def test_any_values_are_drawn_in_order_of_size(values, log):
    dots = shapes(line_chart("Any", [Series("any", values)], y=Axis(log=log)), "circle")
    depths = [depth for _, depth in sorted(zip(values, (share(dot, "cy") for dot in dots), strict=True))]
    assert depths == sorted(depths, reverse=True)
