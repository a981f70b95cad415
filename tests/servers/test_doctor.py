"""`nbmilter doctor` names each fault that is staged on a working site."""

import re
from contextlib import contextmanager

import pytest

from tests.rig.installation import Installation, append
from tests.rig.site import UNKNOWN


@pytest.fixture(scope="module")
def site(new_trained_dir):
    with Installation() as site:
        site.paste(site.init(new_trained_dir(), "front"))
        site.start_servers()
        site.start_daemon()
        yield site


@contextmanager
def edited(path, pattern, replacement):
    original = path.read_text()
    assert re.search(pattern, original)
    path.write_text(re.sub(pattern, replacement, original, count=1))
    try:
        yield
    finally:
        path.write_text(original)


def faults(site, *options):
    return dict(re.findall(r"(?m)^fault +([a-z ]+): +(.*)", site.run("doctor", *options, status=1).stdout))


def test_working_site_has_no_fault(site):
    assert {line.split()[0] for line in site.run("doctor").stdout.splitlines()} == {"ok"}


def test_open_relay_behind_the_front_proxy(site):
    with edited(site.postfix.etc / "master.cf", "=reject_unauth_destination", "=permit_mynetworks,reject"):
        site.postfix.restart()
        found = faults(site)
    site.postfix.restart()
    assert list(found) == ["open relay"]
    assert "reject_unauth_destination" in found["open relay"]


def test_postfix_that_trusts_the_whole_internet(site):
    with edited(site.postfix.etc / "main.cf", "mynetworks = .*", "mynetworks = 0.0.0.0/0"):
        assert "mynetworks trusts 0.0.0.0/0" in faults(site)["open relay"]


def test_dead_next_hop(site):
    site.postfix.stop()
    found = faults(site)
    site.postfix.start()
    assert list(found) == ["next hop"]
    assert "Start it" in found["next hop"]


def test_wrong_imap_password(site):
    with edited(site.folder / "imap-password", ".+", "a-wrong-password"):
        found = faults(site)
    assert list(found) == ["imap"]
    assert "password" in found["imap"]
    assert "a-wrong-password" not in found["imap"]


@pytest.mark.parametrize(
    ("name", "mode", "fix"), [("data", 0o755, "chmod 700"), ("password", 0o644, "chmod o=")]
)
def test_what_others_can_read(site, name, mode, fix):
    path = site.data_dir if name == "data" else site.folder / "imap-password"
    original = path.stat().st_mode
    path.chmod(mode)
    found = faults(site)
    path.chmod(original)
    assert list(found) == ["permissions"]
    assert f"{fix} {path}" in found["permissions"]


@pytest.mark.parametrize(("verifiers", "warned"), [("[]", True), ("[mx.example.test]", False)])
def test_allow_list_without_a_verifier(site, verifiers, warned):
    rules = f"users: {{ann@example.test: {{allow: [partner.example]}}}}\ntrusted_verifiers: {verifiers}\n"
    with edited(site.folder / "config.yaml", r"\A", rules):
        assert ("warning allow list" in site.run("doctor").stdout) == warned


def test_test_mail_to_an_unknown_user(site):
    assert "Name one of your users" in faults(site, "--send-to", UNKNOWN)["test mail"]


def test_site_that_was_never_connected(tmp_path):
    with Installation() as site:
        site.init(tmp_path / "data", "milter")
        done = site.run("doctor", status=1)
        assert "connect.sh" in faults(site)["postfix"]
        assert "systemctl start nbmilter" in done.stdout
        assert "it takes 50 good messages and 5 spam" in done.stdout
        assert not (tmp_path / "data").exists()


def test_verifier_that_runs_after_the_filter(tmp_path):
    with Installation() as site:
        site.paste(site.init(tmp_path / "data", "milter"))
        with edited(site.postfix.etc / "main.cf", "smtpd_milters = .*", r"\g<0>, inet:127.0.0.1:8891"):
            assert "last in smtpd_milters" in faults(site)["milter order"]


def test_transport_table_is_a_fault_only_where_it_leads_to_the_mailboxes(trained_dir):
    with Installation() as site:
        site.paste(site.init(trained_dir, "lmtp"))
        direct = f"lmtp:inet:127.0.0.1:{site.dovecot.lmtp_port}"
        table = site.postfix.write("etc/transport", f"/^ann@/ error:gone\n/^example.test$/ {direct}\n")
        append(site.postfix.etc / "main.cf", f"transport_maps = regexp:{table}")
        site.start_servers()
        site.start_daemon()
        assert re.search(r"ok +path: +A probe for (bob|carol)@", site.run("doctor").stdout)
        append(table, f"/^carol@/ {direct}")
        assert "carol@example.test" in faults(site)["path"]
