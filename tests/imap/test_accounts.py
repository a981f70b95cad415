"""Logging in: lists of users, secrets, and the message for each thing that can be wrong."""

import logging
import shlex

import msgspec
import pytest

from nbmilter.config.imap import ImapSettings
from nbmilter.errors import NbmilterError
from nbmilter.imap.client.checks import check_logins, check_password
from nbmilter.imap.sweep import Sweep
from tests.rig.cache import Unavailable
from tests.rig.dovecot import MASTER, MASTER_PASSWORD, PASSWORD, Dovecot
from tests.rig.mail import spam
from tests.rig.server import free_port

NO_MASTER = {"master": None, "password_file": None, "users": None}


def test_users_come_from_a_list_a_file_and_a_command(site):
    second, third = next(site.server.unused), next(site.server.unused)
    listed = site.folder / "users"
    listed.write_bytes(f"\ufeff# staff\r\n\r\n{second.upper()}:{{PLAIN}}x::\r\n{site.user}\r\n".encode())
    site.configure(users_file=str(listed), users_command=f"echo {third}")
    assert site.sync().synced == 3
    assert {each.owner for each in site.engine.store.sync.status()} == {site.user, second, third}


def test_doveadm_can_list_the_users(site):
    with Dovecot() as small:
        doveadm = shlex.join(map(str, [small.package.program("doveadm"), "-c", small.config, "user", "*"]))
        site.configure(users=None, users_command=doveadm, port=small.imap_port, security="none")
        assert site.sync().synced == 3


@pytest.mark.parametrize("source", ["password_env", "password_file"])
def test_a_single_account_teaches_as_its_user(site, source, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("SECRET", PASSWORD)
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(site.folder))
    (site.folder / "SECRET").write_bytes(f"\ufeff{PASSWORD}\r\n".encode())
    site.configure(**NO_MASTER, accounts=[{"login": site.user, "user": "Ann@Example.test", source: "SECRET"}])
    site.put("Junk", spam())
    site.sync()
    site.user = "ann@example.test"
    assert site.lessons() == ["spam junk"]
    assert PASSWORD not in caplog.text and "Subject" not in caplog.text


def test_an_account_whose_user_also_forwards_does_not_teach_as_the_admin(site, monkeypatch):
    monkeypatch.setenv("SECRET", PASSWORD)
    login, site.user = site.user, "ann@example.test"
    (site.folder / "virtual").write_text(f"{site.user} {site.user}, copy@elsewhere.test\n")
    account = {"login": login, "user": site.user, "password_env": "SECRET"}
    site.configure({"aliases": [str(site.folder / "virtual")]}, **NO_MASTER, accounts=[account])
    site.put("Junk", spam())
    site.sync()
    assert site.lessons() == ["spam junk"]
    assert check_password(site.settings, login, PASSWORD) == site.user


def test_a_command_supplies_an_oauth2_token(site):
    # Dovecot checks a bearer token against the passdb, where the password stands in for it.
    with Dovecot("auth_mechanisms = xoauth2", users=[site.user]) as server:
        if server.version != "2.3":
            raise Unavailable("Dovecot 2.4 checks tokens only against an OAuth2 server")
        account = {"login": site.user, "token_command": f"echo {PASSWORD}"}
        site.configure(**NO_MASTER, port=server.imap_port, security="none", accounts=[account])
        assert site.sync().synced == 1
        assert "method=XOAUTH2" in server.log


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"authority": None}, "is not trusted"),
        ({"authority": "/no/such.pem"}, "cannot read certificates from /no/such.pem"),
        ({"password_file": "/no/such"}, "cannot read the password_file /no/such"),
        ({"password_file": None, "password_env": "NOT_SET"}, "the variable NOT_SET should hold the secret"),
        ({"port": "closed"}, "cannot connect to localhost"),
        ({"port": "plain"}, "Check `host`, `port` and `security`"),
        ({"port": "plain", "security": "starttls", "authority": None}, "is not trusted"),
    ],
)
def test_a_failure_names_the_account_and_the_cause(site, change, cause):
    ports = {"closed": free_port(), "plain": site.server.imap_port, None: site.server.imaps_port}
    site.configure(**change | {"port": ports[change.get("port")]})
    [problem] = site.sync(problems=1).problems
    assert problem.startswith(f"IMAP account {site.user}: ") and cause in problem
    assert cause in site.status().error
    assert check_logins(site.settings) == [problem]


def test_a_missing_folder_is_named_while_the_others_teach(site):
    site.configure(folders={"ham": "Good"})
    site.put("Junk", spam())
    assert 'there is no folder "Good"' in site.sync(problems=1).problems[0]
    assert site.lessons() == ["spam junk"]


def test_a_failing_list_of_users_is_reported(site):
    site.configure(users_command="ls /no/such")
    assert "Cannot list the IMAP users: ls failed with status 2" in site.sync(problems=1).problems[0]


def test_a_failing_account_backs_off_and_holds_up_no_other(site):
    site.configure(users=["gone@example.test", site.user])
    site.put("Junk", spam())
    [problem] = site.sync(problems=1).problems
    assert "gone@example.test: the server has no such user" in problem
    assert site.lessons() == ["spam junk"]
    resting = Sweep(site.engine, site.engine.store).run(back_off=True)
    assert (resting.synced, resting.problems) == (1, [])
    site.days_later = 1
    assert Sweep(site.engine, site.engine.store).run(back_off=True).problems == [problem]


def test_a_wrong_master_password_is_not_tried_for_every_user(site):
    (site.folder / "password").write_text("mistyped\n")
    site.configure(users=[f"user{number}@example.test" for number in range(30)])
    problems = site.sync(problems=30).problems
    assert all(f"Check the password of the master login {MASTER}" in each for each in problems)
    assert "mistyped" not in "".join(problems)
    assert sum(each.failures for each in site.engine.store.sync.status()) < 8


def test_a_users_password_is_checked_by_the_server(site):
    assert check_logins(site.settings) == []
    assert check_password(site.settings, site.user.upper(), PASSWORD) == site.user
    assert check_password(site.settings, site.user, "wrong") is None
    assert check_password(site.settings, f"{site.user}*{MASTER}", MASTER_PASSWORD) is None
    assert check_password(site.settings, site.user, f"{PASSWORD}\r\nx LOGOUT") is None
    site.configure(port=free_port())
    with pytest.raises(NbmilterError, match="cannot connect"):
        check_password(site.settings, site.user, PASSWORD)


def test_a_server_that_ignores_domains_does_not_make_a_user_their_namesake_elsewhere(site):
    bare = {"2.3": "auth_username_format = %Ln", "2.4": "auth_username_format = %{user | username | lower}"}
    with Dovecot(bare, users=["ann"]) as server:
        site.configure(
            {"local_domains": ["example.test"]}, port=server.imap_port, security="none", users=["ann"]
        )
        logins = ("ann", "ann@example.test", "ann@elsewhere.test")
        found = [check_password(site.settings, login, PASSWORD) for login in logins]
        server.kill()
    assert found == ["ann@example.test", "ann@example.test", None]


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"host": "imap.example.test", "security": "none"}, "in the clear"),
        ({"host": "localhost:993"}, "give the port as `port`"),
        ({"master": "learner"}, "needs one of password_file and password_env"),
        ({"users": ["ann"]}, "belongs to a master login"),
        ({"accounts": [{"login": "ann"}]}, "ann needs one of"),
    ],
)
def test_unsafe_or_incomplete_settings_are_refused(values, cause):
    with pytest.raises(msgspec.ValidationError, match=cause):
        msgspec.convert(values, ImapSettings)
