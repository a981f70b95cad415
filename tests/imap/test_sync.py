"""First and later syncs of real mailboxes, and what happens when they are cut short."""

import threading
from collections import Counter
from contextlib import contextmanager

import pytest
import yaml
from click.testing import CliRunner

from nbmilter.cli import cli
from nbmilter.engine import Engine
from nbmilter.imap import service, visit
from nbmilter.imap.client.connection import session
from nbmilter.imap.sweep import Sweep
from tests.rig.dovecot import Dovecot
from tests.rig.mail import ham, spam
from tests.rig.server import wait_for


def fill(site, count):
    site.client.multiappend("Junk", [spam(number) for number in range(count)])
    site.client.multiappend("Archive", [ham(number) for number in range(count)])


def command(site, *arguments):
    config = site.folder / "config.yaml"
    config.write_text(yaml.safe_dump(site.others | {"imap": site.imap}))
    return CliRunner().invoke(cli, ["--config", str(config), *arguments])


class Downloads:
    """Opens real sessions and counts the messages fetched. It cuts the line after `limit` of them."""

    def __init__(self, limit=None):
        self.count, self._limit = 0, limit

    @contextmanager
    def __call__(self, account):
        with session(account) as mailbox:
            fetch = mailbox.fetch

            def counting(uids, *, content):
                if self._limit is not None and self.count >= self._limit:
                    mailbox._client.socket().shutdown(2)
                stored = fetch(uids, content=content)
                self.count += len(stored) * content
                return stored

            mailbox.fetch = counting
            yield mailbox


def test_first_sync_trains_a_new_site_and_says_how_well_it_does(site):
    fill(site, 70)
    preview = command(site, "sync", "--dry-run")
    assert preview.output == "Would teach 70 spam (70 junk) and 70 ham (70 archived) from 1 account.\n"
    assert site.lessons() == site.engine.store.sync.status() == []

    result = command(site, "sync")
    assert result.exit_code == 0
    assert "Learnt 70 spam (70 junk) and 70 ham (70 archived) from 1 account." in result.output
    assert "caught 7 of 7 spam and tagged 0 of 7 ham" in result.output
    assert Counter(site.lessons()[:10]) == {"spam junk": 5, "ham archived": 5}
    assert command(site, "sync").output == "Learnt 0 spam and 0 ham from 1 account.\n"


def test_spam_that_was_opened_and_left_does_not_move_a_model_that_knows_better(site):
    fill(site, 60)
    site.put("INBOX", spam(100), "\\Seen", tagged=False)
    site.sync()
    before = site.engine.check(spam(101)).score
    site.days_later = 4
    site.sync()
    assert site.lessons()[-1] == "ham read"
    assert site.engine.check(spam(101)).score == before


def test_first_sync_is_bounded_and_takes_both_classes_from_one_period(site):
    site.configure(first_sync=10)
    for number in range(8):
        site.put("Junk", spam(number), days_ago=3 * number)
        site.put("Archive", ham(number), days_ago=3 * number)
        site.put("Archive", ham(100 + number), days_ago=200 + 300 * number)
    site.sync()
    assert Counter(site.lessons()) == {"spam junk": 5, "ham archived": 5}
    assert not site.engine.forget([ham(100 + number) for number in range(8)], preview=True)
    site.move("Junk", "INBOX")  # those that it passed over can still be rescued
    site.sync()
    assert Counter(site.lessons()) == {"ham moved": 8, "ham archived": 5}


def test_a_sync_changes_no_mailbox_and_fetches_only_what_changed(site):
    fill(site, 5)
    site.put("INBOX", ham(50))
    items = ["MESSAGES", "RECENT", "UNSEEN", "UIDNEXT", "HIGHESTMODSEQ"]
    before = [site.client.folder_status(name, items) for name in ("INBOX", "Junk", "Archive")]
    site.sync()
    assert [site.client.folder_status(name, items) for name in ("INBOX", "Junk", "Archive")] == before
    site.sync(opener=(unchanged := Downloads()))
    site.put("Junk", spam(50))
    site.sync(opener=(changed := Downloads()))
    assert (unchanged.count, changed.count) == (0, 1)


@pytest.mark.parametrize("first", [True, False], ids=["first sync", "later sync"])
def test_a_dropped_connection_loses_and_doubles_nothing(site, first, monkeypatch):
    monkeypatch.setattr(visit, "_BATCH", 10)
    if not first:
        site.sync()
    fill(site, 20)
    [problem] = site.sync(opener=Downloads(limit=20), problems=1).problems
    assert site.user in problem and "was lost" in problem
    assert len(site.lessons()) == 20
    site.sync(opener=(rest := Downloads()))
    assert Counter(site.lessons()) == {"spam junk": 20, "ham archived": 20}
    assert rest.count == 20
    assert site.status().error == ""


