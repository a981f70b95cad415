"""Mailboxes that are not as they should be."""

from collections import Counter

import pytest
from imapclient import IMAPClient

from nbmilter.imap.client import connection
from nbmilter.imap.client.checks import check_logins
from tests.rig.mail import ham, message_id, spam


def make_unreadable(site, *messages):
    """As a restore from backup does when it leaves files with the wrong owner."""
    for path in (site.server.mail / site.user).glob("Maildir/.Junk/*/*"):
        if any(message_id(message) in path.read_bytes() for message in messages):
            path.chmod(0)


@pytest.mark.parametrize("first", [True, False], ids=["first sync", "later sync"])
def test_unreadable_messages_keep_no_other_from_teaching(site, first, caplog):
    if not first:
        site.sync()
    for number in range(5):
        site.put("Junk", spam(number))
        site.put("Archive", ham(number))
    make_unreadable(site, spam(0), spam(2))
    site.sync()
    assert Counter(site.lessons()) == {"spam junk": 3, "ham archived": 5}
    assert 'UID 3 in "Junk" cannot be read' in caplog.text
    site.put("Junk", spam(5))
    assert site.sync().lessons.total() == 1


def test_a_folder_of_unreadable_messages_is_reported_and_tried_again(synced, monkeypatch):
    monkeypatch.setattr(connection, "_MOST_UNREADABLE", 3)
    for number in range(4):
        synced.put("Junk", spam(number))
    synced.put("Archive", ham())
    make_unreadable(synced, *map(spam, range(4)))
    assert "cannot read the messages" in synced.sync(problems=1).problems[0]
    assert "cannot read the messages" in check_logins(synced.settings)[0]
    assert synced.lessons() == ["ham archived"]
    for path in (synced.server.mail / synced.user).glob("Maildir/.Junk/*/*"):
        path.chmod(0o600)
    assert synced.sync().lessons.total() == 4


def test_shared_folders_without_a_prefix_are_not_the_users_own(synced, monkeypatch):
    """Dovecot cannot be set up so. These are the namespaces of Cyrus."""
    monkeypatch.setattr(
        IMAPClient, "namespace", lambda _: ((("INBOX.", "."),), (("user.", "."),), (("", "."),))
    )
    synced.client.create_folder("INBOX.Spam")
    synced.put("INBOX.Spam", spam(1))
    synced.put("Archive", ham(1))
    synced.sync()
    assert synced.lessons() == ["spam junk"]
