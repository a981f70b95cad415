"""Sites as the common guides build them, each through init, connect.sh, real mail and disconnect.sh.

Every sender and user must see the same with the filter as without it, apart from the filing of spam.
Each site has several features, because a site takes seconds to set up.
"""

import grp
import itertools
import json
import os
import re
import smtplib
import sqlite3
from contextlib import ExitStack, closing

import pytest

from nbmilter.message.headers import as_arrived
from tests.rig.dovecot import PASSWORD
from tests.rig.installation import Installation, append
from tests.rig.mail import ham, message_id, spam
from tests.rig.milters import RSPAMD_DISLIKES, OpenDKIM, RspamdMilter
from tests.rig.network import PUBLIC, SECOND_PUBLIC, STRANGER, own_network
from tests.rig.packages import unpacked
from tests.rig.server import ACCOUNT, PATIENCE
from tests.rig.site import ANN, BOB, CAROL, DOMAIN, OUTSIDE, SENDER, UNKNOWN

CUSTOMER = "customer@elsewhere.test"
NUMBERS = itertools.count()
QUOTA_AND_ACL = {
    "2.3": "mail_plugins = acl quota\nplugin {\nacl = vfile\nquota = maildir\nquota_rule = *:storage=50K\n}",
    "2.4": "mail_plugins = acl quota\nacl_driver = vfile\nquota user {\nstorage_size = 50K\n}",
}
OWN_SIEVE = {
    "2.3": "protocol lmtp {\n  mail_plugins = sieve\n}\nplugin {\n  sieve_before = @\n}",
    "2.4": "protocol lmtp {\n  mail_plugins = sieve\n}\nsieve_script own {\n  type = before\n  path = @\n}",
}


def mail(site, message, to=ANN, *, client=OUTSIDE, host="127.0.0.1", submission=None):
    """Send a message, and return all that its sender and anyone else sees of it."""
    with smtplib.SMTP(host, submission or site.postfix.port, "pc.test", PATIENCE, (client, 0)) as smtp:
        if submission:
            smtp.login(BOB, PASSWORD)
        try:
            smtp.sendmail(BOB if submission else SENDER, [to], message)
        except smtplib.SMTPRecipientsRefused as refusal:
            return [f"refused {refusal.recipients[to][0]}"]
    site.postfix.drain()
    return whereabouts(site, message)


def whereabouts(site, message):
    seen = [
        f"{user.partition('@')[0]} {folder}"
        for user in (ANN, BOB, CAROL)
        for folder in ("INBOX", "Junk")
        for raw in site.dovecot.messages(user, folder)
        if message_id(message) in raw
    ]
    for raw in site.postfix.outgoing():
        if message_id(message) in raw:
            stamped = re.search(rb"(?im)^x-(spam-status|nbmilter)", raw)
            seen.append("bounce" if b"delivery-status" in raw else "sent, stamped" if stamped else "sent")
    return seen


def good(**details):
    return ham(next(NUMBERS), **details)


def junk(**details):
    return spam(next(NUMBERS), **details)


def stored(site, message, user=ANN):
    return site.dovecot.delivered(user, message_id(message))[1]


def connect(site, data_dir, placement=None):
    """Return what init and connect.sh print. The probe must have reached the service, and nobody else."""
    report = site.init(data_dir, placement)
    checks = site.script("connect.sh")
    assert re.search(r"ok +path: .* to the filter", checks)
    assert "sandbox" not in checks
    site.postfix.drain()
    assert not any(b"Tracer" in path.read_bytes() for path in site.dovecot.mail.glob("*/Maildir/**/new/*"))
    return report, checks


def disconnect(site, original):
    site.script("disconnect.sh")
    assert site.settings_of_servers() == original


