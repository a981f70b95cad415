"""Folds look-alike, accented and styled letters to plain ones, so that a disguised word is the same word.

Each character becomes exactly one. Real Greek and Cyrillic are folded too, which does no harm as it is
done alike in every message, and undoes the Latin letters that spam mixes into them.
"""

import unicodedata
from functools import cache
from itertools import chain

import numpy as np
from numpy.typing import NDArray

# Pairs of a look-alike and the character that it passes for.
_LOOK_ALIKES = (
    "аaеeоoрpсcуyхxіiјjѕsԁdԛqԝwһhӏlкkмmтtнhвbпnгrѵvԍgүy"  # Cyrillic
    "АAВBЕEКKМMНHОOРPСCТTУYХXІIЈJЅSԚQԜWӀIҮY"
    "αaοoρpνvιiκkυuχxεeτtηnωwγyϲcϳjβbμu"  # Greek
    "ΑAΒBΕEΖZΗHΙIΚKΜMΝNΟOΡPΤTΥYΧX"
    "օoսuոnհhցgզq"  # Armenian
    "ıiɑaɡgɩiøoØOłlŁLđdᴀaʙbᴄcᴅdᴇeɢgʜhɪiᴊjᴋkʟlᴍmɴnᴏoᴘpʀrꜱsᴛtᴜuᴠvᴡwʏyᴢz"  # Latin and its small capitals
    '‘\'’\'“"”"„"«"»"‐-‑-–-—-−-•*·*….'
)
# The blocks that hold accented, full-width, circled and mathematical forms of letters.
_BLOCKS = (
    (0x80, 0x590),
    (0x1D00, 0x2190),
    (0x2460, 0x24EB),
    (0xFF01, 0xFF5F),
    (0x1D400, 0x1D800),
    (0x1F130, 0x1F14A),
)
_LAST = 0x1FFFF


def folded(text: bytes) -> bytes:
    """UTF-8 in, UTF-8 out."""
    if text.isascii():
        return text
    points = np.frombuffer(text.decode(errors="ignore").encode("utf-32-le"), "<u4")
    return _table().take(points, mode="clip").tobytes().decode("utf-32-le").encode()


@cache
def _table() -> NDArray[np.uint32]:
    plain = dict(zip(_LOOK_ALIKES[::2], _LOOK_ALIKES[1::2], strict=True))
    points = list(chain(*(range(*block) for block in _BLOCKS), map(ord, plain)))
    bases = (plain.get(chr(point)) or unicodedata.normalize("NFKD", chr(point))[0] for point in points)
    table = np.arange(_LAST + 1, dtype="<u4")
    # Later steps know only ASCII's capitals, so those of other scripts are lowered here.
    table[points] = [
        ord(base if base.isascii() else plain.get(base) or plain.get(base.lower(), base.lower()[0]))
        for base in bases
    ]
    return table
