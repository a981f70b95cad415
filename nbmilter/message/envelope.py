"""What the mail server says about a message, as opposed to what the message says about itself."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Recipient:
    """One RCPT TO, spelt as the client gave it, without the angle brackets."""

    address: str
    parameters: str = ""  # ESMTP parameters as written, such as "NOTIFY=NEVER"


@dataclass(frozen=True, slots=True)
class Envelope:
    """One transaction. Text that is not UTF-8 on the wire is kept with `surrogateescape`."""

    sender: str  # "" is the null sender
    recipients: tuple[Recipient, ...]
    parameters: str = ""  # ESMTP parameters of MAIL FROM as written
    client: str = ""  # the IP address that the message came from, where it is known
    helo: str = ""
    queue_id: str = ""
    authenticated: bool = False  # the site's own mail: its user logged in, or its machine sends it out
    placement: str = ""  # the way in, as the settings name it
    route: str = ""  # how `mta` delivers it onward; held mail keeps it for its release
