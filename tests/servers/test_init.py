"""`nbmilter init` and its scripts, on real servers."""

import subprocess
from contextlib import closing

import pytest

from nbmilter.config import load
from nbmilter.store import Store
from nbmilter.users.addresses import Users
from tests.rig.daemon import Daemon
from tests.rig.exim import Exim
from tests.rig.installation import Installation, append, printed_lines
from tests.rig.mail import ham, lessons, message_id, spam
from tests.rig.packages import tool
from tests.rig.server import free_port
from tests.rig.site import ANN, BOB

DKIM_MILTER = "smtpd_milters = inet:127.0.0.1:8891"


def lands_in(site, message):

    site.postfix.send(message, [BOB])
    return site.dovecot.delivered(BOB, message_id(message))[0]


def test_from_plain_servers_with_mail_in_them_to_spam_in_junk_and_back():
    with Installation(lmtp=False) as site:
        site.start_servers()
        with site.dovecot.login(ANN) as client:
            for message, is_spam in lessons():
                client.append("Junk" if is_spam else "Archive", message)
        before = site.settings_of_servers()

        assert site.init(site.folder.with_name("lessons")).startswith("Placement: lmtp")
        assert site.settings_of_servers() == before
        site.script("connect.sh")
        with closing(Store.open(load(site.config))) as store:
            site.dovecot.wait_for(lambda: store.ledger.head().calibration.trained, "the first sync")
        site.systemctl("restart")  # the new workers have those lessons for certain
        assert [lands_in(site, spam(1)), lands_in(site, ham(1))] == ["Junk", "INBOX"]

        assert "tagged as spam" in site.command("doctor", "--send-to", ANN)
        international = ham(2, subject="Grüße")
        site.postfix.send(international, [BOB], options=["BODY=8BITMIME"])
        site.postfix.run("sendmail", ANN, input=international)
        assert [site.dovecot.delivered(user, message_id(international))[0] for user in (ANN, BOB)] == [
            "INBOX"
        ] * 2

        site.script("disconnect.sh")
        assert site.settings_of_servers() == before


@pytest.mark.parametrize("placement", ["milter", "front"])
def test_connect_takes_its_changes_back_if_the_service_does_not_start(placement):
    with Installation("smtpd_milters = $non_smtpd_milters") as site:
        site.start_servers()
        before = site.settings_of_servers()
        site.init(site.folder.with_name("lessons"), placement)
        append(site.config, "treshold: 0.8")
        said = site.script("connect.sh", status=1)
        assert '"treshold" is not a setting' in said
        assert "taken back" in said
        assert site.settings_of_servers() == before


def test_scripts_in_any_order_leave_mail_flowing_and_the_admins_edits_alone():
    with Installation() as site:
        site.start_servers()
        before = site.settings_of_servers()
        site.init(site.folder.with_name("lessons"), "milter")
        site.script("connect.sh")
        theirs = f"{{ inet:127.0.0.1:{free_port()}, default_action=accept, connect_timeout=1s }}"
        ours = site.postfix.run("postconf", "-h", "smtpd_milters").strip()
        site.postfix.run("postconf", "-e", f"smtpd_milters = {theirs} {ours}")
        assert "smtpd_milters has changed" in site.script("connect.sh", status=1)
        site.script("disconnect.sh")
        assert site.postfix.run("postconf", "-h", "smtpd_milters").strip() == theirs
        site.postfix.run("postconf", "-X", "smtpd_milters")
        site.script("connect.sh")

        # A change is staged, and the set-up is disconnected: a failure must not bring that one back.
        site.init(site.data_dir, "lmtp")
        site.script("disconnect.sh")
        (site.folder / "imap-password").chmod(0o644)
        assert "taken back" in site.script("connect.sh", status=1)
        assert site.settings_of_servers() == before
        (site.folder / "imap-password").chmod(0o640)
        assert "virtual_transport leads to" in site.script("connect.sh")


@pytest.fixture
def site():
    with Installation() as site:
        yield site


def test_it_overwrites_nothing_of_the_admins(site, tmp_path):
    site.folder.mkdir()
    (site.folder / "junk.sieve").write_text("mine")
    done = site.run_init(tmp_path, status=1)
    assert "junk.sieve exists" in done.stderr
    assert {path.name: path.read_text() for path in site.folder.iterdir()} == {"junk.sieve": "mine"}


def test_secrets_are_neither_printed_nor_open_to_others(site, tmp_path):
    report = site.init(tmp_path)
    password = (site.folder / "imap-password").read_text().strip()
    assert password not in report
    readable = [path.read_text() for path in site.folder.iterdir() if path.stat().st_mode & 0o004]
    assert readable
    assert not any(password in text for text in readable)


def test_unit_passes_systemd_analyze(site, tmp_path):
    site.init(tmp_path)
    done = subprocess.run(
        [tool("systemd-analyze"), "verify", site.folder / "nbmilter.service"], capture_output=True
    )
    assert done.returncode == 0, done.stderr
    assert f"--config {site.config} serve" in (site.folder / "nbmilter.service").read_text()


