"""Where links and images lead. Only the hosts are kept."""

import re
from collections.abc import Iterable
from functools import lru_cache
from urllib.parse import unquote_to_bytes

from nbmilter.message.html import unescaped

MAX_HOSTS = 24  # of links, and of images
_MAX_LOOKED_AT = 200

# An attribute's value, as far as the end of a host.
_HREF, _SRC = (
    re.compile(rb"""[\s/"']%s\s*+=\s*+["']?([^/"'>]{0,300}+/{0,9}+[^/?"'> ]{0,400})""" % name, re.I)
    for name in (b"href", b"src")
)
# As browsers read it (URL Standard 4.4): backslashes are slashes, and a user's name may stand before an "@".
_HOST = re.compile(rb"\s*+(?:https?:[/\\]*+|[/\\]{2})(?:[^/\\?#]*@)?+(\[[0-9a-f:.]++\]|[^\s/\\?#:]{1,253})")
_URL = re.compile(rb"://(?:[^\s/\\?#@]{0,200}+@)?+([\w.\x80-\xff-]{3,253})")
# A label that is an address and nothing else.
_NAMED = re.compile(rb"\s*+(?:https?://)?+((?:[a-z0-9-]{1,63}+\.){1,8}[a-z]{2,24})(?:[/?#]\S*+)?\s*+")


def notes_on_links(tokens: list[bytes], labels: list[tuple[bytes, bytes]]) -> list[bytes]:
    """`labels` has the start tag and the text of some of the links."""
    tags = [token for token in dict.fromkeys(tokens) if token[0] in b"aAiI"][:_MAX_LOOKED_AT]
    links = (_host(tag, _HREF) for tag in tags if tag[0] in b"aA")
    images = (_host(tag, _SRC) for tag in tags if tag[0] in b"iI")
    named = ((_NAMED.fullmatch(text.lower()), _host(tag, _HREF)) for tag, text in labels[:MAX_HOSTS])
    return [
        *_each(b"link", links),
        *_each(b"image", images),
        *_each(
            b"label",
            (b"%s %s" % (name[1], host) for name, host in named if name and host and name[1] != host),
        ),
    ]


def hosts_in(text: bytes) -> list[bytes]:
    """The hosts of the addresses that are written out in text or markup."""
    return list(dict.fromkeys(host.lower() for host in _URL.findall(text)))[:MAX_HOSTS]


def _host(tag: bytes, attribute: re.Pattern[bytes]) -> bytes:
    found = attribute.search(tag)
    return _host_of(found[1]) if found else b""


@lru_cache(maxsize=1024)
def _host_of(start_of_url: bytes) -> bytes:
    found = _HOST.match(unescaped(start_of_url).lower().translate(None, b"\t\r\n"))
    host = unquote_to_bytes(found[1]).lower() if found else b""
    return b"".join(host.decode(errors="ignore").encode().split())


def _each(kind: bytes, values: Iterable[bytes]) -> list[bytes]:
    return [b"%s %s" % (kind, value) for value in dict.fromkeys(values) if value][:MAX_HOSTS]
