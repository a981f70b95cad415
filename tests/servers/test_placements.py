"""One suite for every placement, on a real Postfix and Dovecot that have the very lines which init prints."""

import base64
import json
import re
import smtplib
import subprocess

import dkim
import pytest

from nbmilter import Engine
from tests.rig.installation import Installation, append
from tests.rig.mail import ham, message_id, spam
from tests.rig.packages import tool
from tests.rig.site import ANN, BOB, CAROL, UNKNOWN

BEFORE_QUEUE = ("front", "proxy-filter", "milter")
AFTER_QUEUE = ("content-filter", "content-filter-lmtp", "lmtp")
PEST = "pest@partner.example"
RULES = f"""
digest: {{send: false}}
workers: 1
users:
  {BOB}: {{block: [{PEST}]}}
  {CAROL}: {{block: [{PEST}], quarantine: true, quarantine_threshold: 0.9}}
"""


@pytest.fixture(scope="module", params=BEFORE_QUEUE + AFTER_QUEUE)
def placement(request):
    return request.param


@pytest.fixture(scope="module")
def site(placement, new_trained_dir):
    with Installation() as site:
        site.paste(site.init(new_trained_dir(), placement))
        append(site.config, RULES)
        site.start_servers()
        site.start_daemon()
        yield site


def arrival(site, user, message):
    return site.dovecot.delivered(user, message_id(message))


def copies(site, user, message):
    site.postfix.drain()
    mail = site.dovecot.messages(user) + site.dovecot.messages(user, "Junk")
    return sum(message_id(message) in raw for raw in mail)


def test_ham_reaches_the_inbox_without_its_forged_flag(site):
    message = ham(1, headers="X-Spam-Flag: YES\n")
    site.postfix.send(message)
    folder, stored = arrival(site, ANN, message)
    assert folder == "INBOX"
    assert b"X-Spam-Status: No" in stored
    assert b"X-Spam-Flag" not in stored


def test_spam_is_filed_in_junk(site):
    site.postfix.send(spam(1))
    folder, stored = arrival(site, ANN, spam(1))
    assert folder == "Junk"
    assert stored.count(b"X-Spam-Status: ") == 1


def test_score_is_the_one_that_check_gives(site, placement):
    message = spam(2, body="agenda minutes review draft budget meeting\n")
    site.postfix.send(message)
    _, stored = arrival(site, ANN, message)
    seen = re.split(rb"(?m)^X-Nbmilter:.*\n(?:[ \t].*\n)*", stored)[1]
    added = seen.removesuffix(message.replace(b"\r\n", b"\n"))
    assert re.fullmatch(b"" if placement == "front" else rb"Received: .*\n(\t.*\n)*", added)
    if placement == "milter":  # which is not shown that field
        seen = seen.removeprefix(added)
    with Engine.open(config=site.config) as engine:
        score = engine.check(seen, ANN).score
        assert engine.check(stored, ANN).score == score
    logged = f"to=<{ANN}> score={score:.2f} "
    site.daemon.wait_for(lambda: logged in site.daemon.log, logged)


def test_recipients_with_different_verdicts(site, placement):
    message = ham(3, sender=PEST)
    site.postfix.send(message, [ANN, BOB])
    assert arrival(site, ANN, message)[0] == "INBOX"
    # A milter has one set of headers for all, and must not tag Ann's good mail.
    assert arrival(site, BOB, message)[0] == ("INBOX" if placement == "milter" else "Junk")


def test_members_of_an_alias_get_one_copy_each(site, placement):
    message = ham(4, sender=PEST)
    site.postfix.send(message, ["team@example.test"])
    assert arrival(site, ANN, message)[0] == "INBOX"
    assert arrival(site, BOB, message)[0] == ("Junk" if placement in AFTER_QUEUE else "INBOX")
    assert [copies(site, user, message) for user in (ANN, BOB)] == [1, 1]


@pytest.fixture(scope="module")
def dkim_keys():
    def openssl(*arguments, given=None):
        return subprocess.run(
            [tool("openssl"), *arguments], input=given, capture_output=True, check=True
        ).stdout

    private = openssl("genrsa", "-traditional", "1024")
    public = openssl("rsa", "-pubout", "-outform", "DER", given=private)
    return private, b"v=DKIM1; k=rsa; p=" + base64.b64encode(public)


def test_signature_still_verifies(site, dkim_keys):
    private, record = dkim_keys
    awkward = f"References: {'<a@partner.example> ' * 30}\n\t<b@partner.example>\nCc:  Zoë <zoe>  \n"
    message = ham(5, subject="Grüße aus Köln", headers=awkward, body="Schöne Grüße  \n.\n..\n\n")
    signature = dkim.sign(message, b"mail", b"partner.example", private, canonicalize=(b"simple", b"simple"))
    site.postfix.send(signature + message, options=["BODY=8BITMIME"])
    _, stored = arrival(site, ANN, message)
    assert dkim.verify(stored.replace(b"\n", b"\r\n"), dnsfunc=lambda *_, **__: record)


def test_unknown_recipients_and_relaying_are_refused_at_rcpt(site):
    refused = site.postfix.send(ham(6), [ANN, UNKNOWN, "victim@elsewhere.test"])
    assert refused[UNKNOWN][0] == 550
    assert b"Relay access denied" in refused["victim@elsewhere.test"][1]
    assert arrival(site, ANN, ham(6))[0] == "INBOX"


def test_held_copy_makes_no_bounce_and_is_released_to_the_inbox(site):
    message = ham(7, sender=PEST)
    site.postfix.send(message, [ANN, CAROL])
    assert arrival(site, ANN, message)[0] == "INBOX"
    assert copies(site, CAROL, message) == 0
    (held,) = map(json.loads, site.run("quarantine", "list", "--json").stdout.splitlines())
    assert held["recipient"] == CAROL

    site.run("quarantine", "release", held["id"])
    assert arrival(site, CAROL, message)[0] == "INBOX"
    assert [copies(site, user, message) for user in (ANN, CAROL)] == [1, 1]
    assert site.postfix.outgoing() == []


def test_doctor_finds_no_fault_and_proves_the_path(site):
    assert f"tagged as spam for {ANN}" in site.run("doctor", "--send-to", ANN).stdout
    assert site.dovecot.delivered(ANN, b"GTUBE")[0] == "Junk"


def test_mail_waits_while_the_filter_is_down(site, placement):
    message = spam(8)
    site.daemon.kill()
    try:
        if placement == "front":
            with pytest.raises(ConnectionRefusedError):
                site.postfix.send(message)
        elif placement in BEFORE_QUEUE:
            with pytest.raises(smtplib.SMTPException, match=r"\b451\b"):
                site.postfix.send(message)
        else:
            site.postfix.send(message)
            site.postfix.wait_for(
                lambda: [entry["queue_name"] for entry in site.postfix.queue()] == ["deferred"], "a deferral"
            )
    finally:
        site.daemon.start()
    if placement in BEFORE_QUEUE:
        site.postfix.send(message)
    site.postfix.flush()
    assert arrival(site, ANN, message)[0] == "Junk"
    assert copies(site, ANN, message) == 1
    assert site.postfix.outgoing() == []


def test_rules_for_a_misspelt_address_are_a_fault(site):
    original = site.config.read_text()
    append(site.config, f"  {UNKNOWN}: {{threshold: 0.99}}")
    try:
        assert re.search(f"fault +users: .*{UNKNOWN}", site.run("doctor", status=1).stdout)
    finally:
        site.config.write_text(original)
