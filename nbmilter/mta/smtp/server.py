"""The SMTP and LMTP server: aiosmtpd's command loop and STARTTLS, with our own transactions.

This is the only module that touches aiosmtpd's private names. As it comes, aiosmtpd would lose mail in a
proxy: it refuses long lines and DSN parameters, rewrites addresses, answers an exception with a permanent
500, gives one reply in LMTP, and cancels a delivery when the client hangs up.
"""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Awaitable, Iterable
from typing import Any, SupportsBytes, cast

from aiosmtpd.smtp import SMTP, TLSSetupException

from nbmilter.mta.connections import NotAdmittedError, Slot
from nbmilter.mta.smtp.session import TRY_AGAIN, Service, SmtpSession
from nbmilter.mta.smtp.wire import SLICE_BYTES, DataDecoder, Reply
from nbmilter.placements import Way

log = logging.getLogger(__name__)
logging.getLogger("mail.log").setLevel(logging.ERROR)  # aiosmtpd would log each command that anyone sends

# Postfix takes an address of 2,048 bytes, and passes it on with an ORCPT up to six times as long.
_LONGEST_COMMAND = 16_384
_TURN = 25  # commands, after which a client that floods us lets the others have a turn
_GO_AHEAD = Reply(354, "End data with <CR><LF>.<CR><LF>")
_NO_ROOM = Reply(452, "4.3.1 Too much mail is in transit. Try again later")


class _NoHooks:
    def __dir__(self) -> Iterable[str]:
        return ()


class _NoTimer:
    def cancel(self) -> None:
        """`Connections` keeps the time."""


