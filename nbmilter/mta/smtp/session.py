"""One client's dialogue with the proxy: its greeting, its envelope, and the reply to each command."""

import asyncio
import ipaddress
import logging
import re
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, replace

from nbmilter.config.mta import Listener
from nbmilter.filter.gate import Gate
from nbmilter.message.envelope import Envelope, Recipient
from nbmilter.mta.connections import Connections, Slot
from nbmilter.mta.outgoing import leaving
from nbmilter.mta.smtp.delivery import Delivery
from nbmilter.mta.smtp.onward import EXTENSIONS, Caller, Destination, Transfer
from nbmilter.mta.smtp.wire import Reply, declared_size, from_xtext, is_plain, parse_path, proxy_header
from nbmilter.mta.tracer import intercept
from nbmilter.placements import Placement, Way

log = logging.getLogger(__name__)

HEADER_ROOM = 1024  # kept below the next hop's size limit, for our fields and its Received
XFORWARD_NAMES = ("NAME", "ADDR", "PORT", "PROTO", "HELO", "IDENT", "SOURCE")
TRY_AGAIN = Reply(451, "4.3.0 Local error. Try again later")
_OK = Reply(250, "2.0.0 OK")
# Postfix's own Received field, when the client logged in (RFC 3848). It keeps blanks out of the HELO name,
# and line ends out of all that a client chooses, so nobody else can start a line of the first Received.
# The site's milters, such as OpenDKIM, may have put fields above it.
_LOGGED_IN = re.compile(
    rb"(?:(?!(?i:received)[ \t]*:)[^\r\n][^\n]*+\n)*+"
    rb"Received: .*\n(?:\t.*\n){0,6}?\tby \S+ \([^)\n]*\) with (?:UTF8SMTP|ESMTP)S?A(?: id (\w+))?\b"
)
_TOP_BYTES = 16_384
_PROBE_SENDER = "double-bounce"  # Postfix's address_verify_sender


@dataclass(frozen=True, slots=True)
class Service:
    """What all sessions of one listener share."""

    listener: Listener
    traits: Placement
    hostname: str
    tls: ssl.SSLContext | None
    destination: Destination
    gate: Gate
    connections: Connections


