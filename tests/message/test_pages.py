"""What we read of HTML is what Chromium shows of it."""

from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nbmilter.message.extract import extract
from tests.rig.chromium import Screen
from tests.rig.pages import DECLARATIONS, HIDDEN, SHOWN


def read(source):
    return extract(b"Content-Type: text/html\n\n" + source.encode())


@pytest.fixture(scope="module")
def screen(browser):
    return Screen(browser)


@pytest.mark.parametrize("source", HIDDEN + SHOWN)
def test_only_the_offer_is_read_and_shown(source, screen):
    assert read(source).text == b"offer"
    assert screen.shown(source.encode()).split() == ["offer"]


NAMES = ["div", "p", "span", "b", "font", "a", "li", "h1", "center", "table", "tr", "td"]
declarations = st.lists(st.sampled_from(DECLARATIONS), min_size=1, max_size=2).map(";".join)
attribute = declarations.map('style="{}"'.format) | st.sampled_from(
    ["class=a", "class='a b'", "class=b", "id=c", "hidden", "color=white", "bgcolor=black", "href=x", ""]
)
start_tag = st.builds("<{} {}>".format, st.sampled_from(NAMES), attribute)
end_tag = st.sampled_from(NAMES).map("</{}>".format)
compound = st.sampled_from([".a", ".b", "#c", "div", "span", "p.a", "[href]", "b:not(.a)", ".a.b"])
selector = compound | st.builds("{}{}{}".format, compound, st.sampled_from([" ", ">", ","]), compound)
rule = st.builds(
    lambda frame, *parts: frame % "{}{{{}}}".format(*parts),
    st.sampled_from(["%s", "%s", "@media screen{%s}", "@media (max-width:480px){%s}"]),
    selector,
    declarations,
)


@st.composite
def pages(draw):
    """Tags in any order, so that many are left open or closed out of turn, and a new word after each."""
    tags = draw(st.lists(st.one_of(start_tag, start_tag, end_tag), min_size=4, max_size=14))
    body = "".join(f"{tag} w{number} " for tag, number in zip(tags, count(), strict=False))
    sheet = "".join(draw(st.lists(rule, max_size=4)))
    return f"{draw(st.sampled_from(['', '<!doctype html>']))}<style>{sheet}</style>{body}"


@settings(max_examples=150, derandomize=True, deadline=None)
@given(source=pages())
def test_made_up_pages_read_as_chromium_shows_them(source, screen):
    assert sorted(read(source).text.decode().split()) == sorted(screen.shown(source.encode()).split())


def test_a_small_box_shows_only_what_fits():
    found = read(f'<div style="height:20px;width:99px;overflow:hidden">{"prose " * 500}</div>offer')
    assert found.text.endswith(b"offer")
    assert len(found.text) < 100


def test_the_tags_and_links_of_filler_are_no_evidence():
    found = read(f'<div hidden><a href="https://good.test/">{"prose " * 100}</a></div>offer')
    assert b"good.test" not in found.markup + found.notes


@pytest.mark.parametrize(
    "tangle",
    [
        pytest.param("<div>" * 1000, id="deep nesting"),
        pytest.param("<i></i>" * 30_000, id="many tags"),
        pytest.param("".join(f"<p><b id={n}>" for n in range(400)) + "</p><p>x" * 2000, id="reopened tags"),
        pytest.param("<style>i~i~i~i~i~u~i{color:red}</style>" + "<i>x</i> " * 1500, id="slow selectors"),
        pytest.param(f"<style>{'p{color:red}' * 30_000}</style>", id="many rules"),
    ],
)
def test_past_a_limit_the_rest_is_read_and_that_is_noted(tangle):
    found = read(tangle + "<p>offer")
    assert found.text.endswith(b"offer")
    assert b"tangled" in found.notes.split()
