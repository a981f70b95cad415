"""`doctor` proves the path: tracers go in as mail does, and we must see them. None is delivered."""

import json
import pwd
import re
import secrets
import smtplib
import socket
import time
from collections.abc import Iterator
from contextlib import suppress
from email.utils import formatdate, make_msgid
from itertools import islice
from pathlib import Path

import msgspec
from msgspec.structs import replace

from nbmilter.config import Settings
from nbmilter.config.mta import Address, Listener
from nbmilter.errors import NbmilterError
from nbmilter.imap.client.accounts import all_accounts
from nbmilter.mta.idle_rules import recipients_with_rules, refuse_idle_rules
from nbmilter.mta.smtp.probe import refusals
from nbmilter.mta.tracer import EXAMINE, EXAMINE_SECONDS, TRACER_FIELD, socket_name
from nbmilter.setup.findings import Finding, Grade, attempt
from nbmilter.setup.postfix import PostfixConfig, items, names
from nbmilter.system import programs
from nbmilter.users.addresses import Users

_SECONDS = 30.0  # Postfix may take 9 to verify a recipient, and postscreen 6 to greet
_WAITS = (1, 1, 2, 4, 8)  # seconds between looks into Postfix's queue
_MOST_DOMAINS = 3
_MOST_TRIED = 10  # of one domain's addresses, to find one that is forwarded nowhere
_TO_NO_MAILBOX = ("error", "discard", "retry", "smtp", "relay")  # transports, of this site at least
_SITES_OWN_RULE = re.compile(r"gr[ae]ylist|relay access denied", re.IGNORECASE)


