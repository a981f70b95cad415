"""Where the filter can sit in a mail system: the one table of all that differs between placements."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Literal

PlacementName = Literal[
    "front",
    "relay",
    "maildir",
    "proxy-filter",
    "content-filter",
    "content-filter-lmtp",
    "lmtp",
    "milter",
    "spamd",
]
LOCAL_POSTFIX = "127.0.0.1:25"


class Way(Enum):
    """How mail is handed over."""

    SMTP = auto()
    LMTP = auto()  # each recipient gets a reply to the message
    MILTER = auto()
    SPAMD = auto()
    MAILDIR = auto()


@dataclass(frozen=True, slots=True, kw_only=True)
class Placement:
    inward: Way = Way.SMTP
    onward: Way | None = Way.SMTP  # for accepted and released mail; None where the client keeps it
    default_next_hop: str = ""
    public: bool = False  # clients are strangers: no verifier has run, and the next hop must be told of them
    loopback_only: bool = False  # it hides the client from the next hop, which might then relay
    after_queue: bool = False  # the site has accepted the mail already, so a 5xx from us makes a bounce
    handed_by: tuple[str, ...] = ()  # the parameters by which Postfix leads mail here
    pending_aliases: tuple[str, ...] = ("alias_maps",)  # Postfix's tables that apply only after us

    @property
    def proxies(self) -> bool:
        """Whether mail passes through us, as opposed to our being asked about it."""
        return self.inward in (Way.SMTP, Way.LMTP)

    @property
    def is_entrance(self) -> bool:
        """Whether senders connect to us, and not to Postfix."""
        return self.proxies and not self.handed_by

    @property
    def last_hop(self) -> bool:
        """Whether the next hop is the mail store."""
        return self.onward is Way.LMTP

    @property
    def has_next_hop(self) -> bool:
        return self.onward in (Way.SMTP, Way.LMTP)

    @property
    def queue_remembers(self) -> bool:
        """Whether Postfix notes in each queued message that it is to come here."""
        return "content_filter" in self.handed_by


_ALL_ALIASES = ("virtual_alias_maps", "alias_maps")

PLACEMENTS: dict[PlacementName, Placement] = {
    "lmtp": Placement(
        inward=Way.LMTP,
        onward=Way.LMTP,
        after_queue=True,
        handed_by=("virtual_transport", "mailbox_transport", "local_transport", "relay_transport"),
        pending_aliases=(),
    ),
    "milter": Placement(
        inward=Way.MILTER,
        default_next_hop=LOCAL_POSTFIX,
        handed_by=("smtpd_milters",),
        pending_aliases=_ALL_ALIASES,
    ),
    "content-filter": Placement(after_queue=True, handed_by=("content_filter",)),
    "content-filter-lmtp": Placement(inward=Way.LMTP, after_queue=True, handed_by=("content_filter",)),
    "proxy-filter": Placement(handed_by=("smtpd_proxy_filter",), pending_aliases=_ALL_ALIASES),
    "front": Placement(public=True, pending_aliases=_ALL_ALIASES),
    "spamd": Placement(inward=Way.SPAMD, onward=None),
    "relay": Placement(loopback_only=True),
    "maildir": Placement(onward=Way.MAILDIR),
}
# The others are for trying the filter out, and need nothing of a mail server.
INSTALLABLE = tuple(
    name for name, each in PLACEMENTS.items() if not (each.loopback_only or each.onward is Way.MAILDIR)
)


def placement_named(name: str) -> Placement:
    """For the name in an envelope. Mail that came by no listener is like any that came by SMTP."""
    return PLACEMENTS.get(name) or Placement()  # type: ignore[call-overload]
