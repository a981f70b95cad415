"""Facts about a message's build: where its sender's names, links and images lead, and whether they agree.

A fact is a phrase that an admin can read. It is hashed to a feature, so a change of wording needs a new
`hashing.VERSION`. What an older extract cannot tell is left unsaid, never said to be absent.
"""

import re
from collections import defaultdict
from itertools import islice
from typing import NamedTuple

from nbmilter.features.domains import NUMERIC, registered
from nbmilter.message.extract import Extract
from nbmilter.message.links import hosts_in

MAX_DOMAINS = 8  # of links, and of images
MAX_HOPS = 2  # the site's own relay may stand between us and the client
# An amount gives a fact for each of these that it reaches, so that like amounts share what is learnt.
_HIDDEN_STEPS = (200, 500, 1000, 2000, 4000)

_FIELD = re.compile(rb"\n(from|reply-to|message-id|dkim-signature|received): ([^\n]*+)", re.I)
_AT_HOST = re.compile(rb"@([\w.\x80-\xff-]{1,253})")
_SIGNER = re.compile(rb"(?:^|;) ?d ?= ?([\w.-]{1,253})")
_ENVELOPE = re.compile(  # a fixed start makes the search quick
    rb"from(?:(?<=envelope-from)|(?<=smtp\.mailfrom))[ =][^@ ]{0,200}+@([\w.-]{1,253})"
)
# The name that the server looked up, and the address that it saw: "from helo (name [192.0.2.1])".
_CLIENT = re.compile(
    rb"\((?:[^ @]*+@)?([\w.-]*+) ?\[(?:IPv6:)?([\da-f]++[.:][\da-f]*+)([.:][\da-f]*+)[\da-f.:]*+\]"
)
_INSIDE = re.compile(rb"127\.|10\.|192\.168|172\.(?:1[6-9]|2\d|3[01])|:|f[cde]")
_NAME_WORD = re.compile(r"[^\W_]{3,}")
_LOWER = bytes(range(256)).lower()
_NOTES = {
    b"tangled": "HTML too tangled to read in full",
    b"page": "an attached web page or SVG",
    b"encrypted": "an encrypted ZIP",
    b"program": "an attached program",
}


class StructureFacts(NamedTuple):
    content: list[str]
    route: list[str]


def facts_of(extract: Extract) -> StructureFacts:
    fields, notes = defaultdict(list), defaultdict(list)
    for name, value in _FIELD.findall(b"\n" + extract.header):
        fields[name.lower()].append(value)
    for line in extract.notes.split(b"\n"):
        kind, _, value = line.partition(b" ")
        notes[kind].append(value)
    sender = _domain(fields[b"from"])
    content = [
        *_of_author(fields, sender, extract.text),
        *_of_links(extract, notes, sender),
        *_of_body(extract, notes),
    ]
    return StructureFacts(content, _of_route(extract.header, fields[b"received"], sender))


def wording(fact: str, extract: Extract) -> str:
    """What to call a fact in an explanation: the steps of an amount go by the amount itself."""
    if not fact.startswith("hidden text of"):
        return fact
    size = _hidden(extract)
    return f"{size / 1000:.0f} KB of hidden text" if size >= 1000 else f"{size} bytes of hidden text"


def _domain(values: list[bytes]) -> str:
    hosts = _AT_HOST.findall(values[0]) if values else []
    return registered(hosts[-1]) if hosts else ""


def _beside(what: str, domain: str, sender: str) -> list[str]:
    if not domain:
        return []
    if domain == sender:
        return [f"{what} in the sender's domain"]
    return [f"{what} in another domain than the sender's", f"{what} in {domain}"]


