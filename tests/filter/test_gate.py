import pytest

from nbmilter.config import Settings
from nbmilter.config.filtering import Override
from nbmilter.engine import Engine
from nbmilter.filter.gate import Gate
from nbmilter.message.envelope import Envelope, Recipient
from nbmilter.store.quarantine import Search
from tests.rig.mail import ham, spam
from tests.rig.site import ANN, BOB

SHOP = "news@shop.example"


@pytest.fixture
def open_gate(trained_dir):
    def opened(**settings):
        engine = Engine(Settings(data_dir=str(trained_dir), **settings))
        return Gate(engine, engine.store)

    return opened


def to(*addresses, **details):
    return Envelope(
        "s@outside.example", tuple(map(Recipient, addresses)), **{"client": "192.0.2.7", **details}
    )


async def test_one_copy_for_recipients_who_disagree_is_not_tagged_and_names_nobody(open_gate):
    gate = open_gate(users={ANN: Override(block=(SHOP,))})
    judgement = await gate.judge(ham(1, sender=SHOP), to(ANN, BOB, "Ann+shop@example.test"))
    assert [[decision.user for decision in group] for group in judgement.groups()] == [[ANN, ANN], [BOB]]
    assert dict(judgement.fields(judgement.groups()[0]))["X-Spam-Flag"] == "YES"
    shared = judgement.fields(judgement.decisions)
    assert "X-Spam-Flag" not in dict(shared)
    assert "example.test" not in str(shared)


async def test_a_forged_marker_hides_no_header_and_a_forged_verdict_is_no_evidence(open_gate):
    gate = open_gate()
    forged = spam(1).replace(b"\r\n\r\n", b"\r\nX-Spam-Flag: NO\r\nX-Nbmilter: client=10.0.0.1\r\n\r\n", 1)
    judgement = await gate.judge(forged, to(ANN))
    assert judgement.raw == spam(1)
    assert judgement.decisions[0].verdict == gate.engine.check(spam(1))


async def test_a_delivered_message_scores_as_it_did_on_arrival(open_gate):
    gate = open_gate()
    judgement = await gate.judge(spam(1), to(ANN))
    stored = b"Return-Path: <s@x>\r\nReceived: from us by mx\r\n" + judgement.stamped(judgement.decisions)
    assert gate.engine.check(stored) == judgement.decisions[0].verdict


async def test_a_verifiers_result_counts_only_where_one_has_run_before_us(open_gate):
    gate = open_gate(allow=(SHOP,), trusted_verifiers=("mx.example.test",))
    raw = spam(
        1,
        sender=SHOP,
        headers="Authentication-Results: mx.example.test; dmarc=pass header.from=shop.example\n",
    )
    for placement, action in (("milter", "deliver"), ("front", "tag")):
        assert (await gate.judge(raw, to(ANN, placement=placement))).decisions[0].action == action


async def test_a_dry_run_changes_nothing_and_notes_the_present_filters_verdict(open_gate):
    raw = spam(1, headers="X-Spam-Flag: YES\n")
    judgement = await open_gate(dry_run=True).judge(raw, to(ANN))
    assert judgement.stamped(judgement.decisions) == raw
    assert (judgement.decisions[0].action, judgement.decisions[0].verdict.action) == ("deliver", "tag")
    assert judgement.rival is True


async def test_authenticated_mail_is_not_filtered(open_gate):
    judgement = await open_gate().judge(spam(1), to(ANN, authenticated=True))
    assert (judgement.decisions[0].action, judgement.stamped(judgement.decisions)) == ("deliver", spam(1))


async def test_a_correction_changes_the_next_verdict_at_once(open_gate):
    gate = open_gate()
    judgement = await gate.judge(spam(1, sender=SHOP), to(ANN))
    assert await gate.tell(judgement.stamped(judgement.decisions), ANN, spam=False)
    again = await gate.judge(spam(2, sender=SHOP), to(ANN, BOB))
    assert [decision.action for decision in again.decisions] == ["deliver", "tag"]


async def test_mail_for_a_shared_address_is_held_under_one_name_whatever_its_tags(open_gate, tmp_path):
    (tmp_path / "virtual").write_text(f"team@example.test {ANN}, {BOB}\n")
    gate = open_gate(aliases=(str(tmp_path / "virtual"),))
    judgement = await gate.judge(spam(1), to("team+1@example.test", "Team+2@example.test"))
    await gate.hold(judgement, judgement.decisions)
    assert gate.engine.store.quarantine.count_by_owner(Search()) == {"team@example.test": 2}


async def actions(gate, raw, *addresses, **details):
    return [decision.action for decision in (await gate.judge(raw, to(*addresses, **details))).decisions]


@pytest.mark.parametrize(
    ("filters", "field", "action"),
    [
        (("spamassassin",), "X-Spam-Flag: YES", "tag"),
        (("spamassassin",), "X-Spam-Status: No, score=1.0", "deliver"),
        (("spamassassin",), "X-Spam: Yes", "deliver"),
        (("rspamd",), "X-Spam: Yes", "tag"),
        ((), "X-Spam-Flag: YES", "deliver"),
    ],
)
async def test_only_the_sites_own_filters_flag_stands_and_it_never_holds(open_gate, filters, field, action):
    gate = open_gate(earlier_filters=filters, quarantine=True, quarantine_threshold=0.9)
    assert await actions(gate, ham(1, headers=f"{field}\n"), ANN) == [action]


async def test_the_earlier_filters_flag_yields_to_the_allow_list_and_leaves_that_copy(open_gate):
    users = {ANN: Override(allow=(SHOP,))}
    gate = open_gate(earlier_filters=("rspamd",), users=users, trusted_verifiers=("mx",))
    fields = "X-Spam: Yes\nAuthentication-Results: mx; dmarc=pass header.from=shop.example\n"
    judgement = await gate.judge(ham(1, sender=SHOP, headers=fields), to(ANN, BOB))
    anns, bobs = (judgement.stamped(group) for group in judgement.groups())
    assert b"X-Spam: " not in anns
    assert b"X-Spam-Flag" not in anns
    assert b"X-Spam: Yes" in bobs
    assert b"X-Spam-Flag: YES" in bobs


async def test_an_aliases_rules_go_over_its_owners(open_gate, tmp_path):
    (tmp_path / "virtual").write_text(f"sales@example.test {ANN}\n")
    users = {"sales@example.test": Override(block=(SHOP,)), ANN: Override(quarantine=True)}
    gate = open_gate(aliases=(str(tmp_path / "virtual"),), users=users)
    assert await actions(gate, ham(1, sender=SHOP), "Sales+x@example.test", ANN) == ["quarantine", "deliver"]


async def test_where_a_refusal_would_bounce_the_quarantine_setting_decides(open_gate):
    gate = open_gate(block=(SHOP,), refuse=True, users={ANN: Override(quarantine=True)})
    assert await actions(gate, ham(1, sender=SHOP), ANN, BOB, placement="lmtp") == ["quarantine", "tag"]