class SmtpSession:
    def __init__(self, service: Service, slot: Slot, transport: asyncio.BaseTransport) -> None:
        self._service = service
        self._lmtp = service.traits.inward is Way.LMTP
        self._slot = slot
        self._limits = service.gate.settings.limits
        self.largest_message = self._limits.message_size
        self._preface = b""
        if service.traits.public:
            peer, own = transport.get_extra_info("peername"), transport.get_extra_info("sockname")
            self._preface = proxy_header(peer[0], peer[1], own[0], own[1])
        self._helo = ""
        self._forwarded: dict[str, str] = {}
        self._transfer: Transfer | None = None
        self._sender = self._parameters = ""
        self._recipients: list[Recipient] = []
        self._onward_reply = _OK  # the next hop's own, to the last RCPT

    def helo(self, name: str) -> Reply:
        if not name or not is_plain(name):
            return Reply(501, "5.5.4 Give your host name")
        self.reset()
        self._helo = name
        return Reply(250, self._service.hostname)

    async def ehlo(self, name: str, *, starttls: bool) -> Reply:
        reply = self.helo(name)
        if not reply.accepted:
            return reply
        offers = await self._service.destination.offers(self._caller())
        lines = [reply.text, "PIPELINING", *[keyword for keyword in EXTENSIONS if keyword in offers]]
        if self._service.traits.after_queue:
            lines.append("SIZE")  # with a figure, Postfix would bounce larger mail without asking
        else:
            self.largest_message = self._largest_for(offers)
            lines.append(f"SIZE {self.largest_message}")
        if starttls:
            lines.append("STARTTLS")
        if not self._service.traits.public:
            lines.append("XFORWARD " + " ".join(XFORWARD_NAMES))
        return Reply(250, "\n".join(lines))

    def xforward(self, argument: str) -> Reply:
        if self._service.traits.public:
            return Reply(550, "5.7.0 XFORWARD is not for you")
        if self._transfer:
            return Reply(503, "5.5.1 A transaction is open")
        pairs = {name.upper(): value for name, _, value in (word.partition("=") for word in argument.split())}
        if not pairs or not is_plain(argument) or not pairs.keys() <= set(XFORWARD_NAMES):
            return Reply(501, "5.5.4 Syntax: XFORWARD attribute=value ...")
        self._forwarded.update(pairs)
        return _OK

    async def mail(self, argument: str) -> Reply:
        if not self._helo:
            return Reply(503, f"5.5.1 Send {'LHLO' if self._lmtp else 'EHLO'} first")
        if self._transfer:
            return Reply(503, "5.5.1 A transaction is open")
        path = parse_path(argument, "FROM:")
        if not path:
            return self._without_bounce(Reply(501, "5.5.4 Syntax: MAIL FROM:<address>"))
        if declared_size(path[1]) > self.largest_message:
            return self.too_large()
        self._sender, self._parameters = path
        self._transfer = self._service.destination.transfer(self._caller(), *path)
        self._slot.begin()
        reply = await self._transfer.mail()
        if not reply.accepted:
            self.reset()
        return self._without_bounce(reply)

    async def rcpt(self, argument: str) -> Reply:
        if not self._transfer:
            return Reply(503, "5.5.1 Send MAIL first")
        path = parse_path(argument, "TO:")
        if not path or not path[0]:
            return self._without_bounce(Reply(501, "5.5.4 Syntax: RCPT TO:<address>"))
        if len(self._recipients) >= self._limits.recipients or not self._slot.hold(len(argument)):
            return Reply(452, "4.5.3 Too many recipients")  # RFC 5321 4.5.3.1.10: the rest come separately
        recipient = Recipient(*path)
        reply = self._onward_reply = await self._transfer.rcpt(recipient)
        if reply.refused and self._service.traits.after_queue and not self._is_postfixs_own():
            reply = _OK  # whether it may bounce depends on the verdict, so we ask again after DATA
        if reply.accepted:
            self._recipients.append(recipient)
        return reply

    def objection_to_data(self, argument: str) -> Reply | None:
        if not self._recipients:
            return Reply(503, "5.5.1 No recipient was accepted")
        return Reply(501, "5.5.4 Syntax: DATA") if argument else None

    async def conclude(self, message: bytes, failure: Reply | None) -> bytes:
        """End the transaction. In LMTP each recipient gets a reply, whatever went wrong (RFC 2033 4.2)."""
        assert self._transfer
        traits = self._service.traits
        replies = [failure or TRY_AGAIN] * (len(self._recipients) if self._lmtp else 1)
        try:
            if not failure and intercept(message, str(self._onward_reply)):
                replies = [_OK] * len(replies)
            elif not failure:
                judgement = await self._service.gate.judge(message, self._envelope(message))
                replies = await Delivery(self._service.gate, judgement, self._transfer, traits).run()
        except Exception:
            log.exception("A message was deferred because of an unexpected error")
        finally:
            self.reset(progress=not failure)
        return b"".join(map(bytes, replies))

    def too_large(self) -> Reply:
        return self._without_bounce(Reply(552, f"5.3.4 The message is over {self.largest_message} bytes"))

    def reset(self, *, progress: bool = False) -> None:
        if self._transfer:
            self._transfer.close()
        self._transfer, self._recipients, self._forwarded = None, [], {}
        self._slot.finish(progress=progress)

    def forget_greeting(self) -> None:
        self.reset()
        self._helo = ""

    def _without_bounce(self, reply: Reply) -> Reply:
        """After the queue, mail that we have not judged may be spam with a forged sender. It has to wait."""
        if reply.refused and self._service.traits.after_queue:
            return Reply(451, f"4.3.0 Deferred so that it does not bounce: {reply}")
        return reply

    def _is_postfixs_own(self) -> bool:
        """Whether no client sent it. An address probe is such, and it ends at RCPT: it needs the truth."""
        if self._told("ADDR"):
            return False
        return bool(self._forwarded) or self._sender.partition("@")[0] in ("", _PROBE_SENDER)

    def _largest_for(self, offers: Mapping[str, str]) -> int:
        theirs = declared_size(f"SIZE={offers.get('SIZE')}") - HEADER_ROOM
        return min(theirs, self._limits.message_size) if theirs > 0 else self._limits.message_size

    def _caller(self) -> Caller:
        if self._service.traits.public:
            return Caller(self._helo, self._preface)
        return Caller(self._service.hostname, forwarded=self._forwarded)

    def _envelope(self, message: bytes) -> Envelope:
        listener = self._service.listener
        if self._service.traits.public:
            client, helo = self._slot.client, self._helo
        else:
            client, helo = _ip_address(self._told("ADDR")), self._told("HELO")
        envelope = Envelope(
            sender=self._sender,
            recipients=tuple(self._recipients),
            parameters=self._parameters,
            client=client,
            helo=helo,
            queue_id=self._told("IDENT"),
            authenticated=self._logged_in(message),
            placement=listener.placement,
            route=listener.route,
        )
        return replace(envelope, authenticated=True) if leaving(message, envelope, listener) else envelope

    def _told(self, attribute: str) -> str:
        value = self._forwarded.get(attribute)
        return "" if not value or value.upper() in ("[UNAVAILABLE]", "[TEMPUNAVAIL]") else from_xtext(value)

    def _logged_in(self, message: bytes) -> bool:
        """XFORWARD does not say so, but the first Received does, if we can be sure that Postfix wrote it."""
        traits = self._service.traits
        if not (found := _LOGGED_IN.match(message, 0, _TOP_BYTES)):
            return False
        if not self._forwarded:  # at the last hop the first can only be Postfix's own
            return traits.last_hop
        if traits.handed_by and not traits.after_queue:  # there is no queue id yet
            return True
        # The queue id also rules out that header_checks removed Postfix's field and left a forged one.
        return bool(found[1]) and found[1].decode() == self._told("IDENT")


def _ip_address(text: str) -> str:
    text = text.lower().removeprefix("ipv6:")
    try:
        return text and str(ipaddress.ip_address(text))
    except ValueError:
        return ""
