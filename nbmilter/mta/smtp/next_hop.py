"""Onward delivery to an SMTP or LMTP server, and the connections kept to it.

MAIL and RCPT are passed on as they come, so that the server's refusals reach the sender. A transaction can
always be opened again from its envelope. That serves a second group of recipients, a connection that broke,
and one that we took from a slow client.
"""

import asyncio
import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from nbmilter.config.mta import Address
from nbmilter.message.envelope import Recipient
from nbmilter.mta.smtp.link import Link
from nbmilter.mta.smtp.onward import EXTENSIONS, Caller
from nbmilter.mta.smtp.probe import OpenRelayError, check_closed
from nbmilter.mta.smtp.wire import NextHopError, Reply, path_command

log = logging.getLogger(__name__)

# Each connection occupies one of Postfix's 100 smtpd processes, so none is kept for long. Reuse pays only
# under load, when the next message is at most this far off.
SPARE_SECONDS = 0.25
MOST_TRANSACTIONS = 50  # on one connection; Postfix counts more than 100 RSETs as errors
# How long a client may occupy a connection before its message is complete, and how long when many do.
SLOW_CLIENT_SECONDS, CROWDED_SECONDS, CROWD = 30.0, 0.5, 20
PROBE_EVERY_SECONDS = 600.0

UNAVAILABLE = Reply(451, "4.4.1 The next mail server is not available. Try again later")


@dataclass(slots=True, eq=False)
class _Lease:
    """A connection and the state of its transaction."""

    link: Link
    greeted_as: tuple[str, bytes]
    since: float = 0.0
    transactions: int = 0
    in_use: bool = True  # a command is under way
    recipients: list[Recipient] | None = None  # those accepted so far; None outside a transaction


class NextHop:
    def __init__(self, address: Address, *, lmtp: bool, timeout: float, must_not_relay: bool = False) -> None:
        self.address = address
        self.lmtp = lmtp
        self.last_error = ""
        self._timeout = timeout
        self._offers: Mapping[str, str] | None = None
        self._lent: set[_Lease] = set()
        self._spare: list[_Lease] = []
        self._sweep_timer: asyncio.TimerHandle | None = None
        self._probe_due = 0.0 if must_not_relay else float("inf")
        self._probe: asyncio.Task[None] | None = None

    async def offers(self, caller: Caller) -> Mapping[str, str]:
        if self._offers is None:
            try:
                self.give_back(await self.lend(caller))
            except NextHopError as error:
                self.report(error)
        # While it is down MAIL is deferred anyway. Postfix would bounce mail that needs what we leave out.
        return dict.fromkeys(EXTENSIONS, "") if self._offers is None else self._offers

    def transfer(self, caller: Caller, sender: str, parameters: str) -> "_NextHopTransfer":
        return _NextHopTransfer(self, caller, sender, parameters)

    async def lend(self, caller: Caller, *, fresh: bool = False) -> _Lease:
        greeting = (caller.helo, caller.preface)
        spares = (spare for spare in reversed(self._spare) if spare.greeted_as == greeting)
        lease = None if fresh else next(spares, None)
        if lease:
            self._spare.remove(lease)
        else:
            await self._check_closed()
            hello = f"{'LHLO' if self.lmtp else 'EHLO'} {caller.helo}"
            lease = _Lease(await Link.open(self.address, hello, self._timeout, caller.preface), greeting)
            self._offers = lease.link.offers
            self.last_error = ""
        lease.since = time.monotonic()
        self._lent.add(lease)
        self._sweep_later()
        return lease

    def give_back(self, lease: _Lease) -> None:
        self._lent.discard(lease)
        if lease.link.alive and not lease.link.had_error and lease.transactions < MOST_TRANSACTIONS:
            lease.since = time.monotonic()
            self._spare.append(lease)
        else:
            lease.link.quit()

    def report(self, error: NextHopError) -> None:
        """Log a failure, but not again for each message of an outage."""
        if str(error) != self.last_error:
            self.last_error = str(error)
            log.warning("The next hop %s cannot be used, so mail is deferred: %s", self.address, error)

    def close(self) -> None:
        if self._sweep_timer:
            self._sweep_timer.cancel()
        while self._spare:
            self._spare.pop().link.quit()

    async def _check_closed(self) -> None:
        """No mail passes until the next hop has refused to relay, and it is asked again now and then."""
        if time.monotonic() < self._probe_due:
            return
        if self._probe is None or self._probe.done():  # those who come meanwhile share its result
            self._probe = asyncio.create_task(check_closed(self.address))
        try:
            await asyncio.shield(self._probe)
        except OpenRelayError as error:
            raise NextHopError(str(error)) from None
        self._probe_due = time.monotonic() + PROBE_EVERY_SECONDS

    def _sweep_later(self) -> None:
        if self._sweep_timer is None and (self._lent or self._spare):
            self._sweep_timer = asyncio.get_running_loop().call_later(SPARE_SECONDS, self._sweep)

    def _sweep(self) -> None:
        self._sweep_timer, now = None, time.monotonic()
        while self._spare and now - self._spare[0].since >= SPARE_SECONDS:
            self._spare.pop(0).link.quit()
        patience = CROWDED_SECONDS if len(self._lent) > CROWD else SLOW_CLIENT_SECONDS
        for lease in [lease for lease in self._lent if not lease.in_use and now - lease.since > patience]:
            self._lent.remove(lease)
            lease.link.quit()
        self._sweep_later()


