"""Serves the web interface inside the daemon."""

import asyncio
import logging
import socket

from nbmilter.config.web import WebSettings
from nbmilter.engine import Engine
from nbmilter.store import Store
from nbmilter.system.sockets import listen, tls_context

log = logging.getLogger(__name__)

DRAIN_SECONDS = 10


def bind(settings: WebSettings) -> socket.socket:
    """Open the listening socket, or say in one line why the pages cannot be served."""
    tls_context(settings.certificate, settings.key)
    return listen(settings.endpoint, "web interface")


async def serve(engine: Engine, store: Store, settings: WebSettings, stop: asyncio.Event) -> None:
    # Loaded only here, as most processes would carry aiohttp and the templates idle.
    from aiohttp import web

    from nbmilter.web.app import build

    with bind(settings) as listening:
        # No access log: it would hold the links from digests, and what people search for.
        runner = web.AppRunner(
            build(engine, store, settings),
            access_log=None,
            keepalive_timeout=75,
            shutdown_timeout=DRAIN_SECONDS,
        )
        await runner.setup()
        try:
            tls = tls_context(settings.certificate, settings.key)
            await web.SockSite(runner, listening, ssl_context=tls).start()
            log.info("web: serving %s/", settings.public_url)
            await stop.wait()
        finally:
            await runner.cleanup()
