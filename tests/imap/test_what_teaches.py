"""What a user does in a real mailbox, and the lesson that comes of it."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from email import message_from_bytes
from email.message import EmailMessage
from email.policy import SMTP

import pytest

from nbmilter.engine.engine import GTUBE
from nbmilter.filter.gate import Gate
from nbmilter.message.envelope import Envelope, Recipient
from tests.rig.mail import ham, spam

SEEN, ANSWERED, DELETED = "\\Seen", "\\Answered", "\\Deleted"
either_way = pytest.mark.parametrize("seen_first", [True, False], ids=["seen first", "between two syncs"])


@either_way
def test_moving_into_junk_is_a_correction(synced, seen_first):
    synced.put("INBOX", spam(), tagged=False)
    if seen_first:
        synced.sync()
    synced.move("INBOX", "Junk")
    synced.sync()
    assert synced.lessons() == ["spam moved"]


@either_way
@pytest.mark.parametrize("folder", ["INBOX", "Archive"])
def test_a_rescue_from_junk_is_a_correction(synced, seen_first, folder):
    synced.put("Junk", ham(), tagged=True)
    if seen_first:
        synced.sync()
    synced.move("Junk", folder)
    synced.sync()
    assert synced.lessons() == ["ham moved"]


def test_a_rescue_by_way_of_trash_counts(synced):
    synced.put("Junk", ham(), tagged=True)
    for source, target in (("Junk", "Trash"), ("Trash", "INBOX")):
        synced.sync()
        synced.move(source, target)
    synced.sync()
    assert synced.lessons() == ["ham moved"]


def test_old_mail_that_was_never_synced_is_a_correction_when_moved(site):
    site.put("INBOX", spam(), days_ago=100)
    site.sync()
    site.move("INBOX", "Junk")
    site.sync()
    assert site.lessons() == ["spam moved"]


def test_many_old_messages_are_corrections_when_moved_but_not_when_imported(site):
    for number in range(25):
        site.put("INBOX", spam(number), days_ago=100)
    site.sync()
    site.move("INBOX", "Junk")
    site.sync()
    for number in range(25, 50):
        site.put("Junk", spam(number), days_ago=100)
    site.sync()
    assert site.lessons() == ["spam moved"] * 25 + ["spam junk"] * 25


def test_a_client_that_copies_and_marks_deleted_has_moved(synced):
    synced.put("Junk", ham(), tagged=True)
    synced.client.copy(synced.everything_in("Junk"), "INBOX")
    synced.flag("Junk", DELETED)
    synced.sync()
    assert synced.lessons() == ["ham moved"]


@pytest.mark.parametrize("tagged", [True, False])
def test_moving_back_and_forth_counts_once_under_the_last_label(synced, tagged):
    here, there = ("Junk", "INBOX") if tagged else ("INBOX", "Junk")
    synced.put(here, spam(), tagged=tagged)
    for _ in range(3):
        synced.sync()
        synced.move(here, there)
        here, there = there, here
        synced.sync()
        assert synced.lessons() == ["spam moved" if here == "Junk" else "ham moved"]


def test_a_second_delivery_of_reported_spam_is_no_rescue(synced):
    synced.put("INBOX", spam(), tagged=False)
    synced.move("INBOX", "Junk")
    synced.sync()
    synced.put("INBOX", spam(), tagged=False)
    synced.sync()
    assert synced.lessons() == ["spam moved"]


def test_answering_and_archiving_teach_ham(synced):
    synced.put("INBOX", ham(1), tagged=False)
    synced.sync()
    synced.flag("INBOX", SEEN, ANSWERED)
    synced.sync()
    synced.put("Archive", ham(2), tagged=False)
    synced.sync()
    assert synced.lessons() == ["ham answered", "ham archived"]


def test_mail_is_weak_ham_some_days_after_it_was_read(synced):
    synced.put("INBOX", ham(), tagged=False)
    synced.sync()
    synced.days_later = 5
    synced.flag("INBOX", SEEN)
    for synced.days_later, lessons in ((5, []), (7, []), (9, ["ham read"])):
        synced.sync()
        assert synced.lessons() == lessons
    synced.move("INBOX", "Junk")
    synced.sync()
    assert synced.lessons() == ["spam moved"]


def test_mail_that_is_unread_or_doubted_or_deleted_is_not_ham(synced):
    synced.put("INBOX", spam(0), SEEN, tagged=False)
    synced.sync()
    synced.move("INBOX", "Trash")
    synced.put("INBOX", spam(1), tagged=False)
    synced.put("INBOX", spam(2), SEEN, "$Junk", tagged=False)
    synced.put("INBOX", spam(3), SEEN, DELETED, tagged=False)
    synced.put("INBOX", spam(4), SEEN, tagged=True)
    for synced.days_later in (0, 10):
        synced.sync()
    assert synced.lessons() == []


def test_a_tag_that_exim_wrote_for_us_is_known_from_the_log(synced):
    raw = spam(body=GTUBE.decode())

    async def filter_it():
        gate, stop = Gate(synced.engine, synced.engine.store), asyncio.Event()
        gate.record(await gate.judge(raw, Envelope(sender="", recipients=(Recipient(synced.user),))))
        stop.set()
        await gate.run(stop)

    with ThreadPoolExecutor(1) as thread:  # another test's browser may hold this thread's loop
        thread.submit(asyncio.run, filter_it()).result()
    synced.put("Junk", b"X-Spam-Flag: YES\r\n" + raw)
    synced.sync()
    assert synced.lessons() == []
    synced.move("Junk", "INBOX")
    synced.sync()
    assert synced.lessons() == ["ham moved"]


def test_our_own_filing_teaches_only_once_it_was_read_and_left(synced):
    synced.put("Junk", spam(), tagged=True)
    for synced.days_later in (0, 10):
        synced.sync()
    assert synced.lessons() == []
    synced.flag("Junk", SEEN)
    for synced.days_later in (10, 14):
        synced.sync()
    assert synced.lessons() == ["spam read"]


def test_without_a_sieve_rule_tagged_mail_in_inbox_is_no_rescue(synced):
    synced.put("INBOX", spam(1), tagged=True)
    synced.sync()
    synced.move("INBOX", "Junk")  # as a mail client's rule would
    synced.move("Junk", "Trash")
    synced.put("INBOX", spam(2), tagged=True)
    synced.sync()
    synced.move("INBOX", "Junk")
    synced.sync()
    assert synced.lessons() == []


def test_another_filters_filing_is_spam_but_no_correction(synced):
    synced.put("Junk", spam(headers="X-Spam-Flag: YES\n"))
    synced.sync()
    assert synced.lessons() == ["spam junk"]


def test_spamassassins_report_is_unwrapped(synced):
    original = spam()
    synced.put(
        "Junk",
        b"Subject: *****SPAM*****\r\nX-Spam-Checker-Version: SpamAssassin 4.0.0\r\nX-Spam-Flag: YES\r\n"
        b'Content-Type: multipart/mixed; boundary="----------=_1"\r\n\r\nMulti-part.\r\n\r\n'
        b"------------=_1\r\nContent-Type: text/plain\r\n\r\nSpam detection software found this.\r\n"
        b"------------=_1\r\nContent-Type: message/rfc822; x-spam-type=original\r\n\r\n"
        + original
        + b"\r\n------------=_1--\r\n",
    )
    synced.sync()
    assert len(synced.engine.forget([original])) == 1


def test_trash_teaches_nothing_and_undoes_nothing(synced):
    synced.put("Junk", spam(1))
    synced.sync()
    synced.put("Junk", spam(2), tagged=True)
    synced.move("Junk", "Trash")
    synced.flag("Trash", SEEN)
    for synced.days_later in (0, 10):
        synced.sync()
    assert synced.lessons() == ["spam junk"]


def test_digests_local_mail_and_other_peoples_folders_teach_nothing(synced):
    submitted = (
        "Received: from laptop (unknown [192.0.2.9])\n\tby mx.example.test (Postfix) with ESMTPSA id 1\n"
    )
    cron = "Received: by mx.example.test (Postfix, from userid 0) id 2\n"
    for number, headers in enumerate((submitted, cron, "X-Nbmilter-Digest: 1\n")):
        synced.put("Archive", ham(number, headers=headers))
    synced.client.create_folder("Public.Junk")
    for folder in ("Public.Junk", "Sent", "Drafts"):
        synced.put(folder, ham(9), SEEN, ANSWERED)
    synced.sync()
    assert synced.lessons() == []


def test_outside_mail_cannot_pass_for_local_mail(synced):
    forged = "Received: from a (a [192.0.2.9]) by b with ESMTPSA id 1\n"
    outside = "Received: from x (x [192.0.2.7]) by mx.example.test (Postfix) with ESMTP id 3\n"
    synced.put("Junk", spam(1, headers=outside + forged))
    synced.put("Junk", spam(2, headers=forged), tagged=False)
    synced.put(
        "Junk", spam(3, headers="Received: by mx.example.test (Postfix, from userid 99) id 4\n" + outside)
    )
    synced.sync()
    assert synced.lessons() == ["spam junk"] * 3


def test_dedicated_folders_teach_whatever_is_in_them(site):
    site.configure(folders={"spam": "Teach/Bad", "ham": ["teach/good"]})
    for folder, raw in (("Teach.Bad", spam()), ("Teach.Good", ham())):
        site.client.create_folder(folder)
        site.put(folder, raw, days_ago=900, tagged=True)
    site.sync()
    assert sorted(site.lessons()) == ["ham folder", "spam folder"]


@pytest.mark.parametrize("name", ["Junk E-mail", "INBOX.Spam", "Courrier indésirable"])
def test_junk_is_found_by_name_with_no_setting(synced, name):
    synced.put("INBOX", spam(), tagged=False)
    synced.client.create_folder(name)
    synced.move("INBOX", name)
    synced.sync()
    assert synced.lessons() == ["spam moved"]


def test_learning_can_be_switched_off_for_a_user(site):
    site.configure({"users": {site.user: {"learn": False}}})
    site.put("Junk", spam())
    assert site.sync().synced == 0
    assert site.lessons() == []


def test_a_forgotten_lesson_is_not_taught_again(site):
    site.put("Junk", spam())
    site.sync()
    assert len(site.engine.forget(user=site.user)) == 1
    site.engine.store.sync.reset()
    assert site.sync().first_synced == 1
    assert site.lessons() == []


def test_a_mailbox_that_forwards_still_teaches_as_its_owner(site):
    (site.folder / "virtual").write_text(f"{site.user} {site.user}, copy@elsewhere.test\n")
    site.configure({"aliases": [str(site.folder / "virtual")]})
    site.put("Junk", spam())
    site.sync()
    assert site.lessons() == ["spam junk"]


@pytest.mark.parametrize(
    ("source", "target", "tagged", "label"),
    [
        ("INBOX", "Learn spam", False, "spam"),
        ("INBOX", "Junk", False, "spam"),
        ("Junk", "Learn ham", True, "ham"),
        ("Junk", "Archive", True, "ham"),
    ],
)
def test_a_message_on_both_sides_teaches_by_where_a_person_copied_it(site, source, target, tagged, label):
    if target.startswith("Learn"):
        site.client.create_folder(target)
    site.put(source, spam(), tagged=tagged)
    site.client.copy(site.everything_in(source), target)
    site.client.unselect_folder()
    site.sync()
    assert [lesson.split()[0] for lesson in site.lessons()] == [label]
    site.server.run("doveadm", "mailbox", "update", "-u", site.user, "--uid-validity", "7", source)
    site.sync()
    assert [lesson.split()[0] for lesson in site.lessons()] == [label]


@pytest.mark.parametrize("name", ["Wheelie bin", "Odstraněná pošta"])
def test_deleting_spam_into_a_folder_that_we_do_not_know_teaches_nothing(synced, name):
    synced.client.create_folder(name)
    synced.put("Junk", spam(1), SEEN, tagged=True)
    synced.sync()
    synced.put("Junk", spam(2), SEEN, tagged=True)  # it comes and goes between two passes
    synced.put("INBOX", spam(3), SEEN, tagged=False)
    for folder in ("Junk", "INBOX"):
        synced.move(folder, name)
    for synced.days_later in (0, 10, 11):
        synced.sync()
    assert synced.lessons() == []


def test_a_rescue_by_way_of_an_unknown_folder_counts(synced):
    synced.client.create_folder("Projects")
    synced.put("Junk", ham(1), tagged=True)
    for source, target in (("Junk", "Projects"), ("Projects", "INBOX")):
        synced.sync()
        synced.move(source, target)
    synced.sync()
    assert synced.lessons() == ["ham moved"]


def test_mail_that_was_delivered_to_a_users_own_folder_and_read_there_is_good(synced):
    synced.client.create_folder("Lists")
    synced.put("Lists", ham(1), tagged=False)
    synced.sync()
    synced.flag("Lists", SEEN)
    for synced.days_later in (0, 10):
        synced.sync()
    assert synced.lessons() == ["ham read"]


@pytest.mark.parametrize(
    ("name", "taught"), [("Nevyžiadaná pošta", ["spam moved"]), ("垃圾箱", ["spam moved"]), ("Yuck", [])]
)
def test_read_spam_that_is_moved_to_an_unmarked_junk_folder_is_never_ham(synced, name, taught):
    synced.client.create_folder(name)
    synced.put("INBOX", spam(1), SEEN, tagged=False)
    synced.sync()
    synced.move("INBOX", name)
    for synced.days_later in (0, 10, 11):
        synced.sync()
    assert synced.lessons() == taught


@pytest.mark.parametrize("tagged", [True, None])
def test_moving_mail_from_the_sites_own_machine_counts(synced, tagged):
    cron = "Received: by mx.example.test (Postfix, from userid 0) id 2\n"
    synced.put("Junk", ham(1, headers=cron), tagged=tagged)
    synced.sync()
    synced.move("Junk", "INBOX")
    synced.sync()
    assert synced.lessons() == ["ham moved"]


def wrapped(messages, sender, headers=""):
    wrapper = EmailMessage(SMTP)
    wrapper["From"], wrapper["Subject"] = sender, "Fwd: these got through"
    wrapper.set_content("See attached.")
    for number, raw in enumerate(messages):
        if number % 2:
            wrapper.add_attachment(raw, maintype="application", subtype="octet-stream", filename="it.eml")
        else:
            wrapper.add_attachment(message_from_bytes(raw, policy=SMTP))
    return headers.encode() + wrapper.as_bytes()


@pytest.mark.parametrize("headers", ["", "Received: from pc by mx.example.test with ESMTPSA id 1\r\n"])
def test_each_message_that_a_colleague_forwards_to_a_teaching_folder_is_a_lesson(synced, headers):
    messages = [spam(number, body="filler text\n" * 10_000) for number in range(4)]  # past the usual download
    synced.client.create_folder("Learn Spam")
    synced.put("Learn Spam", wrapped(messages, "bob@example.test", headers))
    synced.sync()
    assert synced.lessons() == ["spam folder"] * 4
    assert len(synced.engine.forget(messages, preview=True)) == 4


def test_what_a_stranger_attached_to_their_spam_is_no_lesson(synced):
    synced.client.create_folder("Learn Spam")
    synced.put("Learn Spam", wrapped([ham(1), ham(2)], "offer@deals.invalid"))
    synced.sync()
    assert synced.lessons() == ["spam folder"]
    assert synced.engine.forget([ham(1), ham(2)], preview=True) == []