class _NextHopTransfer:
    def __init__(self, hop: NextHop, caller: Caller, sender: str, parameters: str) -> None:
        self._hop = hop
        self._caller = caller
        self._sender, self._parameters = sender, parameters
        self._lease: _Lease | None = None

    async def mail(self) -> Reply:
        try:
            lease, reply, _ = await self._open(())
        except NextHopError as error:
            return self._failed(error)
        lease.in_use = False
        return reply

    async def rcpt(self, recipient: Recipient) -> Reply:
        try:
            lease = self._lease
            if lease and lease.link.alive and lease.recipients is not None:
                lease.in_use = True
                (reply,) = await lease.link.ask([_rcpt_command(recipient, lease.link)])
                if reply.accepted:
                    lease.recipients.append(recipient)
            else:
                lease, _, (reply,) = await self._open([recipient])
        except NextHopError as error:
            return self._failed(error)
        lease.in_use = False
        return reply

    async def deliver(self, recipients: Sequence[Recipient], message: bytes, *, partly: bool) -> list[Reply]:
        settled: dict[int, Reply] = {}  # by place in `recipients`
        try:
            lease = self._lease
            if lease and lease.link.alive and lease.recipients == list(recipients):
                lease.in_use = True
            else:
                lease, _, replies = await self._open(recipients)
                settled = {place: reply for place, reply in enumerate(replies) if not reply.accepted}
            waiting = [place for place in range(len(recipients)) if place not in settled]
            deferral = next((reply for reply in settled.values() if reply.deferred), None)
            if deferral and not partly:
                settled.update(dict.fromkeys(waiting, deferral))
            elif waiting:
                await self._send(lease, message, waiting, settled)
            lease.in_use = False
        except NextHopError as error:
            self._failed(error)
        return [settled.get(place, UNAVAILABLE) for place in range(len(recipients))]

    def close(self) -> None:
        if lease := self._lease:
            self._lease = None
            if lease.in_use:
                lease.link.abort()
            self._hop.give_back(lease)

    async def _send(
        self, lease: _Lease, message: bytes, waiting: list[int], settled: dict[int, Reply]
    ) -> None:
        """Replies are noted as they come, so that those before a broken connection still count."""
        (reply,) = await lease.link.ask(["DATA"])
        if reply.code == 354:
            lease.recipients = None
            await lease.link.send_message(message)
            if self._hop.lmtp:  # RFC 2033 4.2
                for place in waiting:
                    settled[place] = _final(await lease.link.reply())
                return
            reply = _final(await lease.link.reply())
        elif reply.code < 400:
            raise NextHopError(f"it answered DATA with {reply}")
        settled.update(dict.fromkeys(waiting, reply))

    async def _open(self, recipients: Sequence[Recipient]) -> tuple[_Lease, Reply, list[Reply]]:
        """Start the transaction afresh. Gives the reply to MAIL and one for each recipient."""
        if not (self._lease and self._lease.link.alive):
            self.close()
            self._lease = await self._hop.lend(self._caller)
        try:
            return await self._open_on(self._lease, recipients)
        except NextHopError:
            if self._lease.transactions <= 1:
                raise
        # The server may have closed a used connection at any time, and nothing has been committed yet.
        self.close()
        self._lease = await self._hop.lend(self._caller, fresh=True)
        return await self._open_on(self._lease, recipients)

    async def _open_on(
        self, lease: _Lease, recipients: Sequence[Recipient]
    ) -> tuple[_Lease, Reply, list[Reply]]:
        lease.in_use = True
        lease.transactions += 1
        before = [] if lease.recipients is None else ["RSET"]
        if self._caller.forwarded:
            known = lease.link.offers.get("XFORWARD", "").split()
            pairs = [f"{name}={value}" for name, value in self._caller.forwarded.items() if name in known]
            if pairs:
                before.append("XFORWARD " + " ".join(pairs))
        envelope = [path_command("MAIL FROM:", self._sender, self._parameters, lease.link.offers)]
        envelope += [_rcpt_command(recipient, lease.link) for recipient in recipients]
        replies = await lease.link.ask(before + envelope)
        if lease.recipients is not None and not replies[0].accepted:
            raise NextHopError(f"it answered RSET with {replies[0]}")
        mail, *answers = replies[len(before) :]
        if not mail.accepted:
            lease.recipients = None
            return lease, mail, [mail] * len(recipients)
        lease.recipients = [one for one, reply in zip(recipients, answers, strict=True) if reply.accepted]
        return lease, mail, answers

    def _failed(self, error: NextHopError) -> Reply:
        self._hop.report(error)
        self.close()
        return UNAVAILABLE


def _rcpt_command(recipient: Recipient, link: Link) -> str:
    return path_command("RCPT TO:", recipient.address, recipient.parameters, link.offers)


def _final(reply: Reply) -> Reply:
    if reply.code != 250 and reply.code < 400:
        raise NextHopError(f"it answered the message with {reply}")
    return reply