def test_verified_recipients_quota_acl_and_opendkim_in_lmtp(new_trained_dir):
    with OpenDKIM() as dkim, ExitStack() as stack:
        main = f"""\
smtpd_milters = inet:127.0.0.1:{dkim.port}
virtual_mailbox_maps =
smtpd_recipient_restrictions = reject_unverified_recipient
unverified_recipient_reject_code = 550
address_verify_map =
address_verify_poll_delay = 1s"""
        site = stack.enter_context(Installation(main))
        append(site.dovecot.config, QUOTA_AND_ACL[site.dovecot.version])
        submission = site.add_submission()
        site.start_servers()

        def experience():
            return {
                "good": mail(site, good()),
                "unknown": mail(site, good(), f"{next(NUMBERS)}{UNKNOWN}"),
                "over quota": mail(site, good(body="a long line of minutes\n" * 4000)),
                "colleague": mail(site, junk(sender=BOB), submission=submission),
            }

        original, before = site.settings_of_servers(), experience()
        assert list(before.values()) == [["ann INBOX"], ["refused 550"], ["bounce"], ["ann INBOX"]]
        report, checks = connect(site, site.place(new_trained_dir()))
        assert report.startswith("Placement: lmtp")
        assert re.search(r"ok +recipients: ", checks)
        assert "folders can be read" in checks
        assert experience() == before
        assert mail(site, junk()) == ["ann Junk"]
        signed = junk(sender=BOB)
        mail(site, signed, submission=submission)
        assert re.search(rb"(?s)DKIM-Signature:.*\nReceived: .*ESMTPA", stored(site, signed))

        # Rules that no mail could meet are refused, be the name an alias or misspelt.
        settings = site.config.read_text()
        for name, status in ((f"sales@{DOMAIN}", 1), (f"anne@{DOMAIN}", 1), (ANN, 0)):
            site.config.write_text(f"{settings}users: {{{name}: {{threshold: 0.99}}}}\n")
            assert (name in site.run("serve", "--check", status=status).stderr) == bool(status)

        # Without the line for ACLs, as 0.1.0 wrote it, sync must not pass for having worked.
        ours = site.folder / "dovecot.conf"
        ours.write_text(re.sub(r".*userdb_acl_user.*\n", "", ours.read_text()))
        site.dovecot.restart()
        assert "may read no folder" in site.run("sync", status=1).output
        disconnect(site, original)


def test_sql_tables_transport_maps_and_opendkim_in_milter(new_trained_dir):
    with OpenDKIM() as dkim, Installation(f"smtpd_milters = inet:127.0.0.1:{dkim.port}") as site:
        postfix = site.postfix
        with closing(sqlite3.connect(postfix.etc / "mail.db")) as database, database:
            database.execute("CREATE TABLE entry (kind, name, value)")
            rows = [
                ("alias", f"sales@{DOMAIN}", ANN),
                ("transport", DOMAIN, f"lmtp:inet:127.0.0.1:{site.dovecot.lmtp_port}"),
            ]
            database.executemany(
                "INSERT INTO entry VALUES (?, ?, ?)", rows + [("user", user, "x") for user in (ANN, BOB)]
            )
        module = unpacked("postfix-sqlite").root / "usr/lib/postfix/postfix-sqlite.so"
        postfix.write("etc/dynamicmaps.cf", f"sqlite {module} dict_sqlite_open\n")
        for kind, name in {
            "alias": "virtual_alias",
            "user": "virtual_mailbox",
            "transport": "transport",
        }.items():
            query = f"SELECT value FROM entry WHERE kind = '{kind}' AND name = '%s'"
            table = postfix.write(f"etc/{kind}.cf", f"dbpath = {postfix.etc}/mail.db\nquery = {query}\n")
            os.chown(table, 0, grp.getgrnam("mail").gr_gid)  # as for one that holds a password
            table.chmod(0o640)
            append(postfix.etc / "main.cf", f"{name}_maps = proxy:sqlite:{table}")
        append(postfix.etc / "main.cf", "virtual_alias_domains =")
        site.start_servers()

        def experience():
            return {
                "alias": mail(site, good(), f"sales@{DOMAIN}"),
                "unknown": mail(site, good(), UNKNOWN),
                "a program's": mail(site, junk(), CUSTOMER, client="127.0.0.1"),
            }

        original, before = site.settings_of_servers(), experience()
        assert list(before.values()) == [["ann INBOX"], ["refused 550"], ["sent"]]
        data_dir = site.place(new_trained_dir())

        # An admin who insists on lmtp is stopped by the check, and is left as they were.
        site.init(data_dir, "lmtp")
        assert "past the filter" in site.script("connect.sh", status=1)
        assert site.settings_of_servers() == original

        report, checks = connect(site, data_dir, "milter")
        assert report.startswith("Placement: milter, because proxy:sqlite:")
        assert "Every table can be read" in checks
        assert "\nSupplementaryGroups=mail\n" in (site.folder / "nbmilter.service").read_text()
        assert experience() == before
        message = junk()
        assert mail(site, message, f"sales@{DOMAIN}") == ["ann Junk"]
        verifiers, rest = as_arrived(stored(site, message)).raw.split(b"\nFrom: ", 1)
        assert re.fullmatch(rb"Authentication-Results: mx\.example\.test;.*(\n\s.*)*", verifiers)
        assert b"From: " + rest == message.replace(b"\r\n", b"\n")

        # The tables work for root, so only a check inside the sandbox can see that the unit stops postmap.
        unit = site.folder / "nbmilter.service"
        unit.write_text(unit.read_text().replace(" AF_NETLINK", ""))
        site.systemctl("restart")
        assert re.search(r"fault +aliases: .*getifaddrs", site.command("doctor", status=1))
        disconnect(site, original)


