"""Any number of distinct messages that are clearly ham or clearly spam. A number always gives the same."""

import random
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

from tests.rig.site import ANN

HAM_WORDS = """agenda minutes review draft budget meeting thursday colleague schedule project notes deadline
quarter report lunch patch release server backup garden weekend recipe rehearsal choir library homework train
tickets kitchen plumber thanks regards tomorrow question attached comments proposal workshop slides chapter
holiday parents bicycle repair dentist afternoon office keys printer sketch timetable""".split()  # noqa: SIM905
SPAM_WORDS = """winner prize casino jackpot pills pharmacy discount cheap guaranteed millions inheritance
bitcoin profit urgent claim bonus free exclusive offer unsubscribe loan approved miracle slimming replica
luxury watches singles dating lottery beneficiary wire suspended verify click instantly riches cash limited
congratulations secret earn clearance bargain risk crypto payout reward voucher unbeatable""".split()  # noqa: SIM905
FIRST_LESSON = 1_000_000  # `lessons` are numbered from here, so that smaller numbers are unseen mail


def ham(number: int = 0, *, to=ANN, sender=None, subject=None, headers="", body="") -> bytes:
    """`headers` (whole lines) go on top and `body` at the end. Lines end in CRLF."""
    sender = sender or f"colleague{number % 7}@partner.example"
    return _message("ham", HAM_WORDS, "Mailpost 4.2", number, to, sender, subject, headers, body)


def spam(number: int = 0, *, to=ANN, sender=None, subject=None, headers="", body="") -> bytes:
    sender = sender or f"offer{number}@deals{number % 5}.invalid"
    return _message("spam", SPAM_WORDS, "BulkBlaster Pro", number, to, sender, subject, headers, body)


def message_id(message: bytes) -> bytes:
    """What to look for in a mailbox to find one of these messages."""
    return message.partition(b"Message-ID: ")[2].split()[0]


def lessons(count: int = 60) -> list[tuple[bytes, bool]]:
    """`count` of each class in turn, each with whether it is spam. Sixty are enough for verdicts."""
    numbers = range(FIRST_LESSON, FIRST_LESSON + count)
    return [pair for number in numbers for pair in ((ham(number), False), (spam(number), True))]


def _message(kind, vocabulary, mailer, number, to, sender, subject, headers, body):
    chance = random.Random(f"{kind}{number}")
    date = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(minutes=chance.randrange(40_000))
    own_subject, *lines = (" ".join(chance.sample(vocabulary, 7)) for _ in range(9))
    text = "\n".join(lines)
    message = (
        f"{headers}From: {sender}\nTo: {to}\nSubject: {subject or own_subject}\n"
        f"Date: {format_datetime(date)}\n"
        f"Message-ID: <{number}.{chance.getrandbits(48):x}@{sender.rpartition('@')[2].rstrip('>')}>\n"
        f"X-Mailer: {mailer}\nMIME-Version: 1.0\nContent-Type: text/plain; charset=utf-8\n\n{text}\n{body}"
    )
    return message.replace("\r\n", "\n").replace("\n", "\r\n").encode()