def test_a_crash_between_teaching_and_saving_doubles_nothing(synced, monkeypatch):
    synced.put("INBOX", spam(), tagged=False)
    synced.move("INBOX", "Junk")
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(synced.engine.store.sync, "save", lambda *_: exit())
        synced.sync()
    assert synced.lessons() == ["spam moved"]
    assert not synced.sync().lessons
    assert synced.lessons() == ["spam moved"]


@pytest.mark.parametrize("moment", ["open", "fetch"])
@pytest.mark.parametrize(("here", "there"), [("INBOX", "Junk"), ("Junk", "INBOX")])
def test_a_move_in_the_middle_of_a_sync_is_still_a_correction(synced, moment, here, there):
    @contextmanager
    def overtaken(account):
        with session(account) as mailbox:
            original = getattr(mailbox, moment)

            def late(*arguments, **options):
                if options.get("content", True) and synced.everything_in(here):
                    synced.move(here, there)
                return original(*arguments, **options)

            setattr(mailbox, moment, late)
            yield mailbox

    synced.put(here, spam(), tagged=here == "Junk")
    synced.sync(opener=overtaken)
    synced.sync()
    assert synced.lessons() == ["spam moved" if there == "Junk" else "ham moved"]


def test_a_rebuilt_mailbox_is_read_again_and_nothing_is_doubled_or_missed(site):
    site.put("Junk", spam(1))
    site.put("Junk", spam(2), tagged=True)
    site.put("Archive", ham(2), days_ago=900)
    site.put("Archive", ham(1))
    site.put("INBOX", spam(3), tagged=False)
    site.sync()
    validity = site.client.folder_status("Junk", ["UIDVALIDITY"])
    site.move("INBOX", "Junk")
    site.put("Junk", spam(4))
    site.client.logout()
    for path in (site.server.mail / site.user / "Maildir").rglob("dovecot*"):
        if "uidvalidity" not in path.name:
            path.unlink()
    site.client = site.server.login(site.user)
    assert site.client.folder_status("Junk", ["UIDVALIDITY"]) != validity
    assert site.sync().lessons.total() == 2
    assert sorted(site.lessons()) == ["ham archived", "spam junk", "spam junk", "spam moved"]


def test_renaming_junk_or_archive_teaches_nothing_new(site):
    site.client.create_folder("Spam")
    site.put("Spam", spam(1))
    site.put("Spam", spam(2), tagged=True)
    site.sync()
    site.client.rename_folder("Spam", "Junk E-mail")
    site.sync()
    assert site.lessons() == ["spam junk"]


def test_a_large_message_is_learnt_from_its_start_under_its_own_identity(synced):
    large = spam(body="padding that goes on and on\n" * 40_000)
    synced.put("Junk", large)
    synced.sync()
    assert len(synced.engine.forget([large], preview=True)) == 1


def test_a_server_without_extensions_works(site):
    with Dovecot("imap_capability = IMAP4rev1 MOVE UNSELECT", users=[site.user]) as plain:
        site.client.logout()
        site.client = plain.login(site.user)
        site.configure(port=plain.imap_port, security="starttls", authority=str(plain.certificates.authority))
        site.sync()
        site.put("INBOX", ham(), tagged=False)
        site.put("Archive", spam(), tagged=False)
        site.sync()
        site.flag("INBOX", "\\Seen", "\\Answered")
        site.move("Archive", "Junk")
        site.sync()
        assert site.lessons() == ["ham answered", "spam moved"]


def test_the_service_learns_until_it_is_stopped(site):
    site.configure(interval=0.1)
    stop = threading.Event()
    thread = threading.Thread(target=service.run, args=(site.engine, site.engine.store, stop))
    thread.start()
    try:
        wait_for(lambda: any(each.synced for each in site.engine.store.sync.status()), "the first sync")
        site.put("Archive", ham())
        wait_for(lambda: site.lessons() == ["ham archived"], "the lesson")
    finally:
        stop.set()
        thread.join()


def test_one_host_at_a_time_syncs_an_account_and_another_takes_over(site, postgresql):
    site.configure({"database": postgresql.new_database()})
    site.sync()
    site.configure({"data_dir": str(site.folder / "other host")})
    site.put("Junk", spam())
    with Engine(site.settings) as other:
        assert Sweep(other, other.store).run().elsewhere == 1
        assert site.lessons() == []
        with other.store.database.transaction():
            other.store.database.execute("UPDATE leases SET until = until - 1000")
        assert Sweep(other, other.store).run().synced == 1
    assert site.lessons() == ["spam junk"]