class SmtpServer(SMTP):
    line_length_limit = SLICE_BYTES // 4  # with bulk DATA, this only bounds the reader's buffer
    command_size_limit = _LONGEST_COMMAND
    command_size_limits = defaultdict(lambda: _LONGEST_COMMAND)  # noqa: RUF012
    _verbs: tuple[str, ...] = ("EHLO", "HELO")
    _slot: Slot
    _session: SmtpSession

    def __init__(self, service: Service) -> None:
        super().__init__(
            _NoHooks(),
            enable_SMTPUTF8=True,
            hostname=service.hostname,
            ident="LMTP nbmilter" if service.traits.inward is Way.LMTP else "ESMTP nbmilter",
            tls_context=service.tls,
            loop=asyncio.get_running_loop(),
        )
        self._timeout_handle = cast(asyncio.TimerHandle, _NoTimer())
        self._service = service
        self._admitted = False
        self._gone = False
        self._unsent = b""
        self._replies = 0

    def __dir__(self) -> Iterable[str]:
        """aiosmtpd finds its verbs by scanning these names, twice for each connection."""
        common = ("MAIL", "RCPT", "DATA", "RSET", "NOOP", "QUIT", "VRFY", "STARTTLS", "XFORWARD")
        return [f"smtp_{verb}" for verb in self._verbs + common]

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        if not self._admitted:  # it is called again after STARTTLS
            self._socket = cast(asyncio.Transport, transport)
            try:
                self._slot = self._service.connections.admit(self._service.listener, transport, self._hang_up)
            except NotAdmittedError as error:
                self._hang_up(str(error))
                return
            self._session = SmtpSession(self._service, self._slot, transport)
            self._admitted = True
        super().connection_made(transport)

    def data_received(self, data: bytes) -> None:
        if self._admitted:
            self._slot.touch()
            super().data_received(data)

    def eof_received(self) -> bool | None:
        """A client that has shut its side still gets the replies to what it sent."""
        self._reader.feed_eof()
        return self._tls_protocol is None

    def connection_lost(self, error: Exception | None) -> None:
        self._gone = True
        if self._admitted and not self._slot.working:  # else the command under way finishes first
            self._admitted = False
            self._session.reset()
            self._slot.leave()
            super().connection_lost(error)
            # These refer back to us. Cut them, so that memory is freed now and not by the cycle collector.
            self._smtp_methods.clear()
            self._handler_coroutine = None
            del self._slot, self._session

    async def handle_exception(self, error: Exception) -> str:
        if isinstance(error, TLSSetupException):
            self._socket.abort()
        elif isinstance(error, asyncio.IncompleteReadError | OSError) or self._gone:
            self._socket.close()
            self.transport = None  # ends the command loop
        else:
            log.error("A command failed", exc_info=error)
            self._session.reset()
        return str(TRY_AGAIN)

    async def push(self, status: Any, *, may_wait: bool = False) -> None:
        """Send a reply. One that `may_wait` goes with the next, if that command is here (RFC 2920 3.2)."""
        if self._gone or not self.transport or self.transport.is_closing():
            return
        self._unsent += status if isinstance(status, bytes) else f"{status}\r\n".encode(errors="replace")
        self._replies += 1
        turn_over = self._replies % _TURN == 0
        if may_wait and not turn_over and b"\n" in self._reader._buffer:  # type: ignore[attr-defined]
            return
        self._writer.write(self._unsent)
        self._unsent = b""
        if self._paused:  # type: ignore[attr-defined]
            await self._writer.drain()
        elif turn_over:
            await asyncio.sleep(0)

    async def smtp_EHLO(self, hostname: str | None) -> None:
        starttls = bool(self.tls_context) and not self._tls_protocol
        await self._answer(self._session.ehlo(hostname or "", starttls=starttls))

    async def smtp_HELO(self, hostname: str | None) -> None:
        await self.push(bytes(self._session.helo(hostname or "")))

    async def smtp_XFORWARD(self, argument: str | None) -> None:
        await self.push(bytes(self._session.xforward(argument or "")))

    async def smtp_MAIL(self, argument: str | None) -> None:
        await self._answer(self._session.mail(argument or ""), may_wait=True)

    async def smtp_RCPT(self, argument: str | None) -> None:
        await self._answer(self._session.rcpt(argument or ""), may_wait=True)

    async def smtp_RSET(self, argument: str | None) -> None:
        self._session.reset()
        await self.push("250 2.0.0 OK")

    async def smtp_VRFY(self, argument: str | None) -> None:
        await self.push("252 2.0.0 Send some mail, and RCPT will tell")

    async def smtp_STARTTLS(self, argument: str) -> None:
        if self._tls_protocol:
            await self.push("503 5.5.1 TLS is active already")
            return
        if self.tls_context and not argument:
            self._session.forget_greeting()  # RFC 3207 4.2
            self._replies = 0  # no turn may end between the 220 and the handshake
        await super().smtp_STARTTLS(argument)

    async def smtp_DATA(self, argument: str | None) -> None:
        if objection := self._session.objection_to_data(argument or ""):
            await self.push(bytes(objection))
            return
        await self.push(bytes(_GO_AHEAD))
        message, failure = await self._read_message()
        await self._answer(self._session.conclude(message, failure))

    async def _read_message(self) -> tuple[bytes, Reply | None]:
        """Read to the end of the message even past a limit, for only then will the client listen."""
        decoder, failure, largest = DataDecoder(), None, self._session.largest_message
        while True:
            data = await self._reader.read(SLICE_BYTES)
            if not data:
                raise asyncio.IncompleteReadError(b"", None)
            before = max(decoder.size, 0)
            rest = decoder.feed(data)
            if decoder.size > largest:
                failure = self._session.too_large()
            elif not failure and not self._slot.hold(max(decoder.size, 0) - before):
                failure = _NO_ROOM
            if failure:
                decoder.discard()
                self._slot.drop()
            if rest is not None:
                self._reader._buffer[:0] = rest  # type: ignore[attr-defined]
                return decoder.message(), failure

    async def _answer(self, work: Awaitable[SupportsBytes], *, may_wait: bool = False) -> None:
        """Do work that waits for others. It runs to its end even if the client leaves meanwhile."""
        slot = self._slot
        slot.working = True
        try:
            answer = await work
        finally:
            slot.working = False
            slot.touch()
            if self._gone:
                self.connection_lost(None)
        await self.push(bytes(answer), may_wait=may_wait)

    def _reset_timeout(self, duration: float | None = None) -> None:
        """`Connections` keeps the time."""

    def _hang_up(self, reason: str) -> None:
        transport = cast(asyncio.Transport, self.transport or self._socket)
        if not transport.is_closing() and not (self._tls_protocol and self.session and not self.session.ssl):
            transport.write(self._unsent + bytes(Reply(421, f"4.3.2 {self.hostname} {reason}")))
        if self._socket.get_write_buffer_size():
            self._socket.abort()
        else:
            self._socket.close()


class LmtpServer(SmtpServer):
    _verbs = ("LHLO",)
    smtp_LHLO = SmtpServer.smtp_EHLO
