"""For each placement: our listeners, and the lines that lead Postfix's mail through them."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from nbmilter.config.mta import Address, Listener
from nbmilter.errors import NbmilterError
from nbmilter.placements import PLACEMENTS, PlacementName, Way
from nbmilter.setup.dovecot import DovecotConfig
from nbmilter.setup.postfix import PostfixConfig, items

LISTEN = Address("127.0.0.1", 10030)
RETURN = Address("127.0.0.1", 10031)
SPAMD = Address("127.0.0.1", 10783)  # not 783, so that it can run beside SpamAssassin's
LMTP_SOCKET = "nbmilter-lmtp"
_TRANSPORT = "nbmilter"

# The port that takes mail back from us. The first smtpd has done the checks, and only we connect.
_RETURN_OPTIONS = {
    "syslog_name": "postfix/nbmilter",
    "mynetworks": "127.0.0.0/8,[::1]/128",
    "smtpd_authorized_xforward_hosts": "$mynetworks",
    "smtpd_relay_restrictions": "permit_mynetworks,reject",
    **{f"smtpd_{stage}_restrictions": "" for stage in ("client", "helo", "sender", "recipient", "data")},
    "smtpd_end_of_data_restrictions": "",
    "smtpd_tls_security_level": "none",
    "smtpd_milters": "",
    "smtpd_proxy_filter": "",
    "local_header_rewrite_clients": "",  # else Postfix completes headers as for local mail, breaking DKIM
}


@dataclass
class Wiring:
    listeners: list[Listener]
    main: dict[str, str] = field(default_factory=dict)  # parameters for main.cf
    master: dict[str, str] = field(default_factory=dict)  # whole entries for master.cf, by "name/type"
    notes: list[str] = field(default_factory=list)
    takes_over: bool = False  # Dovecot's LMTP server did not deliver the mail before

    def add_service(self, entry: str, options: dict[str, str]) -> None:
        overrides = "".join(f" -o {name}={value}" for name, value in options.items())
        self.master["/".join(entry.split()[:2])] = entry + overrides


def mailbox_transports(postfix: PostfixConfig, dovecot: DovecotConfig | None) -> dict[str, str]:
    """The parameters by which Postfix fills Dovecot's mailboxes, with their present values."""
    virtual, local = postfix["virtual_transport"], postfix["mailbox_transport"]
    command = postfix["mailbox_command"]
    found = {}
    if postfix["virtual_mailbox_domains"] and (
        _is_dovecots(virtual) or (virtual == "virtual" and dovecot and not dovecot.system_users)
    ):
        found["virtual_transport"] = virtual
    # Any other mailbox_command, such as procmail, has rules that must go on running.
    own_delivery = not local and (not command or "dovecot" in command) and dovecot and dovecot.system_users
    if postfix["mydestination"] and (_is_dovecots(local) or own_delivery):
        found["mailbox_transport"] = local
    return found


class Bypass(NamedTuple):
    table: str = ""
    certain: bool = False


def bypass(postfix: PostfixConfig, dovecot: DovecotConfig | None) -> Bypass:
    """A table that can lead mail to the mailboxes whatever `mailbox_transports` say (transport(5))."""
    usual, doubtful = set(mailbox_transports(postfix, dovecot).values()), Bypass()
    for table in items(f"{postfix['transport_maps']} {postfix['mailbox_transport_maps']}"):
        entries = postfix.entries(table)
        transports = set(entries.values()) if entries else set()
        if any(each in usual or "dovecot" in each or each.startswith("virtual") for each in transports):
            return Bypass(table, certain=True)
        if entries is None or any(map(_is_dovecots, transports)):
            doubtful = Bypass(table)
    return doubtful


def by_lmtp(transports: dict[str, str]) -> bool:
    return all(value.startswith("lmtp:") for value in transports.values())


def _is_dovecots(transport: str) -> bool:
    return transport.startswith(("lmtp:", "dovecot"))


def wire(
    placement: PlacementName,
    postfix: PostfixConfig,
    dovecot: DovecotConfig | None,
    listen: Address | None,
    next_hop: Address | None,
    *,
    milter_item: str | None = None,
) -> Wiring:
    """Raises ValueError for addresses that the settings would refuse."""
    if any(_TRANSPORT in key or "postfix/nbmilter" in entry for key, entry in postfix.services.items()):
        raise NbmilterError(
            "Postfix is connected to another set-up of nbmilter. Name its settings with --config."
        )
    traits = PLACEMENTS[placement]
    if traits.inward is Way.SPAMD:
        return Wiring([Listener(placement=placement, address=str(listen or SPAMD))])
    if traits.inward is Way.MILTER:
        return _milter(postfix, listen or LISTEN, next_hop or postfix.entrance_address, milter_item)
    if traits.last_hop:
        return _lmtp(postfix, dovecot, listen or LISTEN, next_hop)
    if postfix.receivers[0] not in postfix.services:
        raise NbmilterError("master.cf has no smtpd that takes mail from other servers. Enable one first.")
    next_hop = next_hop or RETURN
    if next_hop.path or not next_hop.is_local:
        raise NbmilterError(f"Postfix would trust whoever reaches {next_hop}. Choose a port on 127.0.0.1.")
    if traits.public:
        return _front(postfix, listen, next_hop)
    listener = _listener(placement, postfix, listen or LISTEN, next_hop)
    return (_content_filter if traits.after_queue else _proxy_filter)(postfix, listener)


