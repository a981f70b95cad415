"""The milter: Postfix shows us each message, and we answer with edits and a verdict.

One set of headers serves all who get the message, so it is tagged only if it is spam for every one of
them. A recipient is taken off the message only after their copy is synced in quarantine.
"""

import asyncio
import logging
import socket
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from nbmilter.engine.verdict import Action
from nbmilter.errors import StoreError
from nbmilter.filter.judgement import Decision, Judgement
from nbmilter.message.envelope import Envelope
from nbmilter.message.headers import is_verdict
from nbmilter.mta.exchange import Exchange
from nbmilter.mta.milter import wire
from nbmilter.mta.milter.passes import PASS_FIELD, has_pass
from nbmilter.mta.outgoing import leaving
from nbmilter.mta.tracer import intercept

log = logging.getLogger(__name__)

_REFUSAL = wire.smtp_reply("550 5.7.1 The message was refused as spam")
_PASS_NAME = PASS_FIELD.encode()
# Postfix does not show us its own Received field, and earlier milters may have put theirs above it. Ours go
# on top of all, and the marker says that the first Received below it is none that we scored.
_TOP = 0


class Milter(Exchange):
    patient = True  # Postfix says nothing while its own client sends the message

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        limits = self.gate.settings.limits
        self._reader = wire.MilterReader(
            max_size=limits.message_size, placement=self.listener.placement, route=self.listener.route
        )
        tcp = isinstance(transport.get_extra_info("peername"), tuple)
        self._tcp_socket = transport.get_extra_info("socket") if tcp else None
        super().connection_made(transport)

    def try_later(self, reason: str) -> bytes:
        return wire.TEMPFAIL

    def pause_writing(self) -> None:
        self.transport.pause_reading()

    def resume_writing(self) -> None:
        self.transport.resume_reading()

    def data_received(self, data: bytes) -> None:
        slot = self.slot
        slot.touch()
        if self._reader.keeping and not slot.hold(len(data)):
            self.give_up("too many large messages at once; see limits.bytes_in_flight")
            return
        events = self._reader.feed(data)
        for event in events:
            if isinstance(event, wire.Quit):
                self.transport.close()
            elif isinstance(event, wire.MilterFault):
                self.give_up(event.reason)
            elif self.answering:
                self.give_up("a command before the last message was answered")
                return
            elif isinstance(event, wire.MilterReply):
                self.send(event.data)
            else:
                self.answer(self._filter(event))
        if not self.answering:
            if self._reader.in_message:
                slot.begin()
            else:
                slot.finish(progress=False)
        if not events and self._tcp_socket:
            # Postfix holds its next small write back until this one is acknowledged, and with no reply
            # to ride on the kernel would delay that by 40 ms.
            self._tcp_socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)

    async def _filter(self, message: wire.Message) -> None:
        secret = self.gate.secret()
        if _PASS_NAME in message.header_names and has_pass(secret, message.raw, message.envelope):
            self.send(wire.delete_header(_PASS_NAME, 1) + wire.CONTINUE)
        elif intercept(message.raw, ""):
            self.send(wire.DISCARD)
        else:
            envelope = message.envelope
            outgoing = leaving(message.raw, envelope, self.listener, message.remote)
            if outgoing:
                staying = tuple(each for each in envelope.recipients if each not in outgoing)
                envelope = replace(envelope, recipients=staying)
            await self._judge(message, envelope, outgoing=bool(outgoing))
        self.slot.finish()

    async def _judge(self, message: wire.Message, envelope: Envelope, *, outgoing: bool) -> None:
        if not envelope.recipients:
            self.send(wire.CONTINUE)
            return
        judgement = await self.gate.judge(message.raw, envelope, may_refuse=not (message.queued or outgoing))
        answer, done = await self._dispose(message, judgement, outgoing)
        self.send(answer)
        self.gate.record(judgement, done)

    async def _dispose(
        self, message: wire.Message, judgement: Judgement, outgoing: bool
    ) -> tuple[bytes, dict[Decision, Action]]:
        """The packets that carry the decisions out, and what becomes of each recipient's copy."""
        decisions = judgement.decisions
        if not judgement.rewrites:
            return wire.CONTINUE, {}
        if all(one.action is Action.REFUSE for one in decisions):
            return _REFUSAL, {}
        held = [one for one in decisions if one.action is Action.QUARANTINE]
        if held and not (message.whole and await self._hold(judgement, held)):
            held = []
        done = dict.fromkeys(held, Action.QUARANTINE)
        passed = [one for one in decisions if one not in done] if held else decisions
        edits = [wire.delete_recipient(one.recipient) for one in held]
        if outgoing:  # the copy that leaves is the one that is delivered here
            return b"".join([*edits, wire.CONTINUE]), done | dict.fromkeys(passed, Action.DELIVER)
        if not passed:
            return wire.DISCARD, done
        tagged = all(one.action is not Action.DELIVER for one in passed)
        done |= dict.fromkeys(passed, Action.TAG if tagged else Action.DELIVER)
        overruled = judgement.overruled(passed)
        if overruled or len(judgement.raw) < len(message.raw):  # the gate's copy has no forged verdicts
            edits += _deletions(message.header_names, overruled)
        fields = judgement.fields(passed, above_received=True)
        edits += [wire.insert_header(_TOP, *field) for field in reversed(fields)]
        return b"".join([*edits, wire.CONTINUE]), done

    async def _hold(self, judgement: Judgement, decisions: Sequence[Decision]) -> bool:
        try:
            await self.gate.hold(judgement, decisions)
        except StoreError as error:
            log.warning("A message could not be held, so it is delivered: %s", error)
            return False
        return True


def _deletions(names: Sequence[bytes], overruled: Sequence[str]) -> list[bytes]:
    """Remove forged verdicts: the last first, because each deletion renumbers the fields after it."""
    spelt = ((name.lower(), name.decode("latin-1").lower()) for name in names)
    forged = Counter(name for name, text in spelt if is_verdict(text) or text in overruled)
    return [
        wire.delete_header(name, number) for name, count in forged.items() for number in range(count, 0, -1)
    ]