class PathCheck:
    """Needs root, to take back a tracer that is stuck in Postfix's queue."""

    def __init__(self, settings: Settings, postfix: PostfixConfig) -> None:
        self.service_findings: list[Finding] | None = None  # once the service has run its checks
        self._settings = settings
        self._postfix = postfix
        self._helo = postfix["myhostname"] or socket.gethostname()

    def run(self) -> Iterator[Finding]:
        for listener in self._settings.listen:
            if listener.traits.is_entrance and not listener.endpoint.path:
                entrance = listener.endpoint.from_this_machine
            elif self._postfix.parameter_leading_to(listener):
                entrance = self._postfix.entrance_address
            else:
                continue
            yield from attempt("path", self._follow(listener, entrance))
            yield from attempt("users", self._rules(listener, entrance))
            return
        yield Finding("warning", "path", "No Postfix here leads mail to the filter, so no probe was sent.")

    def _follow(self, listener: Listener, entrance: Address) -> Iterator[Finding]:
        mailboxes = self._mailboxes()
        if listener.traits.last_hop:
            diverted = self._diverted(listener, mailboxes)
            for address, transport in diverted.items():
                if not transport.startswith(_TO_NO_MAILBOX):
                    text = f"transport_maps leads mail for {address} to {transport}, past the filter."
                    yield Finding("fault", "path", f"{text} Run: nbmilter init --placement milter")
                    return
            mailboxes = [address for address in mailboxes if address not in diverted]
        else:
            mailboxes = mailboxes or [f"postmaster@{domain}" for domain in self._postfix.own_domains]
        recipients = self._one_of_each_domain(listener, mailboxes)
        if not recipients:
            text = "No mailbox is known to which a probe could go. Try: nbmilter doctor --send-to ADDRESS"
            yield Finding("warning", "path", text)
        for recipient in recipients:
            yield (finding := self._trace(listener, entrance, recipient))
            if finding.grade == "ok" and recipient == recipients[0]:
                yield self._unknown_recipient(listener, entrance, recipient.rpartition("@")[2])

    def _mailboxes(self) -> list[str]:
        imap, postfix = self._settings.imap, self._postfix
        accounts = all_accounts(imap, Users(self._settings))[0] if imap else []
        found = [account.owner for account in accounts if account.master]
        if not found:
            found = [
                key
                for table in items(postfix["virtual_mailbox_maps"])
                for key in postfix.entries(table) or ()
            ]
        return [address for address in found if re.fullmatch(r"[\w.+=-]+@[\w.-]+", address, re.ASCII)]

    def _diverted(self, listener: Listener, mailboxes: list[str]) -> dict[str, str]:
        """Those for which a table overrides our transport, and to which a tracer would be delivered."""
        domains = {address: address.rpartition("@")[2] for address in mailboxes}
        entries: dict[str, str] = {}
        for table in items(self._postfix["transport_maps"]):
            # transport(5): patterns are not tried on the domain alone.
            is_pattern = re.match("(?:proxy:)?(?:regexp|pcre):", table)
            keys = {"*", *domains, *(() if is_pattern else domains.values())}
            entries = self._postfix.look_up(table, keys) | entries
        found = {
            each: entries.get(each) or entries.get(domains[each]) or entries.get("*", ":") for each in domains
        }
        return {
            address: transport
            for address, transport in found.items()
            if not (names(transport, listener.endpoint) or transport.startswith((":", "local")))
        }

    def _one_of_each_domain(self, listener: Listener, mailboxes: list[str]) -> list[str]:
        by_domain: dict[str, list[str]] = {}
        for address in mailboxes:
            by_domain.setdefault(address.rpartition("@")[2], []).append(address)
        chosen: list[str] = []
        for addresses in list(by_domain.values())[:_MOST_DOMAINS]:
            safe = (
                each
                for each in addresses[:_MOST_TRIED]
                if not (listener.traits.last_hop and self._forwards(each))
            )
            chosen += islice(safe, 1)
        return chosen

    def _forwards(self, address: str) -> bool:
        """Whether Postfix would send a copy elsewhere, before the last hop can stop it."""
        with suppress(KeyError):
            if Path(pwd.getpwnam(address.partition("@")[0]).pw_dir, ".forward").exists():
                return True
        return self._by_tables("virtual_alias_maps", "alias_maps").owner(address) != address

    def _by_tables(self, *parameters: str) -> Users:
        tables = [table for name in parameters for table in items(self._postfix[name])]
        return Users(
            replace(self._settings, aliases=tuple(each for each in tables if not each.startswith("nis:")))
        )

    def _offer(self, smtp: smtplib.SMTP, recipient: str) -> tuple[int, str]:
        smtp.ehlo()
        code, reply = smtp.mail("")  # from nobody, so that nothing can bounce
        if code == 250:
            code, reply = smtp.rcpt(recipient)
        if b"verification in progress" in reply:
            code, reply = smtp.rcpt(recipient)
        return code, f"{code} {reply.decode(errors='replace')}"

    def _connect(self, entrance: Address) -> smtplib.SMTP:
        try:
            return smtplib.SMTP(entrance.host, entrance.port, self._helo, _SECONDS)
        except OSError as error:
            raise NbmilterError(f"{entrance} takes no mail ({error}). See the mail server's log.") from None

    def _trace(self, listener: Listener, entrance: Address, recipient: str) -> Finding:
        name, probe = secrets.token_hex(16), f"A probe for {recipient}"
        examine = self.service_findings is None
        with socket.create_server(socket_name(name), family=socket.AF_UNIX) as waiting:
            with self._connect(entrance) as smtp:
                code, reply = self._offer(smtp, recipient)
                if code == 250:
                    code, answer = smtp.data(
                        self._tracer(f"{name} {EXAMINE}" if examine else name, recipient)
                    )
                    reply = f"{code} {answer.decode(errors='replace')}"
            if code != 250:  # the site's own rules may refuse us; only a deferral points to a broken path
                grade: Grade = "warning" if code >= 500 or _SITES_OWN_RULE.search(reply) else "fault"
                return Finding(
                    grade, "path", f"{probe} got {reply} at {entrance}. See the mail server's log."
                )
            arrival = self._wait(waiting, reply.partition("queued as ")[2].strip(), probe)
        if isinstance(arrival, Finding):
            return arrival
        with arrival, arrival.makefile("rb") as lines:
            arrival.settimeout(EXAMINE_SECONDS)
            onward = lines.readline().decode().strip()
            if examine:
                with suppress(OSError, msgspec.DecodeError):  # they then run here, and `doctor` says so
                    arrival.sendall(msgspec.json.encode(self._settings) + b"\n")
                    self.service_findings = msgspec.json.decode(lines.readline(), type=list[Finding])
        went = f"{probe} went from {entrance} to the filter"
        if not onward:
            return Finding("ok", "path", f"{went}.")
        if onward.startswith("2"):
            return Finding("ok", "path", f"{went}, and {listener.route} would take it.")
        grade = "warning" if " 5.2." in onward else "fault"  # a full mailbox is that user's trouble alone
        return Finding(grade, "path", f"{went}, but {listener.route} said {onward}. See that server's log.")

    def _wait(self, waiting: socket.socket, queue_id: str, probe: str) -> socket.socket | Finding:
        started, reason = time.monotonic(), None
        for seconds in _WAITS:
            waiting.settimeout(seconds)
            with suppress(TimeoutError):
                return waiting.accept()[0]
            if reason := _delay(queue_id):
                break
        if reason is None:
            fix = "Look for it in Postfix's log. After an upgrade, restart the service."
            return Finding("fault", "path", f"{probe} ({queue_id}) never reached the filter. {fix}")
        with suppress(NbmilterError):
            programs.output(("postsuper", "-d", queue_id), _SECONDS)
        if reason:
            return Finding("fault", "path", f"{probe} was deferred: {reason}. Try `nbmilter init` again.")
        waited = time.monotonic() - started
        return Finding("warning", "path", f"{probe} was still queued after {waited:.0f} seconds. Try later.")

    def _tracer(self, name: str, recipient: str) -> str:
        return (
            f"From: nbmilter doctor <postmaster@{self._helo}>\nTo: {recipient}\n{TRACER_FIELD}: {name}\n"
            f"Subject: Test of the spam filter\nDate: {formatdate()}\n"
            f"Message-ID: {make_msgid(domain=self._helo)}\n"
            "\nUnless this is an archive's copy, mail reaches you without passing the spam filter.\n"
        )

    def _unknown_recipient(self, listener: Listener, entrance: Address, domain: str) -> Finding:
        nobody = f"no-such-user-{secrets.token_hex(4)}@{domain}"
        with self._connect(entrance) as smtp:
            if self._offer(smtp, nobody)[0] != 250:
                return Finding("ok", "recipients", "An unknown recipient is refused.")
        verifies = "reject_unverified_recipient" in " ".join(self._postfix.values.values())
        if verifies and listener.traits.last_hop:  # Postfix may spare this machine that; so ask as it would
            if refusals(listener.endpoint.from_this_machine, [nobody], lmtp=True):
                return Finding("ok", "recipients", "An unknown recipient fails Postfix's verification.")
            if refusals(Address.parse(listener.route), [nobody], lmtp=True):
                text = f"The filter hides that {listener.route} refuses {nobody}. Restart the service."
                return Finding("fault", "recipients", text)
        fix = "Unless there is a catch-all, such mail bounces: give Postfix a list of recipients."
        return Finding("warning", "recipients", f"Mail from this machine to {nobody} is accepted. {fix}")

    def _rules(self, listener: Listener, entrance: Address) -> Iterator[Finding]:
        """Rules under `users` must name an address that the filter will see."""
        named = [name for name in recipients_with_rules(self._settings) if "@" in name]
        if not named:
            return
        refuse_idle_rules(self._settings)
        applied = [each for each in ("virtual_alias_maps",) if each not in listener.traits.pending_aliases]
        expanded = self._by_tables(*applied)
        idle = [name for name in named if expanded.owner(name) != name]
        fix = "Postfix expands that alias before us, so name its mailboxes."
        if not (idle or listener.traits.last_hop):
            replies = refusals(entrance, named, lmtp=False)
            idle = [name for name, reply in replies.items() if reply.text.startswith("5.1.1")]
            fix = "There is no such recipient. Correct the spelling."
        if idle:
            yield Finding("fault", "users", f"No mail can meet the rules for {idle[0]}. {fix}")


def _delay(queue_id: str) -> str | None:
    """Why Postfix has deferred a message; "" while it is being tried, and None if it is not in the queue."""
    with suppress(NbmilterError):
        for line in programs.output(("postqueue", "-j"), _SECONDS).splitlines() if queue_id else ():
            if f'"{queue_id}"' in line:
                return str(json.loads(line)["recipients"][0].get("delay_reason", ""))
    return None
