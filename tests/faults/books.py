"""What was sent, what the sender was told, and what turned up; and the audit that compares them."""

import random
import re
import threading
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from tests.rig.mail import ham, spam
from tests.rig.proxied import DAVE, LMTP_PLACEMENTS, RELAYING_PLACEMENTS
from tests.rig.site import ANN, BOB, CAROL

# The last two go through a real Postfix, which keeps the mail and does the retrying.
WAYS = (*RELAYING_PLACEMENTS, "maildir", "spamd", "postfix+milter", "postfix+content-filter")
AFTER_QUEUE = ("content-filter", *LMTP_PLACEMENTS)
STAGED = "(staged)"  # in each refusal that a fault made the next hop give

_NUMBER = re.compile(rb"^X-Number: (\d+)", re.MULTILINE)
_ADDED = re.compile(
    rb"(?:(?:X-Spam-(?:Flag|Status|Level)|X-Nbmilter|Received|Return-Path|Delivered-To): .*\n(?:\t.*\n)*)*"
)


@dataclass(frozen=True)
class Letter:
    number: int
    way: str
    recipients: tuple[str, ...]
    is_spam: bool
    filler: int  # lines

    @classmethod
    def numbered(cls, number, seed):
        chance = random.Random(seed * 10**9 + number)
        way = WAYS[number % len(WAYS)]
        count = 1 if way == "spamd" else chance.choice((1, 1, 2, 3, 4))
        filler = 8000 if chance.random() < 0.005 else chance.randrange(60)
        return cls(
            number, way, tuple(chance.sample((ANN, BOB, CAROL, DAVE), count)), chance.random() < 0.3, filler
        )

    @property
    def message(self) -> bytes:
        make = spam if self.is_spam else ham
        awkward = ".\n..\n.é\nFrom \n" + ("-" * 60 + "\n") * self.filler
        return make(self.number, headers=f"X-Number: {self.number}\n", body=awkward)


@dataclass
class Audit:
    messages: int = 0
    counts: Counter = field(default_factory=Counter)  # of copies, one for each recipient
    duplicates: Counter = field(default_factory=Counter)  # by cause
    held_late: set[int] = field(default_factory=set)
    problems: list[str] = field(default_factory=list)


class Books:
    """Keys are (number, recipient). Any thread may write."""

    def __init__(self, seed):
        self.seed = seed
        self.letters = 0
        self.answers = {}  # the final reply
        self.resent = defaultdict(Counter)  # why the whole message was sent yet again
        self.delivered, self.held, self.altered = Counter(), Counter(), []
        self.bounces = 0  # made by Postfix
        self.failed_holds = 0  # as the daemon logged them
        self._lock = threading.Lock()

    def next_letter(self) -> Letter:
        self.letters += 1
        return Letter.numbered(self.letters, self.seed)

    def resend(self, number, recipient, cause):
        with self._lock:
            self.resent[number, recipient][cause] += 1

    def found(self, copy: bytes, recipients, *, held=False):
        label = _NUMBER.search(copy)
        number = int(label[1]) if label else 0
        intact = copy[_ADDED.match(copy).end() :] == Letter.numbered(number, self.seed).message
        with self._lock:
            (self.held if held else self.delivered).update((number, to) for to in recipients)
            if not intact:
                self.altered.append(number)

    def audit(self) -> Audit:
        audit = Audit(self.letters, problems=[f"message {number} was altered" for number in self.altered])
        if self.bounces:
            audit.problems.append(f"Postfix sent {self.bounces} bounces")
        for number in range(1, self.letters + 1):
            letter = Letter.numbered(number, self.seed)
            for recipient in letter.recipients:
                if problem := self._judge(letter, (number, recipient), audit):
                    audit.problems.append(f"message {number} by {letter.way} to {recipient} {problem}")
        if len(audit.held_late) > self.failed_holds:
            audit.problems.append("more messages were both held and delivered than holds had failed")
        strays = (self.delivered.keys() | self.held.keys()) - self.answers.keys()
        audit.problems += [f"message {number} reached {to}, who was not a recipient" for number, to in strays]
        return audit

    def _judge(self, letter, key, audit):
        answer = self.answers.get(key, "nothing")
        delivered, held = self.delivered[key], self.held[key]
        if answer.startswith("5"):
            return self._judge_refusal(letter, key[1], answer, audit)
        if not answer.startswith("250"):
            return f"was answered with {answer}"
        if not delivered + held:
            return "was lost"
        audit.counts["delivered" if delivered else "held"] += 1
        causes = list(self.resent.get(key, Counter()).elements())
        extra = delivered + held - 1
        if delivered and held and extra > len(causes):
            causes.append("the database confirmed too late, so it was delivered as well as held")
            audit.held_late.add(letter.number)
        audit.duplicates.update(causes[:extra])
        return f"arrived {delivered + held} times without cause" if extra > len(causes) else None

    @staticmethod
    def _judge_refusal(letter, recipient, answer, audit):
        spam_for_them = letter.is_spam or recipient == DAVE
        if letter.way in AFTER_QUEUE and spam_for_them:
            return f"is spam and would bounce: {answer}"
        if STAGED in answer:
            audit.counts["refused by the next hop"] += 1
        elif letter.is_spam and recipient == CAROL and "as spam" in answer:
            audit.counts["refused as spam before the queue"] += 1
        else:
            return f"was refused by our doing: {answer}"
        return None
