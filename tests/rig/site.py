"""The mail site that the private servers play, and a client that sends mail to it."""

import smtplib
from pathlib import Path

from tests.rig.server import PATIENCE

DOMAIN = "example.test"
ANN, BOB, CAROL = USERS = tuple(f"{name}@{DOMAIN}" for name in ("ann", "bob", "carol"))
ALIASES = {f"sales@{DOMAIN}": (ANN,), f"team@{DOMAIN}": (ANN, BOB)}
UNKNOWN = f"nobody-here@{DOMAIN}"
SENDER = "sender@outside.test"
OUTSIDE = "127.0.0.2"  # the servers trust 127.0.0.1 alone, so this client is a stranger


def connect(port: int, client: str = OUTSIDE) -> smtplib.SMTP:
    return smtplib.SMTP("127.0.0.1", port, "client.outside.test", PATIENCE, (client, 0))


def send(port: int, message: bytes, recipients=(ANN,), sender=SENDER, client=OUTSIDE, options=()) -> dict:
    """Send one message with CRLF line ends. Returns and raises as smtplib's sendmail does."""
    with connect(port, client) as smtp:
        return smtp.sendmail(
            sender, recipients, message.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n"), options
        )


def read_maildir(maildir: Path) -> list[bytes]:
    """The messages of one Maildir folder, oldest first."""
    while True:
        try:
            files = [*maildir.glob("new/*"), *maildir.glob("cur/*")]
            return [path.read_bytes() for path in sorted(files, key=lambda path: path.stat().st_mtime_ns)]
        except FileNotFoundError:
            continue  # the server renamed one meanwhile
