"""The sockets on which mail comes in: bound once before the workers start, then served by each of them."""

import asyncio
import contextlib
import errno
import functools
import logging
import resource
import shutil
import socket
import ssl
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from nbmilter.config import Settings
from nbmilter.config.mta import Address, Listener
from nbmilter.errors import NbmilterError
from nbmilter.gate import Gate
from nbmilter.mta.connections import Connections
from nbmilter.mta.maildir import Maildir
from nbmilter.mta.milter import Milter
from nbmilter.mta.placements import TRAITS, destination
from nbmilter.mta.probe import NextHopError, probe
from nbmilter.mta.session import Service
from nbmilter.mta.smtp_server import LmtpServer, SmtpServer
from nbmilter.mta.spamd import Spamd

log = logging.getLogger(__name__)

DRAIN_SECONDS = 30.0  # a transaction that is cut off after this is sent again by its client
BACKLOG = 1024
_FIXES = {
    errno.EADDRINUSE: "Stop the program that uses it, or choose another address",
    errno.EACCES: "Ports below 1024 need CAP_NET_BIND_SERVICE, and a socket needs a writable directory",
}


@dataclass(frozen=True, slots=True)
class Bound:
    listener: Listener
    socket: socket.socket


def bind(settings: Settings, old: Sequence[Bound] = ()) -> list[Bound]:
    """Check each listener and open its socket, or take it from `old`. Blocks, so call it outside a loop."""
    # Each client may come with a connection to the next hop, and the usual soft limit is 1,024.
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    reusable = {one.listener.endpoint: one.socket for one in old}
    bound: list[Bound] = []
    with contextlib.ExitStack() as undo:
        for listener in settings.listen:
            _prepare(listener)
            if kept := reusable.pop(listener.endpoint, None):
                bound.append(Bound(listener, kept))
            else:
                bound.append(Bound(listener, _listen(listener)))
                undo.callback(unbind, bound[-1:])
            if listener.endpoint.path:
                _set_access(listener)
        undo.pop_all()
    return bound


def unbind(bound: Sequence[Bound]) -> None:
    for one in bound:
        one.socket.close()
        if path := one.listener.endpoint.path:
            Path(path).unlink(missing_ok=True)


async def serve(bound: Sequence[Bound], gate: Gate, stop: asyncio.Event) -> None:
    """Serve until `stop` is set, then let open transactions finish."""
    connections = Connections(lambda: gate.settings.limits)
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(asyncio.create_task(connections.watch()).cancel)
        with contextlib.ExitStack() as accepting:
            for one in bound:
                protocol = _protocol(one.listener, gate, connections, cleanup)
                # Not create_unix_server: closing that removes the path, which other workers still serve.
                server = await asyncio.get_running_loop().create_server(
                    protocol, sock=one.socket, backlog=BACKLOG
                )
                accepting.callback(server.close)
            await stop.wait()
        await connections.drain(DRAIN_SECONDS)


def _protocol(
    listener: Listener, gate: Gate, connections: Connections, cleanup: contextlib.ExitStack
) -> Callable[[], asyncio.BaseProtocol]:
    if listener.placement in ("milter", "spamd"):
        return functools.partial(
            Milter if listener.placement == "milter" else Spamd, listener, gate, connections
        )
    traits = TRAITS[listener.placement]
    onward = destination(listener.placement, listener.route, gate.settings.limits.next_hop_seconds)
    cleanup.callback(onward.close)
    hostname = listener.hostname or socket.gethostname()
    service = Service(listener, traits, hostname, _tls_context(listener), onward, gate, connections)
    return functools.partial(LmtpServer if traits.lmtp else SmtpServer, service)


def _prepare(listener: Listener) -> None:
    _tls_context(listener)
    if listener.maildir:
        try:
            Maildir(Path(listener.maildir)).create()
        except OSError as error:
            raise NbmilterError(f"Cannot make the Maildir {listener.maildir}: {error.strerror}") from None
    if listener.placement == "front":
        try:
            probe(listener)
        except NextHopError as error:  # Postfix may start after us. Workers probe before they pass mail on.
            log.warning("%s", error)


def _tls_context(listener: Listener) -> ssl.SSLContext | None:
    if not listener.certificate:
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(listener.certificate, listener.key, password="")
    except OSError as error:
        cause = error.strerror
        if isinstance(error, ssl.SSLError):
            cause = "they must be a PEM certificate and its own key, without a passphrase"
        files = " and ".join(filter(None, (listener.certificate, listener.key)))
        raise NbmilterError(f"Cannot use {files} for STARTTLS: {cause}") from None
    return context


def _listen(listener: Listener) -> socket.socket:
    address = listener.endpoint
    try:
        if address.path:
            _remove_stale_socket(address)
            return socket.create_server(address.path, family=socket.AF_UNIX, backlog=BACKLOG)
        family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
        return socket.create_server((address.host, address.port), family=family, backlog=BACKLOG)
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (while")[0]
        fix = _FIXES.get(error.errno or 0, "Check the listener's address")
        raise NbmilterError(f"Cannot listen on {address}: {cause}. {fix}") from None


def _remove_stale_socket(address: Address) -> None:
    """A killed daemon leaves its socket behind. One that still answers, and any other file, stays."""
    path = Path(address.path)
    if path.is_socket():
        with socket.socket(socket.AF_UNIX) as trial:
            trial.setblocking(False)
            if trial.connect_ex(address.path) == errno.ECONNREFUSED:
                path.unlink()


def _set_access(listener: Listener) -> None:
    path = Path(listener.endpoint.path)
    try:
        if listener.socket_group:
            shutil.chown(path, group=listener.socket_group)
        path.chmod(int(str(listener.socket_mode), 8))
    except (LookupError, PermissionError):
        raise NbmilterError(
            f"Cannot give {path} to the group {listener.socket_group}. "
            "The group must exist, and nbmilter's user must be a member of it"
        ) from None
