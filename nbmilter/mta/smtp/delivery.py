"""What becomes of one received message: judge it, pass each group's copy on or hold it, and answer.

A recipient is answered with 250 only when the next hop has accepted the copy or it is synced in quarantine.
Any doubt is a 4xx, so the worst outcome is a duplicate. Mail that the site has accepted is never bounced for
being spam, nor because our headers made it too large.
"""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace

from nbmilter.engine.verdict import Action
from nbmilter.errors import StoreError
from nbmilter.filter.gate import Gate
from nbmilter.filter.judgement import Decision, Judgement
from nbmilter.mta.smtp.onward import Transfer
from nbmilter.mta.smtp.wire import Reply
from nbmilter.placements import Placement, Way
from nbmilter.store.quarantine import REFUSED

log = logging.getLogger(__name__)

_KEPT = Reply(250, "2.0.0 OK")
_SPAM = Reply(550, "5.7.1 The message was refused as spam")
_NOT_KEPT = Reply(451, "4.3.0 The message could not be stored. Try again later")
# RFC 3463: 5.3.4 and 5.2.3 are about the message's size. A bare 552 is too, but 5.2.2 is a full mailbox.
_TOO_LARGE = re.compile(r"5\d\d 5\.(?:3\.4|2\.3)\b|552 (?!5\.\d)")


class Delivery:
    def __init__(self, gate: Gate, judgement: Judgement, transfer: Transfer, traits: Placement) -> None:
        self._gate = gate
        self._judgement = judgement
        self._transfer = transfer
        self._lmtp = traits.inward is Way.LMTP
        self._after_queue = traits.after_queue
        self._replies: dict[Decision, Reply] = {}
        self._done: dict[Decision, Action] = {}

    async def run(self) -> list[Reply]:
        """The replies to the message: one, or in LMTP one for each recipient."""
        decisions = self._judgement.decisions
        if all(one.action is Action.REFUSE for one in decisions):
            self._settle(decisions, _SPAM, Action.REFUSE)
        else:
            await self._keep_all()
        if deferral := self._deferral():
            return [deferral]
        replies = [self._replies[decision] for decision in decisions]
        # A deferred copy is logged when it comes again, so that it counts once.
        settled = tuple([decision for decision in decisions if not self._replies[decision].deferred])
        logged = self._judgement if settled == decisions else replace(self._judgement, decisions=settled)
        self._gate.record(logged, self._done)
        return replies if self._lmtp else replies[:1]

    async def _keep_all(self) -> None:
        # Holding comes last because it seldom fails: the client's next try then finds nothing held twice.
        to_hold: list[Decision] = []
        for group in self._judgement.groups():
            if group[0].action is Action.QUARANTINE:
                to_hold += group
            else:
                await self._pass_on(group)
        if to_hold and not self._deferral() and not await self._hold(to_hold, "spam"):
            await self._pass_on(to_hold)
        await self._hold_refused()

    async def _pass_on(self, group: Sequence[Decision]) -> None:
        if self._deferral():
            return
        recipients = [decision.recipient for decision in group]
        copy = self._judgement.stamped(group)
        replies = await self._transfer.deliver(recipients, copy, partly=self._lmtp)
        for decision, reply in zip(group, replies, strict=True):
            passed_as = Action.DELIVER if decision.action is Action.DELIVER else Action.TAG
            self._settle([decision], reply, Action.REFUSE if reply.refused else passed_as)

    async def _hold_refused(self) -> None:
        """Hold the copies that the next hop refused, wherever its refusal cannot be passed back."""
        refusals = {decision: reply for decision, reply in self._replies.items() if reply.refused}
        if not refusals or self._deferral():
            return
        unsayable = {one: reply for one, reply in refusals.items() if self._must_not_bounce(one, reply)}
        if not self._lmtp and (unsayable or len(refusals) < len(self._replies)):
            unsayable = refusals  # one reply has to serve all recipients
        by_reason: dict[str, list[Decision]] = {}
        for decision, reply in unsayable.items():
            # Good mail waits for the admin without limit. Spam expires like any other.
            kind = REFUSED if decision.action is Action.DELIVER else f"spam, {REFUSED}"
            by_reason.setdefault(f"{kind}: {reply}", []).append(decision)
        for reason, group in by_reason.items():
            if not await self._hold(group, reason):
                self._replies.update(dict.fromkeys(group, _NOT_KEPT))

    def _must_not_bounce(self, decision: Decision, reply: Reply) -> bool:
        too_large = _TOO_LARGE.match(str(reply)) is not None
        return self._after_queue and (decision.action is not Action.DELIVER or too_large)

    async def _hold(self, group: Sequence[Decision], reason: str) -> bool:
        try:
            await self._gate.hold(self._judgement, group, reason=reason)
        except StoreError as error:
            log.warning("A message could not be held: %s", error)
            return False
        self._settle(group, _KEPT, Action.QUARANTINE)
        return True

    def _settle(self, group: Sequence[Decision], reply: Reply, done: Action) -> None:
        for decision in group:
            self._replies[decision], self._done[decision] = reply, done

    def _deferral(self) -> Reply | None:
        """In SMTP, the 4xx that makes the client send everything again. More copies would be duplicates."""
        if self._lmtp:
            return None
        return next((reply for reply in self._replies.values() if reply.deferred), None)
