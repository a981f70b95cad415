"""What teaches: from what was seen of one message to a lesson. No I/O, and no clock.

People teach, and the filter does not teach itself: our tag, and Sieve's filing by it, are no lesson.
Trash, Sent, Drafts and shared folders are never read, so they teach nothing and undo nothing. No list of
their names is complete, so a move to a folder that we do not know is no claim that the mail is good.
"""

from enum import IntEnum
from typing import NamedTuple

from nbmilter.engine import Source
from nbmilter.engine.learning.lesson import UNCLAIMED
from nbmilter.imap.folders import Role

# Mail clients' own filters set these too, so they are no lesson. They do stop a weak one.
_JUNK_KEYWORDS = frozenset({"$junk", "junk", "$phishing"})
_GOOD_KEYWORDS = frozenset({"$notjunk", "nonjunk", "notjunk"})


class Level(IntEnum):
    """How much a message has taught on its side of the line between Junk and the rest."""

    NOTHING = 0
    WEAK = 1
    FULL = 2


class Teaching(NamedTuple):
    spam: bool
    source: Source

    @property
    def level(self) -> Level:
        return Level.WEAK if self.source in UNCLAIMED else Level.FULL


class Seen(NamedTuple):
    role: Role
    flags: frozenset[str] = frozenset()
    tagged: bool = False  # by us
    moved: bool = False  # across the line, by a person
    left: bool = False  # it was read some days ago
    local: bool = False  # our own digest, or mail that was submitted here
    refiled: bool = False  # it may have been put where it is after delivery


def teaches(seen: Seen) -> Teaching | None:
    spam = seen.role.holds_spam
    if "\\deleted" in seen.flags or "\\draft" in seen.flags:
        return None
    if seen.moved:
        return Teaching(spam, Source.MOVED)
    if seen.role.dedicated:
        return Teaching(spam, Source.FOLDER)
    if seen.local:
        return None
    if spam and not seen.tagged:
        return Teaching(True, Source.JUNK)
    if seen.role is Role.ARCHIVE:
        return Teaching(False, Source.ARCHIVED)
    if not spam and "\\answered" in seen.flags:
        return Teaching(False, Source.ANSWERED)
    # Tagged mail outside Junk is usually spam that no Sieve rule filed, so leaving it there says nothing.
    doubted = seen.tagged != spam or seen.flags & (_GOOD_KEYWORDS if spam else _JUNK_KEYWORDS)
    if seen.left and "\\seen" in seen.flags and not doubted:
        return Teaching(spam, Source.FILED if seen.role is Role.UNKNOWN and seen.refiled else Source.READ)
    return None


def crossed(role: Role, *, tagged: bool, was_junk: bool, taught: int) -> bool:
    """Say whether a person moved a message that we last saw in another place."""
    if role.holds_spam == was_junk or role is Role.UNKNOWN:
        return False
    # A mail client may file by our tag. Only taking back a lesson shows that a person decided.
    return not (role is Role.JUNK and tagged) or taught > Level.NOTHING


def misplaced(role: Role, *, tagged: bool, flagged: bool) -> bool:
    """Say whether delivery would have put a message on the other side, by the verdicts that it bears."""
    return not (tagged or flagged) if role.holds_spam else tagged and role is not Role.UNKNOWN
