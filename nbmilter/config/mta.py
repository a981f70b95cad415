"""Where mail comes in, where it goes next, and how much of it is taken at once.

A listener that could make an open relay is refused here, before any socket exists.
"""

import ipaddress
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Self

from nbmilter.config.section import Section, about
from nbmilter.placements import LOCAL_POSTFIX, PLACEMENTS, Placement, PlacementName, Way

LOOPBACK = ("127.0.0.0/8", "::1/128")
MEGABYTE = 1024 * 1024
_HOST_PORT = re.compile(r"(?:inet:)?(?:\[(?P<bracketed>[^\]]+)\]|(?P<host>[\w.-]+)):(?P<port>[0-9]{1,5})")
# A network wider than this is a good part of the Internet, not a list of mail servers.
_WIDEST_PREFIX = {4: 8, 6: 7}


@dataclass(frozen=True, slots=True)
class Address:
    """A TCP host and port, or the path of a Unix socket."""

    host: str = ""
    port: int = 0
    path: str = ""

    @classmethod
    def parse(cls, text: str) -> Self:
        if text.startswith(("unix:/", "/")):
            return cls(path=text.removeprefix("unix:"))
        match = _HOST_PORT.fullmatch(text)
        if not match or not 0 < int(match["port"]) <= 65535:
            raise ValueError(f'"{text}" is not an address. Write HOST:PORT, [IPV6]:PORT or unix:/PATH')
        return cls(match["bracketed"] or match["host"], int(match["port"]))

    @property
    def is_local(self) -> bool:
        """Whether only this machine can reach it."""
        try:
            return bool(self.path) or ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host.lower() == "localhost"

    @property
    def from_this_machine(self) -> Self:
        """Where this machine connects to something that listens on the address."""
        return replace(self, host={"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host))

    def __str__(self) -> str:
        if self.path:
            return f"unix:{self.path}"
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class Listener(Section, frozen=True, kw_only=True):
    """One socket on which mail or requests come in."""

    placement: Annotated[
        PlacementName,
        about(
            "Where the filter sits: front (before Postfix, passing the client's address by the PROXY "
            "protocol), relay (plain SMTP from and to loopback), maildir (it delivers by itself), "
            "proxy-filter (smtpd_proxy_filter), content-filter or content-filter-lmtp (content_filter), "
            "lmtp (between Postfix and Dovecot), milter or spamd."
        ),
    ]
    address: Annotated[str, about("Where to listen: HOST:PORT, [IPV6]:PORT or unix:/PATH.")]
    next_hop: Annotated[
        str | None,
        about(
            "The server that gets the mail next. For a milter, the SMTP port of Postfix to which released "
            f"mail is sent ({LOCAL_POSTFIX} unless set)."
        ),
    ] = None
    maildir: Annotated[str | None, about("The Maildir into which the maildir placement delivers.")] = None
    clients: Annotated[
        tuple[str, ...],
        about("Addresses or networks of mail servers that may connect besides this machine."),
    ] = ()
    own_domains: Annotated[
        tuple[str, ...],
        about("The domains that the site receives for. Its machines' mail to any other leaves untouched."),
    ] = ()
    tell_clients: Annotated[
        tuple[str, ...],
        about('Who may teach with spamd\'s TELL: addresses, networks, or "unix" for the Unix socket.'),
    ] = ()
    certificate: Annotated[str | None, about("A PEM certificate chain. With it, STARTTLS is offered.")] = None
    key: Annotated[str | None, about("The private key, if the certificate's file does not hold it.")] = None
    hostname: Annotated[str | None, about("The name in the greeting; this machine's unless set.")] = None
    socket_mode: Annotated[
        str | int, about('The permissions of a Unix socket, in octal and in quotes, such as "0660".')
    ] = "0660"
    socket_group: Annotated[str | None, about("The group of a Unix socket, such as postfix.")] = None

    def __post_init__(self) -> None:
        self._check_destination()
        self._check_exposure()
        if not isinstance(self.socket_mode, str) or not re.fullmatch("0?[0-7]{3}", self.socket_mode):
            raise ValueError('socket_mode must be octal digits in quotes, such as "0660"')
        if self.key and not self.certificate:
            raise ValueError("key needs a certificate")
        if self.certificate and not self.traits.proxies:
            raise ValueError(f"the {self.placement} placement has no STARTTLS. Remove certificate")
        if self.hostname and not re.fullmatch(r"[A-Za-z0-9._-]+", self.hostname):
            raise ValueError(f'hostname "{self.hostname}" is not a host name')
        if self.tell_clients and self.traits.inward is not Way.SPAMD:
            raise ValueError("tell_clients is only for the spamd placement")
        for network in self.tell_clients:
            if network != "unix":
                _check_network("tell_clients", network)

    @property
    def traits(self) -> Placement:
        return PLACEMENTS[self.placement]

    @property
    def endpoint(self) -> Address:
        return Address.parse(self.address)

    @property
    def route(self) -> str:
        """Where accepted and released mail goes: the value of `Envelope.route`."""
        if self.maildir:
            return str(Path(self.maildir).absolute())  # a release may run in another directory
        return self.next_hop or self.traits.default_next_hop

    def _check_destination(self) -> None:
        if (self.traits.onward is Way.MAILDIR) != bool(self.maildir):
            raise ValueError("the maildir placement, and no other, needs the maildir setting")
        if not self.traits.has_next_hop:
            if self.next_hop:
                raise ValueError(f"the {self.placement} placement passes no mail on. Remove next_hop")
        elif not self.route:
            raise ValueError(f"the {self.placement} placement needs next_hop, the server that gets the mail")
        elif Address.parse(self.route) == self.endpoint:
            raise ValueError(f"next_hop is the listener's own address, {self.address}, so mail would loop")

    def _check_exposure(self) -> None:
        endpoint = self.endpoint
        for network in self.clients:
            _check_network("clients", network)
        if self.traits.public:
            if endpoint.path:
                raise ValueError("the front placement passes on the client's IP address, so it needs TCP")
        elif self.traits.loopback_only:
            if self.clients or not (endpoint.is_local and Address.parse(self.route).is_local):
                raise ValueError(
                    "a plain relay hides the client from the next hop, which could make it an open relay. "
                    "Keep both addresses on loopback, or use the front placement"
                )
        elif not endpoint.is_local and not self.clients:
            raise ValueError(
                f"the {self.placement} placement trusts whoever connects. Listen on loopback instead of "
                f"{self.address}, or name your mail servers in clients"
            )


def _check_network(setting: str, text: str) -> None:
    try:
        network = ipaddress.ip_network(text, strict=False)
    except ValueError:
        raise ValueError(f'{setting}: "{text}" is not an IP address or a network like 10.0.0.0/24') from None
    if network.prefixlen < _WIDEST_PREFIX[network.version]:
        raise ValueError(f'{setting}: "{text}" would trust strangers. Name your own servers')


class Limits(Section, frozen=True, kw_only=True):
    """What is accepted. Connections and bytes in flight are counted in each worker."""

    message_size: Annotated[int, about("The largest message, in bytes.", least=1024)] = 64 * MEGABYTE
    recipients: Annotated[int, about("The most recipients of one SMTP transaction.", least=1)] = 1000
    connections: Annotated[int, about("The most open connections of one worker.", least=1)] = 2000
    client_connections: Annotated[
        int, about("The most connections to one worker from one outside address or IPv6 /64.", least=1)
    ] = 50
    idle_seconds: Annotated[float, about("How long a client may send nothing.", least=1)] = 300
    total_seconds: Annotated[float, about("How long a client may take over one message.", least=1)] = 3600
    next_hop_seconds: Annotated[float, about("How long the next hop may take to answer.", least=1)] = 90
    bytes_in_flight: Annotated[
        int, about("The most bytes of large messages that one worker holds at once.", least=1024)
    ] = 256 * MEGABYTE

    def __post_init__(self) -> None:
        if self.bytes_in_flight < self.message_size:
            raise ValueError("bytes_in_flight is below message_size, so the largest mail could never pass")
