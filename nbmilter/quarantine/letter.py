"""The digest as a mail message. Text from held mail goes in its body, never in its header."""

import socket
from collections.abc import Sequence
from email.headerregistry import Address
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import formatdate, make_msgid

from nbmilter.config import Settings
from nbmilter.message import headers
from nbmilter.report.rendering import render
from nbmilter.store.quarantine import HeldCopy
from nbmilter.store.selection import domain_of
from nbmilter.text import counted
from nbmilter.users.tokens import link_signer

MOST_LISTED = 100  # more makes webmail cut the message short


def address_of(user: str) -> str:
    """Users are named without quotes, which a local part with spaces or brackets needs back."""
    local, at, domain = user.rpartition("@")
    return Address(username=local if at else user, domain=domain if at else "").addr_spec


def compose(settings: Settings, secret: bytes, user: str, copies: Sequence[HeldCopy], now: float) -> bytes:
    link_ends = now + settings.digest.link_days * 86400
    values = {
        "user": user,
        "copies": copies[:MOST_LISTED],
        "total": len(copies),
        "days": round(settings.keep.quarantine_days),
        "url": settings.web and f"{settings.web.public_url}/link/{link_signer(secret).sign(user, link_ends)}",
        "link_ends": link_ends,
        # Without a public address the link works only on this machine, so users need another way too.
        "by_id": not (settings.web and settings.web.url),
    }
    body = EmailMessage(SMTP)
    body.set_content(render(__package__, "digest.txt", **values), cte="quoted-printable")
    body.add_alternative(render(__package__, "digest.html", **values), subtype="html", cte="quoted-printable")
    # Not the user's domain: behind an alias that may be another site's, whose DMARC policy would stop us.
    sender = settings.digest.sender or f"postmaster@{domain_of(copies[0].recipient) or socket.gethostname()}"
    # Not through `EmailMessage`, which would decode an address that is spelt like an encoded word.
    fields = [
        ("From", f"Spam filter <{sender}>"),
        ("To", f"<{address_of(user)}>"),
        ("Subject", f"{counted(len(copies), 'new message')} held as spam"),
        ("Date", formatdate(now, localtime=True)),
        ("Message-ID", make_msgid(domain=domain_of(sender))),
        ("Auto-Submitted", "auto-generated"),
        (headers.DIGEST, "1"),  # it quotes spam, so it must never be learnt
    ]
    return headers.render(fields) + body.as_bytes()
