"""Verdicts and held mail, put straight into a store."""

import hashlib
import time

from nbmilter.message.envelope import Envelope, Recipient
from nbmilter.store.quarantine import Copy
from nbmilter.store.verdicts import LoggedVerdict
from tests.rig.site import ANN


def logged(number, owner=ANN, action="deliver", **changes) -> LoggedVerdict:
    """A verdict on a message of its own, with a label and a score that fit the action."""
    flagged = action != "deliver"
    return LoggedVerdict(
        at=time.time(),
        message=hashlib.sha256(str(number).encode()).hexdigest()[:32],
        message_id=f"<Id{number}@partner.example>",
        queue_id=f"4Q{number}",
        sender=f"bounce{number}@relay.example",
        author=f"author{number}@partner.example",
        subject=f"Subject {number}",
        client="192.0.2.7",
        placement="relay",
        recipient=owner,
        owner=owner,
        score=12.0 if flagged else -12.0,
        label="spam" if flagged else "ham",
        action=action,
        reason="",
        parts=b"",
        rival=None,
        milliseconds=0.5,
    )._replace(**changes)


def hold(quarantine, raw=b"Subject: x\r\n\r\nbody\r\n", owners=(ANN,), *, score=9.0, maildir="", **changes):
    """Hold a copy for each owner, to be released into `maildir`, and return their ids."""
    recipients = tuple(map(Recipient, owners))
    envelope = Envelope("offer@deals.invalid", recipients, placement="maildir", route=str(maildir))
    about = {
        "message": "m",
        "author": "offer@deals.invalid",
        "subject": "x",
        "reason": "spam",
        "now": time.time(),
    }
    return quarantine.hold(raw, envelope, [Copy(r, r.address, score) for r in recipients], **about | changes)
