import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from zlib import crc32

import pytest

from nbmilter.config.storage import Retention
from nbmilter.store import verdicts
from nbmilter.store.blocks import ACTIONS, SHORT_IDENTITY
from nbmilter.store.selection import Selection
from tests.rig.records import logged
from tests.rig.site import ANN, BOB

DAY = 86400
ALL = Selection()
OWNERS = (ANN, BOB, "zoë_%@other.test")


@pytest.fixture
def log(store, monkeypatch):
    monkeypatch.setattr(verdicts, "BLOCK_ROWS", 7)  # so that a few rows make several blocks and a loose tail
    return store.verdicts


def counted(log, selection=ALL):
    facts = log.facts(selection)
    return Counter((row["at"], facts.owners[row["mailbox"]], ACTIONS[row["action"]]) for row in facts.rows)


def test_counts_and_searches_follow_any_mix_of_adding_expiring_and_erasing(log):
    chance, kept = random.Random(5), []
    for turn in range(60):
        if turn % 9 == 8:
            log.erase(owner := chance.choice(OWNERS))
            kept = [verdict for verdict in kept if verdict.owner != owner]
        elif turn % 7 == 6:
            log.expire((turn + 1) * DAY, Retention(verdict_days=15))
            kept = [verdict for verdict in kept if verdict.at >= (turn - 14) * DAY]
        else:
            new = [
                logged(
                    turn, chance.choice(OWNERS), chance.choice(ACTIONS), at=(turn - chance.random() * 5) * DAY
                )
                for _ in range(chance.randrange(12))
            ]
            log.add(new)
            kept += new
        since, user = chance.uniform(turn - 20, turn) * DAY, chance.choice((None, *OWNERS))
        chosen = Selection(user=user, since=since, until=since + 9 * DAY)
        expected = [v for v in kept if user in (None, v.owner) and since <= v.at < chosen.until]
        assert counted(log) == Counter((v.at, v.owner, v.action) for v in kept)
        assert counted(log, chosen) == Counter((v.at, v.owner, v.action) for v in expected)
        assert log.find("partner.example", chosen, None) == expected[::-1]


def test_the_log_keeps_only_the_newest_but_the_totals_stay(log):
    log.add([logged(n, action="tag", at=float(n)) for n in range(30)])
    log.expire(0, Retention(verdicts=12))
    assert sorted(at for at, _, _ in counted(log)) == list(range(18, 30))
    assert log.totals() == {"deliver": 0, "tag": 30, "quarantine": 0, "refuse": 0}


@pytest.mark.parametrize("place", [3, 15], ids=["packed", "loose"])
def test_a_verdict_is_found_by_each_of_its_names_in_any_case(log, place):
    wanted = logged("X", BOB, recipient="Bob+Shop@example.test", author="news@shop.example")
    log.add([wanted if n == place else logged(n) for n in range(16)])
    names = [
        "<IdX@partner.example>",
        "idx@PARTNER.example",
        "4qx",
        "bounceX@relay.example",
        "NEWS@shop.example",
    ]
    names += ["@shop.example", "shop.example", "bob+shop@example.test", BOB]
    for name in (*names, wanted.message, wanted.message[:SHORT_IDENTITY]):
        assert log.find(name, ALL, 5) == [wanted], name
    for name in ("", "<>", "shop", "%", "\x00\udcff"):
        assert log.find(name, ALL, 5) == []
    assert log.find(BOB, Selection(user=ANN), 5) == log.find(BOB, Selection(domain="other.test"), 5) == []


def test_a_name_with_the_same_hash_is_not_a_match(log):
    assert crc32(b"plumless") == crc32(b"buckeroo")
    log.add([logged(1, queue_id="plumless")])
    assert (len(log.find("plumless", ALL, 5)), log.find("buckeroo", ALL, 5)) == (1, [])


def test_mail_with_no_single_owner_counts_for_its_domain(log):
    log.add([logged(1, "", recipient="Team@Other.test", at=1.0), logged(2)])
    assert counted(log, Selection(domain="other.test")) == {(1.0, "", "deliver"): 1}


def test_hosts_that_log_at_once_are_each_counted_once(log):
    with ThreadPoolExecutor(3) as hosts:
        list(hosts.map(lambda n: log.add([logged(n, at=float(n))] * 3), range(40)))
    assert counted(log) == {(n, ANN, "deliver"): 3 for n in range(40)}


def test_an_erased_user_is_in_no_table_of_the_log(log, store):
    log.add([logged(n, (ANN, BOB)[n % 2]) for n in range(20)])
    log.erase(BOB)
    dump = str([store.database.query(f"SELECT * FROM {table}") for table in ("verdicts", "verdict_blocks")])
    assert ANN in dump
    assert BOB not in dump


def test_only_mail_that_really_went_out_with_a_tag_is_known_as_tagged(log):
    kinds = [{"action": "tag"}, {"action": "tag", "rival": False}, {"action": "quarantine"}, {}]
    added = [logged(number, **kind) for number, kind in enumerate(kinds * 3)]
    log.add(added)
    assert log.tagged([each.message for each in added]) == {each.message for each in added[::4]}
    assert log.tagged([]) == set()
