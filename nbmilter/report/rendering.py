"""The templates, and how they write times, sizes and probabilities. HTML templates escape everything."""

import functools
import re
from datetime import datetime

import jinja2

from nbmilter.engine.verdict import probability
from nbmilter.report.rates import percent
from nbmilter.text import counted, printable

_LINKABLE = re.compile(r"(?<=\w)\.(?=[^\W\d_]{2})|(?<=\w):(?=//)")


def render(package: str, template: str, /, **values: object) -> str:
    """Fill in a file of the package's `templates` folder."""
    return _environment(package).get_template(template).render(values)


def defanged(text: str) -> str:
    """Break up addresses and domains, which mail clients would turn into live links."""
    return _LINKABLE.sub(r"[\g<0>]", text)


def chance(score: float) -> str:
    """Write log-odds as the probability of spam, never rounded to a certainty."""
    share = probability(score)
    if share > 0.9999:
        return ">99.99%"
    return "<0.01%" if share < 0.0001 else f"{share:.{1 if 0.01 <= share <= 0.99 else 2}%}"


def moment(at: float) -> str:
    return f"{datetime.fromtimestamp(at):%-d %b %H:%M}"


def exact_moment(at: float) -> str:
    return f"{datetime.fromtimestamp(at).astimezone():%-d %b %Y %H:%M:%S %Z}"


@functools.cache
def _environment(package: str) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(package),
        autoescape=jinja2.select_autoescape(["html"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
        finalize=_inert,
    )
    environment.filters |= {
        "chance": chance,
        "counted": counted,
        "defanged": defanged,
        "exact_moment": exact_moment,
        "moment": moment,
        "percent": percent,
        "thousands": "{:,}".format,
    }
    return environment


def _inert(value: object) -> object:
    """Escaping leaves control codes and direction overrides in. Markup, a subclass of str, is our own."""
    return printable(value) if type(value) is str else value