def test_milter_goes_after_those_that_postfix_has(site, tmp_path):
    append(site.postfix.etc / "main.cf", DKIM_MILTER)
    assert printed_lines(site.init(tmp_path, "milter"), "Postfix, main.cf").startswith(
        f"{DKIM_MILTER} {{ inet:"
    )


def test_settings_follow_postfix_s_aliases_and_delimiter(site, tmp_path):
    append(site.postfix.etc / "main.cf", "recipient_delimiter = +-\nmydestination = localhost, $mydomain")
    site.init(tmp_path, "milter")
    settings = load(site.config)
    assert settings.aliases == (str(site.postfix.etc / "aliases"),)
    assert (settings.recipient_delimiter, settings.local_domains) == ("+", ("example.test", "localhost"))


def test_a_mailbox_with_postfix_s_delimiter_in_its_name_is_not_given_to_another_user(site, tmp_path):
    append(site.postfix.etc / "main.cf", "recipient_delimiter = -")
    report = site.run_init(tmp_path, "--next-hop", "unix:/run/dovecot/nbmilter-lmtp").stdout
    assert report.startswith("Placement: lmtp")
    assert "recipient_delimiter" not in report
    assert Users(load(site.config)).owner("ann-marie@example.test") == "ann-marie@example.test"

    append(site.postfix.etc / "main.cf", "virtual_transport = virtual")
    assert site.run_init(tmp_path, "--dry-run").stdout.startswith("Placement: milter")


@pytest.mark.parametrize(
    ("main", "options", "cause"),
    [
        (
            "content_filter = amavis:[127.0.0.1]:10024",
            ["--placement", "content-filter"],
            "content_filter set",
        ),
        (DKIM_MILTER, ["--placement", "proxy-filter"], "milters cannot see"),
        ("virtual_mailbox_domains =", ["--placement", "lmtp"], "does not deliver into Dovecot"),
        ("", ["--placement", "content-filter", "--next-hop", "0.0.0.0:10031"], "would trust whoever"),
        ("", ["--placement", "milter", "--listen", "0.0.0.0:10030"], "trusts whoever connects"),
        ("", ["--listen", "10030"], "not an address"),
        ("", ["--account", "a b"], "cannot go into service files"),
    ],
)
def test_what_would_harm_the_site_is_refused_in_one_line(site, tmp_path, main, options, cause):
    append(site.postfix.etc / "main.cf", main)
    done = site.run_init(tmp_path, *options, status=1)
    assert cause in done.stderr
    assert len(done.stderr.splitlines()) == 1
    assert not site.folder.exists()


def test_system_users_get_delivery_by_dovecot_unless_procmail_runs(site, tmp_path):
    site.use_system_users()
    append(site.postfix.etc / "main.cf", "virtual_mailbox_domains =\nmydestination = example.test")
    report = site.run_init(tmp_path, "--dry-run").stdout
    assert "mailbox_transport = nbmilter:" in report
    assert "auth_username_format" in report

    append(site.postfix.etc / "main.cf", "mailbox_command = procmail")
    report = site.run_init(tmp_path, "--dry-run").stdout
    assert report.startswith("Placement: milter")
    assert "stay in INBOX" in report
    assert not site.folder.exists()


def test_behind_postscreen_the_filter_is_set_on_its_smtpd(site, tmp_path):
    master = site.postfix.etc / "master.cf"
    screened = "inet n - n - 1 postscreen\nsmtpd pass - - n - - smtpd -o smtpd_helo_required=yes"
    master.write_text(master.read_text().replace("inet n - n - - smtpd", screened))
    entry = printed_lines(site.init(tmp_path, "proxy-filter"), "Postfix, master.cf")
    assert "smtpd pass - - n - - smtpd\n  -o smtpd_helo_required=yes\n  -o smtpd_proxy_filter=" in entry
    assert "postscreen" not in entry


def test_folder_with_other_files_is_not_given_to_the_service(site, tmp_path):
    (tmp_path / "thesis.tex").touch()
    assert "holds other files" in site.run_init(tmp_path, status=1).stderr


def test_exim_filters_with_the_printed_lines(site, trained_dir):
    options = ["--placement", "spamd", "--no-dovecot", "--listen", f"127.0.0.1:{free_port()}"]
    report = site.run_init(trained_dir, *options).stdout
    with Exim(printed_lines(report, "Exim, main"), printed_lines(report, "Exim, DATA")) as exim:
        with Daemon(site.config, "--workers", "1"):
            # With the last two, a sender could choose what of the message is learnt, or that nothing is.
            fields = "X-Spam-Flag: YES\nX-Nbmilter: client=192.0.2.1\nx-nbmilter-digest: 1\n"
            forged = ham(1, headers=fields)
            exim.send(forged)
            exim.send(spam(1))
        good, bad = (exim.delivered(ANN, message_id(message)) for message in (forged, spam(1)))
        assert b"X-Spam-Flag" not in good
        assert b"x-nbmilter" not in good.lower()
        assert b"X-Spam-Status: No" in good
        assert b"X-Spam-Flag: YES" in bad
        with pytest.raises(OSError, match="451"):
            exim.send(ham(2))