def _of_author(fields: dict[bytes, list[bytes]], sender: str, text: bytes) -> list[str]:
    if not sender:
        return []
    owner, _, suffix = sender.partition(".")
    before, _, host = fields[b"from"][0].decode(errors="ignore").lower().rpartition("@")
    name, _, mailbox = before.rpartition("<")
    is_mentioned = owner.encode() in text.translate(_LOWER, b" ")
    facts = [
        f"sender in {sender}",
        f"sender in .{suffix}",
        f"sender's mailbox is {mailbox[-64:]}",
        f"sender is {'at the top of' if host.startswith(sender) else 'in a subdomain of'} its domain",
        f"sender's domain has {len(owner) // 4 * 4} to {len(owner) // 4 * 4 + 3} letters",
        f"sender's domain has {'only letters' if owner.isalpha() else 'digits or hyphens'}",
        f"the text {'mentions' if is_mentioned else 'does not mention'} the sender's domain",
    ]
    if name:
        agrees = any(word in owner for word in _NAME_WORD.findall(name))
        facts.append(f"sender's name {'occurs' if agrees else 'does not occur'} in its domain")
    facts += _beside("reply address", _domain(fields[b"reply-to"]), sender)
    facts += _beside("Message-ID", _domain(fields[b"message-id"]), sender)
    for signature in fields[b"dkim-signature"][:2]:
        if signer := _SIGNER.search(signature):
            facts += _beside("DKIM signer", registered(signer[1]), sender)
    return facts


def _of_links(extract: Extract, notes: dict[bytes, list[bytes]], sender: str) -> list[str]:
    hosts = notes[b"link"] + hosts_in(extract.text if extract.notes else extract.markup + b" " + extract.text)
    links = list(dict.fromkeys(map(registered, hosts)))[:MAX_DOMAINS]
    images = list(dict.fromkeys(map(registered, notes[b"image"])))[:MAX_DOMAINS]
    facts = [f"a link to {domain}" for domain in links] + [f"an image from {domain}" for domain in images]
    facts += [
        f"a link into .{domain.partition('.')[2]}" for domain in links if domain not in (NUMERIC, sender)
    ]
    for what, domains in (("links lead to", links), ("images come from", images)):
        if sender and domains:
            where = "the sender's domain" if sender in domains else "another domain than the sender's"
            facts.append(f"{what} {where}")
    for label, _, host in (each.partition(b" ") for each in notes[b"label"]):
        if registered(label) != registered(host):
            facts.append("a link whose text names another domain than its target")
    if extract.notes:
        facts += [_count("link domains", len(links)), _count("image domains", len(images))]
    return facts


def _of_body(extract: Extract, notes: dict[bytes, list[bytes]]) -> list[str]:
    hidden = _hidden(extract)
    facts = [f"hidden text of {step} bytes or more" for step in _HIDDEN_STEPS if hidden >= step]
    if hidden >= _HIDDEN_STEPS[0] and hidden > len(extract.text):
        facts.append("more text is hidden than shown")
    facts += [phrase for kind, phrase in _NOTES.items() if notes[kind]]
    facts += ["a program under another extension" for extension in notes[b"program"] if extension]
    facts += [f"a ZIP that holds .{extension.decode()} files" for extension in notes[b"zipped"]]
    return facts


def _of_route(header: bytes, hops: list[bytes], sender: str) -> list[str]:
    envelope = _ENVELOPE.search(header)
    facts = _beside("envelope sender", registered(envelope[1]) if envelope else "", sender)
    seen = (_CLIENT.search(hop.partition(b" by ")[0]) for hop in hops[:10] if b"[" in hop)
    for client in islice((each for each in seen if each and not _INSIDE.match(each[2])), MAX_HOPS):
        name, wide, narrow = client.groups()
        facts += [f"sent from network {network.decode()}" for network in (wide, wide + narrow)]
        if b"." in name:
            facts += _beside("sending host", registered(name), sender)
        else:
            facts.append("sending host has no name")
    return facts


def _hidden(extract: Extract) -> int:
    return int(extract.notes.partition(b"\n")[0].removeprefix(b"hidden ") or 0)


def _count(what: str, count: int) -> str:
    least = 1 << count.bit_length() >> 1
    return f"{what}: {least}" if least < 2 else f"{what}: {least} to {2 * least - 1}"
