"""An extract to numeric measures (for the Gaussian model) and to categories (for the categorical one).

Each function of a trait gives None where the message has no such thing; that trait then has no slot.
"""

import math
import re
from collections.abc import Callable
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from nbmilter.message.extract import Extract, field

VERSION = 1
MEASURE_UNIT = 1000  # measures are fixed-point, so that the model's sums are exact
CATEGORY_SLOTS = 1 << 11  # for each field

Features = tuple[NDArray[np.intp], NDArray[np.int64]]

_LINK = re.compile(rb"https?://", re.I)
_CHARSET = re.compile(r"^text/\S+ \S* (\S+)", re.M)


def _share(text: str | None, part: Callable[[str], bool], whole: Callable[[str], bool]) -> float | None:
    """The logit of a share, which spreads out the values that crowd near 0."""
    characters = list(filter(whole, text or ""))
    hits = sum(map(part, characters))
    return math.log((hits + 0.5) / (len(characters) - hits + 0.5)) if characters else None


def _size(text: str | None, of: Callable[[str], int] = len) -> float | None:
    """The logarithm of a count, as counts have long tails."""
    return None if text is None else math.log1p(of(text))


def _text(extract: Extract) -> str:
    return extract.text.decode(errors="replace")


MEASURES: dict[str, Callable[[Extract], float | None]] = {
    "size of text": lambda e: math.log1p(len(e.text)),
    "size of markup": lambda e: math.log1p(len(e.markup)),
    "header fields": lambda e: math.log1p(e.header.count(b"\n")),
    "relays": lambda e: math.log1p((b"\n" + e.header).lower().count(b"\nreceived:")),
    "MIME parts": lambda e: math.log1p(e.parts.count(b"\n")),
    "links": lambda e: math.log1p(len(_LINK.findall(e.text + e.markup))),
    "exclamation marks": lambda e: math.log1p(e.text.count(b"!")),
    "currency signs": lambda e: math.log1p(sum(map(_text(e).count, "$€£"))),
    "quotation marks (>)": lambda e: math.log1p(e.text.count(b">")),
    "capitals in text": lambda e: _share(_text(e), str.isupper, str.isalpha),
    "digits in text": lambda e: _share(_text(e), str.isdigit, str.isalnum),
    "length of subject": lambda e: _size(field(e, "subject")),
    "capitals in subject": lambda e: _share(field(e, "subject"), str.isupper, str.isalpha),
    "digits in sender": lambda e: _size(field(e, "from"), lambda sender: sum(map(str.isdigit, sender))),
    "recipients": lambda e: _size(field(e, "to"), lambda to: to.count("@")),
}


def _found(pattern: str | re.Pattern[str], text: str | None) -> str | None:
    found = None if text is None else re.search(pattern, text.lower())
    return found[1] if found else None


CATEGORIES: dict[str, Callable[[Extract], str | None]] = {
    "content type": lambda e: _found(r"([\w.+/-]+)", field(e, "content-type")),
    "charset": lambda e: _found(_CHARSET, e.parts.decode(errors="replace")),
    "transfer encoding": lambda e: _found(r"([\w-]+)", field(e, "content-transfer-encoding")),
    "sender's top-level domain": lambda e: _found(r"@[\w.-]+\.([\w-]+)[^@]*$", field(e, "from")),
    "reply address's top-level domain": lambda e: _found(r"@[\w.-]+\.([\w-]+)", field(e, "reply-to")),
    "mail program": lambda e: _found(r"([a-z]+)", field(e, "x-mailer") or field(e, "user-agent")),
    "time zone": lambda e: _found(r":\d\d +([+-]\d{4}|[a-z]+)", field(e, "date")),
    "priority": lambda e: _found(r"(\w+)", field(e, "x-priority")),
    "precedence": lambda e: _found(r"(\w+)", field(e, "precedence")),
    "first word of subject": lambda e: _found(r"(\w+)", field(e, "subject")),
    "reply": lambda e: "yes" if field(e, "in-reply-to") or field(e, "references") else "no",
}


def _measured(extract: Extract) -> list[tuple[int, str, float]]:
    values = ((nth, name, measure(extract)) for nth, (name, measure) in enumerate(MEASURES.items()))
    return [(nth, name, value) for nth, name, value in values if value is not None]


def measures(extract: Extract) -> Features:
    found = _measured(extract)
    values = [round(value * MEASURE_UNIT) for _, _, value in found]
    return np.array([nth for nth, _, _ in found], np.intp), np.array(values, np.int64)


def describe_measures(extract: Extract) -> list[str]:
    return [name for _, name, _ in _measured(extract)]


def _categorised(extract: Extract) -> list[tuple[int, str, str]]:
    values = ((nth, name, category(extract)) for nth, (name, category) in enumerate(CATEGORIES.items()))
    return [(nth, name, value) for nth, name, value in values if value is not None]


def categories(extract: Extract) -> Features:
    slots = [nth * CATEGORY_SLOTS + crc32(v.encode()) % CATEGORY_SLOTS for nth, _, v in _categorised(extract)]
    return np.array(slots, np.intp), np.ones(len(slots), np.int64)


def describe_categories(extract: Extract) -> list[str]:
    return [f"{name}: {value}" for _, name, value in _categorised(extract)]
