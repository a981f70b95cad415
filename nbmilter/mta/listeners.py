"""The sockets on which mail comes in: bound once before the workers start, then served by each of them."""

import asyncio
import contextlib
import functools
import logging
import resource
import shutil
import socket
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from nbmilter.config import Settings
from nbmilter.config.mta import Listener
from nbmilter.errors import NbmilterError, SettingsError
from nbmilter.filter.gate import Gate
from nbmilter.mta.connections import Connections
from nbmilter.mta.idle_rules import refuse_idle_rules
from nbmilter.mta.milter.server import Milter
from nbmilter.mta.smtp.destinations import destination
from nbmilter.mta.smtp.maildir import Maildir
from nbmilter.mta.smtp.probe import NextHopError, probe
from nbmilter.mta.smtp.server import LmtpServer, SmtpServer
from nbmilter.mta.smtp.session import Service
from nbmilter.mta.spamd.server import Spamd
from nbmilter.placements import Way
from nbmilter.system.sockets import BACKLOG, listen, tls_context

log = logging.getLogger(__name__)

DRAIN_SECONDS = 30.0  # a transaction that is cut off after this is sent again by its client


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
    try:
        refuse_idle_rules(settings)
    except SettingsError as error:
        if old:
            raise
        log.error("%s", error)  # a user who has left must not keep all mail out after a reboot
    reusable = {one.listener.endpoint: one.socket for one in old}
    bound: list[Bound] = []
    with contextlib.ExitStack() as undo:
        for listener in settings.listen:
            _prepare(listener)
            if kept := reusable.pop(listener.endpoint, None):
                bound.append(Bound(listener, kept))
            else:
                bound.append(Bound(listener, listen(listener.endpoint, "filter")))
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
    connections = Connections(gate.settings.limits)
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
    traits = listener.traits
    if not traits.proxies:
        server = Milter if traits.inward is Way.MILTER else Spamd
        return functools.partial(server, listener, gate, connections)
    onward = destination(traits, listener.route, gate.settings.limits.next_hop_seconds)
    cleanup.callback(onward.close)
    hostname = listener.hostname or socket.gethostname()
    tls = tls_context(listener.certificate, listener.key)
    service = Service(listener, traits, hostname, tls, onward, gate, connections)
    return functools.partial(LmtpServer if traits.inward is Way.LMTP else SmtpServer, service)


def _prepare(listener: Listener) -> None:
    tls_context(listener.certificate, listener.key)
    if listener.maildir:
        try:
            Maildir(Path(listener.maildir)).create()
        except OSError as error:
            raise NbmilterError(f"Cannot make the Maildir {listener.maildir}: {error.strerror}") from None
    if listener.traits.public:
        try:
            probe(listener)
        except NextHopError as error:  # Postfix may start after us. Workers probe before they pass mail on.
            log.warning("%s", error)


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
