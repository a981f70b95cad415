import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from nbmilter.config.storage import Retention
from nbmilter.errors import NbmilterError, StoreError
from nbmilter.message.envelope import Envelope, Recipient
from nbmilter.store import Store
from nbmilter.store.quarantine import CLAIM_SECONDS, Copy, NotHeldError, Search
from tests.rig.records import hold
from tests.rig.site import ANN, BOB

DAY = 86400


@pytest.fixture
def quarantine(store):
    return store.quarantine


def held(quarantine, **search):
    return [copy.id for copy in quarantine.search(Search(**search))]


def test_each_recipient_gets_back_the_exact_bytes_and_envelope(quarantine):
    raw = bytes(range(256))
    recipients = (Recipient("Ann+\udcfe@example.test", "ORCPT=rfc822;a\x00"), Recipient(BOB))
    envelope = Envelope(
        "\udcff@x.invalid", recipients, "RET=HDRS", "::1", "he\x00lo", "Q1", False, "lmtp", "a:24"
    )
    copies = [Copy(recipients[0], ANN, 9.0), Copy(recipients[1], BOB, 8.0)]
    ids = quarantine.hold(
        raw, envelope, copies, message="m", author="\udc80", subject="\x00", reason="spam", now=1.0
    )
    for held_id, copy in zip(ids, copies, strict=True):
        found = quarantine.read(held_id)
        assert (found.raw, found.user) == (raw, copy.owner)
        assert found.envelope == replace(envelope, recipients=(copy.recipient,))


def test_the_body_is_stored_once_and_leaves_with_the_last_copy(quarantine, store):
    anns, bobs = hold(quarantine, b"x" * 1000, (ANN, BOB))
    assert quarantine.size() == 1000
    with quarantine.claim(anns):
        pass
    assert (held(quarantine), quarantine.read(bobs).raw) == ([bobs], b"x" * 1000)
    assert quarantine.delete([bobs]) == 1
    assert quarantine.size() == store.database.value("SELECT count(*) FROM held_messages") == 0


def test_a_full_quarantine_refuses_spam_but_keeps_what_the_next_hop_refused(quarantine):
    quarantine.keep = Retention(quarantine_megabytes=0.001)
    first = hold(quarantine, b"x" * 1000)
    with pytest.raises(StoreError, match="full"):
        hold(quarantine, b"x", (ANN, BOB))
    assert held(quarantine) == first
    refused = hold(quarantine, b"x" * 5000, reason="refused: 550 no")
    assert held(quarantine, refused=True) == refused
    quarantine.delete(first + refused)
    assert hold(quarantine, b"x" * 1000)


def test_only_old_spam_expires(quarantine):
    hold(quarantine, owners=[f"u{n}@example.test" for n in range(250)], now=0.0)
    kept = hold(quarantine, now=2 * DAY) + hold(quarantine, now=0.0, reason="refused: 550 no")
    assert quarantine.expire(31 * DAY) == 250
    assert held(quarantine) == kept


def test_a_failed_delivery_leaves_the_copy_ready_for_another_try(quarantine):
    [held_id] = hold(quarantine)
    with pytest.raises(OSError, match="down"), quarantine.claim(held_id):
        raise OSError("down")
    with quarantine.claim(held_id):
        pass
    with pytest.raises(NotHeldError), quarantine.claim(held_id):
        pass


def test_of_several_hosts_releasing_at_once_one_delivers(quarantine, settings):
    ids = hold(quarantine, owners=[f"u{n}@example.test" for n in range(10)])
    together, delivered = threading.Barrier(3, timeout=60), []

    def release_all(_):
        host = Store.open(settings)
        for held_id in ids:
            together.wait()
            try:
                with host.quarantine.claim(held_id):
                    delivered.append(held_id)
            except NotHeldError:
                pass
        host.close()

    with ThreadPoolExecutor(3) as hosts:
        list(hosts.map(release_all, range(3)))
    assert (delivered, held(quarantine)) == (ids, [])


def test_a_release_in_progress_holds_no_lock_and_cannot_be_deleted_or_expired(quarantine):
    [held_id] = hold(quarantine, now=0.0)
    with quarantine.claim(held_id), ThreadPoolExecutor(1) as other:
        assert other.submit(hold, quarantine).result()
        assert quarantine.delete([held_id]) == quarantine.expire(time.time()) == 0


def test_a_claim_that_a_crash_left_behind_runs_out(quarantine, monkeypatch):
    [held_id] = hold(quarantine)
    never_ended = quarantine.claim(held_id)
    never_ended.__enter__()
    with pytest.raises(NotHeldError, match="already being released"), quarantine.claim(held_id):
        pass
    later = time.time() + CLAIM_SECONDS + 1
    monkeypatch.setattr(time, "time", lambda: later)
    with quarantine.claim(held_id) as found:
        assert found.user == ANN
    never_ended.__exit__(None, None, None)
    assert quarantine.size() == 0


def test_a_user_cannot_list_read_release_or_delete_anothers_copy(quarantine):
    anns, bobs = hold(quarantine, owners=(ANN, BOB))
    assert held(quarantine, user=ANN) == [anns]
    for stranger in (ANN, "", "%"):
        with pytest.raises(NotHeldError):
            quarantine.read(bobs, stranger)
        with pytest.raises(NotHeldError), quarantine.claim(bobs, stranger):
            pass
        assert quarantine.delete([bobs], stranger) == 0
    assert quarantine.read(bobs, BOB).user == BOB


def test_search_ignores_case_and_takes_wildcards_literally(quarantine):
    offer = hold(quarantine, subject="ÜBER 100% Grüße!", now=10.0, score=12.0)
    other = hold(quarantine, owners=["dave@other.test"], subject="100 things", now=20.0, score=13.0)
    for text in ("über GRÜSSE", "100%", "!", "ANN@ deals"):
        assert held(quarantine, text=text) == offer
    assert held(quarantine, text="1_0") == held(quarantine, text="\x00'\udcff") == []
    assert held(quarantine, domain="other.test") == held(quarantine, since=20.0) == other
    assert held(quarantine) == other + offer
    assert [c.id for c in quarantine.search(Search(), order="likeliest good", limit=1, offset=1)] == other
    with pytest.raises(NbmilterError, match="Shorten"):
        held(quarantine, text="a " * 2000)


def test_announced_copies_are_told_apart(quarantine):
    told, untold = hold(quarantine, owners=(ANN, BOB))
    quarantine.announce([told])
    assert held(quarantine, announced=False) == [untold]


def test_erasing_a_user_leaves_the_other_recipients_copy(quarantine):
    _, bobs = hold(quarantine, b"shared", (ANN, BOB))
    quarantine.erase(ANN)
    assert (held(quarantine), quarantine.read(bobs).raw) == ([bobs], b"shared")