def _listener(
    placement: PlacementName, postfix: PostfixConfig, listen: Address, next_hop: Address
) -> Listener:
    """One that outgoing mail passes too, if a program sends it to port 25."""
    own = tuple(postfix.own_domains)
    return Listener(placement=placement, address=str(listen), next_hop=str(next_hop), own_domains=own)


def in_postfix(address: Address) -> str:
    """The address as Postfix writes that of a milter or an LMTP server."""
    return str(address) if address.path else f"inet:{address}"


def _milter(postfix: PostfixConfig, listen: Address, next_hop: Address, item: str | None) -> Wiring:
    if any(in_postfix(listen) in milter for milter in items(postfix.in_force("smtpd_milters"))):
        raise NbmilterError(f"Postfix has a milter at {listen} already. Remove it, or use --listen.")
    wiring = Wiring([_listener("milter", postfix, listen, next_hop)])
    # Last, so that we see the results of DKIM and DMARC verifiers. The other milters keep their own action.
    ours = item or f"{{ {in_postfix(listen)}, default_action=tempfail }}"
    for place, receiver in enumerate(postfix.receivers):
        if (override := postfix.options(receiver).get("smtpd_milters")) is None:
            wiring.main["smtpd_milters"] = f"{postfix.written.get('smtpd_milters', '')} {ours}".strip()
        else:
            name = f"nbmilter_milters{place or ''}"
            wiring.main[name] = f"{override} {ours}".strip()
            wiring.add_service(postfix.services[receiver], {"smtpd_milters": f"${name}"})
    return wiring


def _lmtp(
    postfix: PostfixConfig, dovecot: DovecotConfig | None, listen: Address, next_hop: Address | None
) -> Wiring:
    transports = mailbox_transports(postfix, dovecot)
    if (table := bypass(postfix, dovecot)).certain:
        raise NbmilterError(f"{table.table} would lead mail past the filter. Use --placement milter.")
    if not transports:
        if postfix.found:
            raise NbmilterError(
                "Postfix does not deliver into Dovecot's mailboxes here. Use --placement milter."
            )
        transports = {"virtual_transport": "lmtp:"}
    # A server on TCP may be another machine's. A socket of Postfix's is closed to us, so we get our own.
    over_tcp = (re.fullmatch(r"lmtp:(?:inet:)?(?!unix:)(.+?)(:\d+)?", value) for value in transports.values())
    if not next_hop and (match := next(filter(None, over_tcp), None)):
        next_hop = Address.parse(match[1] + (match[2] or ":24"))
    if not next_hop:
        next_hop = Address(path=f"{dovecot['base_dir'] if dovecot else '/run/dovecot'}/{LMTP_SOCKET}")
    wiring = Wiring([Listener(placement="lmtp", address=str(listen), next_hop=str(next_hop))])
    wiring.main = dict.fromkeys(transports, f"{_TRANSPORT}:{in_postfix(listen)}")
    options = _client_options("lmtp", listen)
    wiring.takes_over = not by_lmtp(transports)
    if wiring.takes_over:
        options["soft_bounce"] = "yes"
        wiring.main["smtputf8_enable"] = "no"  # Dovecot's LMTP does not offer it, so such mail would be stuck
        wiring.notes.append(
            "Dovecot's LMTP server takes over delivery, so that Sieve can file spam. Mail for a user whom "
            "Dovecot does not know will wait in Postfix's queue."
        )
    wiring.add_service(f"{_TRANSPORT} unix - - n - - lmtp", options)
    if dovecot and transports.get("mailbox_transport") == "":
        _leave_to_postfix(wiring, postfix, dovecot.refused_accounts)
    return wiring


def _leave_to_postfix(wiring: Wiring, postfix: PostfixConfig, accounts: list[str]) -> None:
    """Hand their mail to a second local(8), which delivers it as the first did before it led to us."""
    transport, name = f"{_TRANSPORT}-local", "mailbox_transport_maps"
    table = ",".join(f"{account}={transport}" for account in accounts)
    wiring.main[name] = f"{postfix.written.get(name, '')} inline:{{{table}}}".strip()
    done_by_first = ("alias_maps", "forward_path", name, "mailbox_transport")
    wiring.add_service(f"{transport} unix - n n - - local", dict.fromkeys(done_by_first, ""))