@pytest.mark.parametrize("placement", ["lmtp", "milter"])
def test_static_userdb_behind_rspamd_while_nothing_has_been_learnt(placement):
    with RspamdMilter() as rspamd, Installation(f"smtpd_milters = inet:127.0.0.1:{rspamd.port}") as site:
        rule = site.dovecot.write(
            "sieve/own.sieve", 'require "fileinto"; if header :is "X-Spam" "Yes" { fileinto "Junk"; stop; }'
        )
        append(site.dovecot.config, OWN_SIEVE[site.dovecot.version].replace("@", str(rule)))
        site.use_static_userdb()
        site.start_servers()
        attached = "Content-Type: message/rfc822\n\nX-Spam: Yes\nSubject: old\n\ntext\n"

        def flagged(sender="shop@shop.example"):
            return good(subject=f"{RSPAMD_DISLIKES} {next(NUMBERS)}", sender=sender)

        original = site.settings_of_servers()
        assert [mail(site, flagged()), mail(site, good())] == [["ann Junk"], ["ann INBOX"]]
        report, _ = connect(site, site.folder.with_name("lessons"), placement)
        assert "earlier_filters" in report
        first = flagged()
        assert [mail(site, first), mail(site, good())] == [["ann Junk"], ["ann INBOX"]]
        assert b"X-Spam-Flag: YES" in stored(site, first)

        forged = good(headers="X-Spam: Yes\nX-Spam-Flag: YES\nx-spam-status : Yes\n")
        assert mail(site, forged) == ["ann INBOX"]
        assert not re.search(rb"(?i)x-spam[a-z -]*: yes", stored(site, forged))
        forwarding = good().partition(b"Content-Type")[0] + attached.replace("\n", "\r\n").encode()
        assert mail(site, forwarding) == ["ann INBOX"]
        assert stored(site, forwarding).endswith(attached.encode())

        site.command(
            "learn", "--user", ANN, "--ham", site.dovecot.write("rescued.eml", stored(site, first).decode())
        )
        site.postfix.wait_for(lambda: mail(site, flagged()) == ["ann INBOX"], "the rescue to count")
        assert [mail(site, flagged(), BOB), mail(site, flagged("other@shop.example"))] == [
            ["bob Junk"],
            ["ann Junk"],
        ]
        disconnect(site, original)


def test_several_addresses_and_a_bound_one_through_three_placements(new_trained_dir):
    main = f"""\
inet_interfaces = {PUBLIC}, {SECOND_PUBLIC}, 127.0.0.1
smtp_bind_address = {PUBLIC}
mynetworks = 127.0.0.1/32"""
    with own_network(), Installation(main) as site:
        master = site.postfix.etc / "master.cf"
        master.write_text(master.read_text().removeprefix("127.0.0.1:"))
        site.start_servers()

        def arrivals(make):
            return [mail(site, make(), client=STRANGER, host=host) for host in (PUBLIC, SECOND_PUBLIC)]

        original = site.settings_of_servers()
        site.init(site.place(new_trained_dir()), "content-filter")
        append(site.config, f"# Mine.\nusers: {{{CAROL}: {{quarantine: true, quarantine_threshold: 0.9}}}}")
        site.script("connect.sh")
        assert arrivals(good) + arrivals(junk) == [["ann INBOX"]] * 2 + [["ann Junk"]] * 2
        assert mail(site, junk(), CUSTOMER, client="127.0.0.1") == ["sent"]
        assert mail(site, held := junk(), CAROL, client=STRANGER, host=PUBLIC) == []

        report, _ = connect(site, site.data_dir, "front")
        assert "-nbmilter unix" in report
        assert "# Mine.\nusers:" in site.config.read_text()
        assert arrivals(good) + arrivals(junk) == [["ann INBOX"]] * 2 + [["ann Junk"]] * 2

        connect(site, site.data_dir, "content-filter-lmtp")
        assert mail(site, junk(), client=STRANGER, host=PUBLIC) == ["ann Junk"]
        site.systemctl("stop")
        on_hold, waiting = good(), good()
        site.postfix.send(on_hold)
        site.postfix.wait_for(lambda: "deferred" in str(site.postfix.queue()), "a deferral")
        site.postfix.run("postsuper", "-h", "ALL")
        site.postfix.send(waiting)
        site.postfix.wait_for(lambda: "deferred" in str(site.postfix.queue()), "a deferral")
        farewell = site.script("disconnect.sh")
        assert site.settings_of_servers() == original
        assert "Mail on hold stays" in farewell
        assert "Mail is still held" in farewell
        site.postfix.restart()  # so that it picks up what was requeued now, and not within a minute
        assert site.dovecot.delivered(ANN, message_id(waiting))[0] == "INBOX"
        site.postfix.drain()
        assert [entry["queue_name"] for entry in site.postfix.queue()] == ["hold"]
        site.command("quarantine", "release", json.loads(site.command("quarantine", "list", "--json"))["id"])
        assert site.dovecot.delivered(CAROL, message_id(held))[0] == "INBOX"


