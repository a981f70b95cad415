"""What the daemon runs: the digests always, and the web interface once it is configured.

aiohttp and the templates are loaded only when they are needed, as most sites would carry them idle.
"""

import asyncio
import contextlib
import logging
import os
import socket
import ssl

from nbmilter.config.web import WebSettings
from nbmilter.engine import Engine
from nbmilter.errors import NbmilterError, SettingsError
from nbmilter.web.digests import Digests

log = logging.getLogger(__name__)

DIGEST_POLL_SECONDS = 60
REBIND_SECONDS = 1
DRAIN_SECONDS = 10


async def run(engine: Engine, stop: asyncio.Event) -> None:
    async with asyncio.TaskGroup() as tasks:
        if engine.settings.digest.send:
            tasks.create_task(_send_digests(engine, stop))
        if engine.settings.web:
            tasks.create_task(_serve(engine, engine.settings.web, stop))
        await stop.wait()


def bind(settings: WebSettings) -> socket.socket:
    """Open the listening socket, or say in one line why the pages cannot be served."""
    _tls(settings)
    where = settings.endpoint
    family = socket.AF_INET6 if ":" in where.host else socket.AF_INET
    try:
        return socket.create_server((where.host, where.port), family=family)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "Unknown host"
        raise SettingsError(
            f"The web interface cannot listen on {where}: {cause}. Change web.address."
        ) from error


def _tls(settings: WebSettings) -> ssl.SSLContext | None:
    if not settings.certificate:
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(settings.certificate, settings.key, password="")
    except OSError as error:
        raise SettingsError(
            f"Cannot use the web certificate {settings.certificate}: {error.strerror}. "
            "It and its key must be readable PEM files, with no passphrase."
        ) from error
    return context


async def _serve(engine: Engine, settings: WebSettings, stop: asyncio.Event) -> None:
    from aiohttp import web

    from nbmilter.web.app import build

    listening = await _bind_when_free(settings, stop)
    if listening is None:
        return
    # No access log: it would hold the links from digests, and what people search for.
    runner = web.AppRunner(
        build(engine, settings), access_log=None, keepalive_timeout=75, shutdown_timeout=DRAIN_SECONDS
    )
    with listening:
        await runner.setup()
        try:
            await web.SockSite(runner, listening, ssl_context=_tls(settings)).start()
            log.info("web: serving %s/", settings.public_url)
            await stop.wait()
        finally:
            await runner.cleanup()


async def _bind_when_free(settings: WebSettings, stop: asyncio.Event) -> socket.socket | None:
    """After a reload, the process before us may still have the port."""
    said = ""
    while not stop.is_set():
        try:
            return bind(settings)
        except NbmilterError as error:
            if said != (said := str(error)):
                log.warning("web: %s", said)
        await _pause(stop, REBIND_SECONDS)
    return None


async def _send_digests(engine: Engine, stop: asyncio.Event) -> None:
    digests = Digests(engine)
    while not stop.is_set():
        try:
            await asyncio.to_thread(digests.send_due, stop.is_set)
        except NbmilterError as error:
            log.warning("digests: %s", error)
        await _pause(stop, DIGEST_POLL_SECONDS)


async def _pause(stop: asyncio.Event, seconds: float) -> None:
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(stop.wait(), seconds)