def _client_options(protocol: str, listen: Address) -> dict[str, str]:
    return {
        # Else Postfix connects from its one address in inet_interfaces, or the one that it binds to for
        # other sites, and we admit only loopback.
        **(
            {f"{protocol}_bind_address": "127.0.0.1", f"{protocol}_bind_address6": "::1"}
            if listen.is_local
            else {}
        ),
        f"{protocol}_send_xforward_command": "yes",
        f"{protocol}_tls_security_level": "none",
        "disable_mime_output_conversion": "yes",  # it would break signatures
    }


def _content_filter(postfix: PostfixConfig, listener: Listener) -> Wiring:
    _must_be_unset(postfix, "content_filter", "which would be replaced")
    wiring, address = Wiring([listener]), listener.endpoint
    protocol = "lmtp" if listener.traits.inward is Way.LMTP else "smtp"
    if protocol == "smtp" and address.path:
        raise NbmilterError("Postfix speaks SMTP only over TCP. Use --placement content-filter-lmtp.")
    target = in_postfix(address) if protocol == "lmtp" else f"[{address.host}]:{address.port}"
    for receiver in postfix.receivers:
        wiring.add_service(postfix.services[receiver], {"content_filter": f"{_TRANSPORT}:{target}"})
    as_it_came = {f"{protocol}_line_length_limit": "0", f"{protocol}_generic_maps": ""}
    if protocol == "smtp":  # a relay host's settings are not meant for us
        as_it_came |= {"smtp_tls_wrappermode": "no", "smtp_sasl_auth_enable": "no", "smtp_header_checks": ""}
    wiring.add_service(
        f"{_TRANSPORT} unix - - n - - {protocol}", _client_options(protocol, address) | as_it_came
    )
    # Aliases expand once, before us, so that each member has a verdict of their own.
    once = "no_unknown_recipient_checks,no_header_body_checks,no_address_mappings"
    options = _RETURN_OPTIONS | {"content_filter": "", "receive_override_options": once}
    wiring.add_service(f"{listener.route} inet n - n - - smtpd", options)
    return wiring


def _proxy_filter(postfix: PostfixConfig, listener: Listener) -> Wiring:
    _must_be_unset(postfix, "smtpd_proxy_filter", "which would be replaced")
    _must_be_unset(postfix, "smtpd_milters", "and milters cannot see mail that goes to a proxy filter")
    wiring = Wiring([listener])
    for receiver in postfix.receivers:
        wiring.add_service(postfix.services[receiver], {"smtpd_proxy_filter": listener.address})
    options = _RETURN_OPTIONS | {"receive_override_options": "no_unknown_recipient_checks"}
    if content_filter := postfix.options(postfix.receivers[0]).get("content_filter"):
        options["content_filter"] = content_filter
    wiring.add_service(f"{listener.route} inet n - n - - smtpd", options)
    return wiring


def _must_be_unset(postfix: PostfixConfig, name: str, why: str) -> None:
    if postfix.in_force(name):
        raise NbmilterError(f"Postfix has {name} set, {why}. Unset it, or use --placement lmtp or milter.")


def _front(postfix: PostfixConfig, listen: Address | None, next_hop: Address) -> Wiring:
    if postfix["smtpd_tls_chain_files"]:
        certificate, key = (
            items(postfix["smtpd_tls_chain_files"])[:2][-1],
            items(postfix["smtpd_tls_chain_files"])[0],
        )
    else:
        certificate, key = postfix["smtpd_tls_cert_file"], postfix["smtpd_tls_key_file"]
    wiring = Wiring(
        [
            Listener(
                placement="front",
                address=str(address),
                next_hop=str(next_hop),
                hostname=postfix["myhostname"] or None,
                certificate=certificate or None,
                key=key if certificate and key != certificate else None,
            )
            for address in ([listen] if listen else postfix.public_addresses)
        ]
    )
    wiring.main["master_service_disable"] = " ".join(
        [postfix["master_service_disable"], *postfix.entrances]
    ).strip()
    its_own = postfix.services[postfix.receivers[0]].partition(" smtpd -")[2]
    options = {
        "syslog_name": "postfix/nbmilter",
        "smtpd_upstream_proxy_protocol": "haproxy",
        "smtpd_relay_restrictions": "reject_unauth_destination",
        "smtpd_tls_security_level": "none",
    }
    wiring.add_service(f"{next_hop} inet n - n - - smtpd{its_own and ' -' + its_own}", options)
    wiring.notes.append("The public port will relay for nobody. Mail clients need Postfix's submission port.")
    return wiring
