"""Where a message comes from: what it claims, and how much of that is proven."""

import ipaddress
import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice

from nbmilter.message.headers import Header

_LIST_FIELDS = ("list-id", "list-post", "x-mailing-list", "x-beenthere", "mailing-list")
_FIELD_LIMIT = 1000  # bytes of a field that the patterns below see; bounds their backtracking
_HOP_LIMIT = 10  # relays inside one site
_INSIDE = [
    ipaddress.ip_network(network)
    for network in ("10.0.0.0/8", "127.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "::1", "fc00::/7")
]

_QUOTED_OR_COMMENT = re.compile(r'"(?:[^"\\]|\\.)*"|\([^()]*\)')
_ANGLED = re.compile(r"<([^<>]*)>")
_BRACKETED_ADDRESS = re.compile(r"\[(?:ipv6:)?([0-9a-f.:]+)\]")
_HELO = re.compile(r"helo=\S+")
_SIGNER = re.compile(r"(?:^|;) ?d ?= ?([\w.-]+)")
# RFC 8601 2.2: a result, then its properties up to the next semicolon.
_PASS = re.compile(
    r" ?(?:dkim ?= ?pass\b.*?header\.(?:d=|i=[^ @]*@)|dmarc ?= ?pass\b.*?header\.from=)([\w.-]+)"
)


@dataclass(frozen=True, slots=True)
class Origin:
    sender: str  # the address in From, lower-cased; anyone can write anything there
    network: str  # the client's /24 or /48, or "" where it is unknown
    verified: bool  # a trusted verifier saw DKIM or DMARC pass for the sender's domain
    signer: str  # the domain that the message says has signed it, unchecked
    mailing_list: str


def origin(header: Header, client: str, verifiers: Collection[str]) -> Origin:
    senders = list(islice(header.all("from"), 2))
    # RFC 5322 3.6 allows one From. With two, the verifier and the reader may each look at another.
    sender = _address(_text(senders[0])) if len(senders) == 1 else ""
    signer = _SIGNER.search(_text(header.first("dkim-signature")))
    return Origin(
        sender=sender,
        network=_network(header, client),
        verified=bool(verifiers and sender) and _verified(header, sender.rpartition("@")[2], verifiers),
        signer=signer[1] if signer else "",
        mailing_list=_mailing_list(header),
    )


def _text(value: bytes) -> str:
    return value[:_FIELD_LIMIT].decode(errors="replace").lower()


def _address(value: str) -> str:
    bare = _QUOTED_OR_COMMENT.sub("", value)
    angled = _ANGLED.search(bare)
    return (angled[1] if angled else bare).strip()


def _mailing_list(header: Header) -> str:
    for name in _LIST_FIELDS:
        if value := header.first(name):
            return _address(_text(value))
    return ""


def _network(header: Header, client: str) -> str:
    """Follow the site's own relays back to the first host outside. Older hops are that host's word."""
    network, inside = _network_of(client)
    hops = islice(header.all("received"), _HOP_LIMIT)
    while inside and (hop := next(iter(hops), None)):
        # The last address before "by" is the one that the server saw; the client chose its HELO.
        seen = _BRACKETED_ADDRESS.findall(_HELO.sub("", _text(hop).rpartition(" by ")[0]))
        if seen:
            network, inside = _network_of(seen[-1])
    return network


def is_inside(client: str) -> bool:
    """Say whether a client is on this machine or a private network."""
    return _network_of(client)[1]


@lru_cache(maxsize=4096)
def _network_of(text: str) -> tuple[str, bool]:
    """Return an address's network, and whether to look past it for the real client."""
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return "", True
    address = getattr(address, "ipv4_mapped", None) or address
    return address.packed[: 3 if address.version == 4 else 6].hex(), any(address in net for net in _INSIDE)


def _verified(header: Header, domain: str, verifiers: Collection[str]) -> bool:
    """RFC 8601 5 has a verifier delete fields that forge its name, so those that bear it are its own."""
    for value in header.all("authentication-results"):
        verifier, *results = _QUOTED_OR_COMMENT.sub("", _text(value)).split(";")
        if len(value) > _FIELD_LIMIT:
            results = results[:-1]  # cut short, `bank.example.evil.test` could read as `bank.example`
        if verifier.strip().partition(" ")[0] not in verifiers:
            continue
        passed = (_PASS.match(result) for result in results)
        if any(match and f".{domain}".endswith(f".{match[1]}") for match in passed):
            return True
    return False