def test_upgrade_of_a_site_with_one_public_address_and_system_users(new_trained_dir):
    user = f"{ACCOUNT.pw_name}@{DOMAIN}"
    main = f"""\
inet_interfaces = {PUBLIC}
mydestination = {DOMAIN}
virtual_mailbox_domains =
virtual_alias_maps ="""
    with own_network(), Installation(main, "local unix - n n - - local", lmtp=False) as site:
        site.use_system_users()
        spool = site.postfix.subfolder("spool-of-accounts")
        append(site.postfix.etc / "main.cf", f"mail_spool_directory = {spool}\nhome_mailbox =")
        master = site.postfix.etc / "master.cf"
        master.write_text(master.read_text().removeprefix("127.0.0.1:"))
        site.start_servers()
        site.init(site.place(new_trained_dir()))
        settings = re.sub(
            r"  users_command: >-\n.*", f"  users: [{ACCOUNT.pw_name}]", site.config.read_text()
        )
        site.config.write_text(settings.replace("threshold: 0.9", "threshold: 0.95  # ours"))
        settings, original = site.config.read_text(), site.settings_of_servers()

        # The files as 0.1.0 wrote them.
        for name in ("connect.sh", "nbmilter.service"):
            text = (site.folder / name).read_text()
            (site.folder / name).write_text(re.sub(r" -o lmtp_bind_address6?=\S+| AF_NETLINK", "", text))
        checks = site.script("connect.sh", "--keep")
        assert re.search(rf"fault +path: .*deferred: .*{PUBLIC} is not among", checks)
        assert site.postfix.queue() == []
        waiting = junk()
        with smtplib.SMTP(PUBLIC, site.postfix.port, "pc.test", PATIENCE, (STRANGER, 0)) as smtp:
            smtp.sendmail(SENDER, [user], waiting)
        site.postfix.run("postconf", "-P", "nbmilter/unix/lmtp_data_done_timeout=900")
        site.postfix.run("postconf", "-e", "message_size_limit = 20000000")
        append(site.folder / "junk.sieve", "# ours")

        live = site.settings_of_servers()
        report = site.run("init").stdout
        assert re.search(r"\+nbmilter unix .*lmtp_bind_address=127.0.0.1.*lmtp_data_done_timeout=900", report)
        assert re.search(r"\+RestrictAddressFamilies=.* AF_NETLINK", report)
        assert "AF_NETLINK" not in (site.folder / "nbmilter.service").read_text()
        assert site.run("init").stdout == report

        # A check that fails leads back to the set-up that was in force, and not to none.
        (site.folder / "imap-password").chmod(0o644)
        assert "taken back" in site.script("connect.sh", status=1)
        assert site.settings_of_servers() == live
        assert "AF_NETLINK" not in (site.folder / "nbmilter.service").read_text()
        (site.folder / "imap-password").chmod(0o640)

        assert re.search(r"ok +path: ", site.script("connect.sh"))
        assert site.dovecot.delivered(ACCOUNT.pw_name, message_id(waiting))[0] == "Junk"
        assert site.config.read_text() == settings
        assert "# ours" in (site.folder / "junk.sieve").read_text()
        for_root = good()  # to whom Dovecot never delivers
        mail(site, for_root, f"root@{DOMAIN}", client=STRANGER, host=PUBLIC)
        assert message_id(for_root) in (spool / "root").read_bytes()
        assert "needs no change" in site.run("init", "--dry-run").stdout
        site.script("disconnect.sh")
        assert "message_size_limit = 20000000" in site.postfix.run("postconf", "-n")
        site.postfix.run("postconf", "-X", "message_size_limit")
        assert site.settings_of_servers() == original
