"""What Postfix and Exim share: mail goes in by SMTP on `port`, and ends in a Maildir under `mail`."""

from tests.rig import site
from tests.rig.server import Server


class MailServer(Server):
    def send(self, message: bytes, recipients=(site.ANN,), **options) -> dict:
        return site.send(self.port, message, recipients, **options)

    def messages(self, user: str = site.ANN) -> list[bytes]:
        """What is in a user's Maildir now, oldest first, with LF line ends."""
        return site.read_maildir(self.mail / user)

    def delivered(self, user: str, containing: bytes) -> bytes:
        """Wait for the user's message that holds those bytes."""
        return self.wait_for(
            lambda: next((raw for raw in self.messages(user) if containing in raw), None),
            f"{containing!r} to reach {user}",
        )
