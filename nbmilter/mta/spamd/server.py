"""The spamd protocol, so that spamc and Exim work unchanged.

The client keeps the message and acts on our answer, so all that can happen to spam here is a tag.
"""

import asyncio
import io
import logging
from dataclasses import replace

from nbmilter.engine.verdict import REQUIRED_POINTS, Action, Verdict
from nbmilter.errors import NotMailError
from nbmilter.filter.judgement import symbol
from nbmilter.message.envelope import Envelope, Recipient
from nbmilter.message.headers import header_end, without_preamble
from nbmilter.mta.connections import is_within
from nbmilter.mta.exchange import Exchange
from nbmilter.mta.spamd import wire
from nbmilter.mta.spamd.wire import Request, SpamdFault, Status

log = logging.getLogger(__name__)

_CLASSES = {"spam": True, "ham": False}


class Spamd(Exchange):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._reader = wire.SpamdReader(self.gate.settings.limits.message_size)
        self._request_over = False
        super().connection_made(transport)

    def try_later(self, reason: str) -> bytes:
        return (
            b""
            if self._request_over and not self.answering
            else SpamdFault(Status.EX_TEMPFAIL, reason).reply()
        )

    def data_received(self, data: bytes) -> None:
        if self._request_over:
            return
        self.slot.touch()
        self.slot.begin()
        if self.slot.hold(len(data)):
            self._take(self._reader.feed(data))
        else:
            self._take(wire.NO_ROOM)

    def eof_received(self) -> bool:
        """spamc closes its half of the connection as soon as it has sent its request."""
        if not self._request_over and self.slot.busy:
            self._take(self._reader.end())
        return self.answering

    def _take(self, request: Request | SpamdFault | None) -> None:
        if request is None:
            return
        self._request_over = True
        if isinstance(request, Request):
            self.answer(self._serve(request))
        else:
            # A close with bytes unread would reset the connection, and the client could miss the error.
            self._reader = wire.SpamdReader(0)
            self.slot.finish(progress=False)
            self._refuse(request)
            self.transport.write_eof()

    def _refuse(self, fault: SpamdFault) -> None:
        log.warning("spamd: request from %s refused: %s", self.slot.client or "the socket", fault.reason)
        self.send(fault.reply())

    async def _serve(self, sent: Request) -> None:
        request = await self._unpacked(sent) if sent.compressed else sent
        if isinstance(request, SpamdFault):
            self.slot.drop()
            self._refuse(request)
        elif request.verb == "PING":
            self.send(wire.PONG)
        elif request.verb == "TELL":
            await self._tell(request)
        elif request.verb != "SKIP":
            await self._check(request)
        self.transport.close()

    async def _unpacked(self, request: Request) -> Request | SpamdFault:
        """A few KB can unpack to many MB, which count as bytes in flight and must not hold up other mail."""
        message = io.BytesIO()
        for piece in wire.inflated(request.message, self.gate.settings.limits.message_size):
            if isinstance(piece, SpamdFault):
                return piece
            if not self.slot.hold(len(piece)):
                return wire.NO_ROOM
            message.write(piece)
            await asyncio.sleep(0)
        return replace(request, message=message.getvalue())

    async def _check(self, request: Request) -> None:
        # Exim and procmail put an mbox `From ` line first, and there it has to stay.
        raw = without_preamble(request.message) if request.message.startswith(b"From ") else request.message
        preamble = request.message[: len(request.message) - len(raw)]
        recipient = Recipient(request.headers.get("user", ""))
        judgement = await self.gate.judge(raw, Envelope("", (recipient,), placement=self.listener.placement))
        [decision] = judgement.decisions
        spam = judgement.rewrites and decision.action is not Action.DELIVER
        body = b""
        if request.verb in ("PROCESS", "HEADERS"):
            body = judgement.stamped([decision])
            if request.verb == "HEADERS":
                end = header_end(body)
                body = body[: body.find(b"\n", end) + 1 or end]
            body = preamble + body
        elif request.verb == "SYMBOLS":
            body = symbol(decision.verdict).encode()
        elif request.verb == "REPORT" or (request.verb == "REPORT_IFSPAM" and spam):
            body = _report(decision.verdict).encode()
        # Clients act on the points, so a dry run gives none.
        points = decision.verdict.points if judgement.rewrites else 0.0
        length = None if request.verb == "CHECK" else len(body)
        self.send(wire.verdict_head(request, spam, points, REQUIRED_POINTS, length) + body)
        self.gate.record(judgement, {decision: Action.TAG} if spam else None)

    async def _tell(self, request: Request) -> None:
        learn, forget = ("local" in request.headers.get(name, "").lower() for name in ("set", "remove"))
        spam = _CLASSES.get(request.headers.get("message-class", "").lower()) if learn else None
        if not is_within(self.slot.client, self.listener.tell_clients):
            reason = "this client may not teach; add it to tell_clients, or use --allow-tell"
            self._refuse(SpamdFault(Status.EX_NOPERM, reason))
        elif learn == forget or (learn and spam is None):
            reason = "TELL needs Remove: local, or else Set: local and Message-class: spam or ham"
            self._refuse(SpamdFault(Status.EX_PROTOCOL, reason))
        else:
            try:
                changed = await self.gate.tell(request.message, request.headers.get("user", ""), spam)
            except NotMailError:
                self._refuse(SpamdFault(Status.EX_DATAERR, "that is not a mail message"))
            else:
                self.send(wire.told(("DidSet" if learn else "DidRemove") if changed else None))


def _report(verdict: Verdict) -> str:
    """Exim puts this in a header or an SMTP reply, so it holds nothing from the message."""
    reason = f" ({verdict.reason})" if verdict.reason else ""
    return f"nbmilter: {verdict.label}, spam probability {verdict.probability:.4f}{reason}\n"
