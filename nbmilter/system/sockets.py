"""Listening sockets and their TLS, for mail and for the web pages. A failure names its cause and fix."""

import errno
import socket
import ssl
from pathlib import Path

from nbmilter.config.mta import Address
from nbmilter.errors import NbmilterError

BACKLOG = 1024
_FIXES = {
    errno.EADDRINUSE: "Stop the program that uses it, or choose another address",
    errno.EACCES: "Ports below 1024 need CAP_NET_BIND_SERVICE, and a socket needs a writable directory",
}


def listen(address: Address, who: str) -> socket.socket:
    try:
        if address.path:
            _remove_stale_socket(address)
            return socket.create_server(address.path, family=socket.AF_UNIX, backlog=BACKLOG)
        family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
        return socket.create_server((address.host, address.port), family=family, backlog=BACKLOG)
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (while")[0]
        fix = _FIXES.get(error.errno or 0, "Check its address")
        raise NbmilterError(f"The {who} cannot listen on {address}: {cause}. {fix}") from None


def tls_context(certificate: str | None, key: str | None) -> ssl.SSLContext | None:
    if not certificate:
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate, key, password="")
    except OSError as error:
        cause = error.strerror
        if isinstance(error, ssl.SSLError):
            cause = "they must be a PEM certificate and its own key, without a passphrase"
        files = " and ".join(filter(None, (certificate, key)))
        raise NbmilterError(f"Cannot use {files} for TLS: {cause}") from None
    return context


def _remove_stale_socket(address: Address) -> None:
    """A killed daemon leaves its socket behind. One that still answers, and any other file, stays."""
    path = Path(address.path)
    if path.is_socket():
        with socket.socket(socket.AF_UNIX) as trial:
            trial.setblocking(False)
            if trial.connect_ex(address.path) == errno.ECONNREFUSED:
                path.unlink()
