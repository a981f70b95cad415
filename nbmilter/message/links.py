"""Where links and images lead. Only the hosts are kept."""

import re
from collections.abc import Iterable
from urllib.parse import unquote_to_bytes

MAX_HOSTS = 24  # of links, and of images
_MAX_LOOKED_AT = 200

# As browsers read it (URL Standard 4.4): backslashes are slashes, and a user's name may stand before an "@".
_HOST = re.compile(rb"\s*+(?:https?:[/\\]*+|[/\\]{2})(?:[^/\\?#]*@)?+(\[[0-9a-f:.]++\]|[^\s/\\?#:]{1,253})")
_URL = re.compile(rb"://(?:[^\s/\\?#@]{0,200}+@)?+([\w.\x80-\xff-]{3,253})")
# A label that is an address and nothing else.
_NAMED = re.compile(rb"\s*+(?:https?://)?+((?:[a-z0-9-]{1,63}+\.){1,8}[a-z]{2,24})(?:[/?#]\S*+)?\s*+")


def notes_on_links(links: dict[str, bytes], images: Iterable[str]) -> list[bytes]:
    """`links` gives the text of each by its target."""
    targets = [(_host(target), label) for target, label in list(links.items())[:_MAX_LOOKED_AT]]
    named = ((host, _NAMED.fullmatch(label.lower())) for host, label in targets if host and b"." in label)
    return [
        *_each(b"link", (host for host, _ in targets)),
        *_each(b"image", map(_host, list(images)[:_MAX_LOOKED_AT])),
        *_each(b"label", (b"%s %s" % (name[1], host) for host, name in named if name and name[1] != host)),
    ]


def hosts_in(text: bytes) -> list[bytes]:
    """The hosts of the addresses that are written out in text or markup."""
    return list(dict.fromkeys(host.lower() for host in _URL.findall(text)))[:MAX_HOSTS]


def _host(url: str) -> bytes:
    found = _HOST.match(url[:1000].encode().lower().translate(None, b"\t\n"))
    host = unquote_to_bytes(found[1]).lower() if found else b""
    return b"".join(host.decode(errors="ignore").encode().split())


def _each(kind: bytes, values: Iterable[bytes]) -> list[bytes]:
    return [b"%s %s" % (kind, value) for value in dict.fromkeys(values) if value][:MAX_HOSTS]
