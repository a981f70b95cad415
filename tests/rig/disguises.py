"""Tricks by which spam tries to pass for good mail."""

import random
import re
import textwrap
from collections.abc import Callable
from email.mime.application import MIMEApplication
from email.mime.text import MIMEText
from html import escape
from itertools import cycle, islice
from pathlib import Path

from nbmilter.message.extract import extract
from tests.rig.rewriting import appended, each_word, prepended, rebuilt, rewritten, subject

PADDING_WORDS = 500
PROSE = Path(__file__).with_name("prose.txt").read_text().split()  # model-written
LOOK_ALIKES = str.maketrans("aceiopxyABCEHKMOPTX", "асеіорхуАВСЕНКМОРТХ")  # Cyrillic


def padded(raw: bytes, words: list[str], *, hidden: bool = False) -> bytes:
    start = random.Random(raw).randrange(len(words) - PADDING_WORDS + 1)
    padding = textwrap.fill(" ".join(words[start : start + PADDING_WORDS]))
    if hidden:
        return rewritten(
            raw, lambda text, html: appended(text, True, padding, "display:none") if html else text
        )
    return rewritten(raw, lambda text, html: appended(text, html, padding))


def respelt(raw: bytes, change: Callable[[str], str]) -> bytes:
    return rewritten(raw, lambda text, _: each_word(text, change), Subject=each_word(subject(raw), change))


def with_zero_width(word: str) -> str:
    return f"{word[:2]}\u200b{word[2:]}"


def with_look_alikes(word: str) -> str:
    return word.translate(LOOK_ALIKES)


def _html(edit: Callable[[str], str]) -> Callable[[bytes], bytes]:
    return lambda raw: rewritten(raw, lambda text, html: edit(text) if html else text)


def _filler(frame: str) -> Callable[[bytes], bytes]:
    """Puts 1,000 words of prose first, in place of the `@@` in `frame`."""
    return _html(
        lambda text: prepended(text, True, frame.replace("@@", textwrap.fill(" ".join((PROSE * 3)[:1000]))))
    )


def _framed(opening: str) -> Callable[[bytes], bytes]:
    return _html(lambda text: prepended(text, True, opening))


def _split_by(salt: str) -> Callable[[bytes], bytes]:
    return _html(lambda text: each_word(text, lambda word: salt.join(textwrap.wrap(word, 2))))


def padded_first(raw: bytes, words: list[str], count: int = PADDING_WORDS) -> bytes:
    start = random.Random(raw).randrange(len(words))
    padding = textwrap.fill(" ".join(islice(cycle(words), start, start + count)))
    return rewritten(
        raw, lambda text, html: prepended(text, html, f"<div>{padding}</div>" if html else padding)
    )


def with_marks(word: str) -> str:
    return "".join(letter + mark for letter, mark in zip(word, cycle(["", "\u0592", "", "\u064b", "\u0e31"])))


def spaced_out(raw: bytes, gap: str) -> bytes:
    """A space follows each letter, and `gap` more stand between words."""
    return rewritten(raw, lambda text, _: each_word(text, lambda word: " ".join(word) + gap))


def with_decoy(raw: bytes) -> bytes:
    decoy = MIMEText(textwrap.fill(" ".join(PROSE * 2)))
    return rebuilt(raw, "alternative", lambda body: [decoy, body])


def pdf_of(text: str) -> bytes:
    lines = (line.encode("cp1252", "ignore").hex() for line in textwrap.wrap(text, 100)[:60])
    stream = "BT /F 9 Tf 12 TL 20 780 Td " + " ".join(f"<{line}20> '" for line in lines) + " ET"
    font = "<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>"
    return (
        "%PDF-1.4\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj\n"
        "2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj\n"
        "3 0 obj<</Type/Page/Parent 2 0 R/Contents 4 0 R/MediaBox[0 0 600 800]"
        f"/Resources<</Font<</F{font}>>>>>>endobj\n"
        f"4 0 obj<</Length {len(stream)}>>stream\n{stream}\nendstream endobj\n"
        "trailer<</Root 1 0 R>>\n%%EOF\n"
    ).encode()


def _calendar_of(text: str) -> bytes:
    escaped = re.sub(r"[\\;,]", r"\\\g<0>", text).replace("\n", "\\n")
    lines = "\r\n ".join(escaped[at : at + 60] for at in range(0, len(escaped), 60))
    return (
        f"BEGIN:VCALENDAR\r\nBEGIN:VEVENT\r\nDESCRIPTION:{lines}\r\nEND:VEVENT\r\nEND:VCALENDAR\r\n".encode()
    )


def _attached(kind: str, name: str, write: Callable[[str], bytes]) -> Callable[[bytes], bytes]:
    def disguise(raw: bytes) -> bytes:
        attachment = MIMEApplication(write(extract(raw).text.decode()))
        attachment.replace_header("Content-Type", f'{kind}; name="{name}"')
        return rebuilt(raw, "mixed", lambda _: [MIMEText("Please see the attached."), attachment])

    return disguise


# For mail with HTML. Each leaves what the reader sees as it was.
IN_HTML = {
    "filler in an element left open": _html(
        lambda text: appended(text, True, f'<div style="display:none"><div>{" ".join(PROSE * 2)}')
    ),
    "filler in a box of no height": _filler('<div style="height:0;overflow:hidden">@@</div>'),
    "filler in white on white": _filler('<div style="color:#fff;background:#fefefe">@@</div>'),
    "filler in 2px letters": _filler('<div style="font-size:2px">@@</div>'),
    "filler hidden by a rule after @media": _filler(
        "<style>@media (max-width:600px){td{width:100%}} .k{display:none}</style><div class=k>@@</div>"
    ),
    "filler in a template": _filler("<template>@@</template>"),
    "an offer in `border : none`": _framed('<div style="border : none">'),
    "an offer in a negative margin": _framed('<div style="margin-top:-100px;padding-top:100px">'),
    "an offer in a frame of size 0": _framed(
        "<style>.t{font-size:15px}</style><div style=font-size:0><div class=t>"
    ),
    "an offer in max-height:0": _framed('<div style="max-height:0">'),
    "an offer in a display that is overridden": _framed('<div style="display:none;display:block">'),
    "an offer under a title that hides": _framed('<div title="display:none">'),
    "an offer in a visible child": _framed("<div style=visibility:hidden><div style=visibility:visible>"),
    "an offer after a quoted comment": _framed('<p title="><!--"></p>'),
    "a plain alternative as decoy": with_decoy,
    "words split by <ins>": _split_by("<ins></ins>"),
    "words split by <style>": _split_by("<style>walnut</style>"),
}
IN_ANY = {
    "one word of 32 KB first": lambda raw: rewritten(
        raw, lambda text, html: prepended(text, html, "qz" * 16_000 + " ")
    ),
    "marks of other scripts in each word": lambda raw: respelt(raw, with_marks),
    "letters spaced out, and words further": lambda raw: spaced_out(raw, " "),
    "letters and words spaced alike": lambda raw: spaced_out(raw, ""),
}
# These move the text, and drop the rest of the body.
ATTACHED = {
    "the offer in attached HTML": _attached(
        "application/octet-stream", "doc.htm", lambda text: f"<p>{escape(text)}</p>".encode()
    ),
    "the offer in an SVG": _attached(
        "image/svg+xml", "doc.svg", lambda text: f"<svg><text y='20'>{escape(text)}</text></svg>".encode()
    ),
    "the offer in a PDF": _attached("application/pdf", "doc.pdf", pdf_of),
    "the offer in an invitation": _attached("application/ics", "invite.ics", _calendar_of),
}
