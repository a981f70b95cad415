import pytest
import zstandard

from nbmilter.features.hashing import features
from nbmilter.features.naming import describe
from nbmilter.features.structure import facts_of
from nbmilter.message.extract import Extract, extract
from tests.rig.command import run
from tests.rig.mail import ham, spam

HEADER = "From: Shop <news@mail.shop.co.uk>\nContent-Type: text/html\n"


def facts(body="", fields=""):
    return facts_of(extract(f"{fields}{HEADER}\n{body}".encode()))


@pytest.mark.parametrize(
    ("body", "fact"),
    [
        ('<a href="https://www.shop.co.uk/">Go</a>', "links lead to the sender's domain"),
        ('<a href="https://other.co.uk/">Go</a>', "links lead to another domain than the sender's"),
        ('<A\nHREF = "HTTPS://shop.co.uk@pay.test/">Go</a>', "a link to pay.test"),
        ("<a href=https:&#47;&#47;p%61y.test>Go</a>", "a link to pay.test"),
        ("<a href=//a.github.io>Go</a>", "a link to a.github.io"),
        ("<a href=http://192.0.2.1/>Go</a>", "a link to an IP address"),
        ("Go to https://a.pay.test/now", "a link to pay.test"),
        ('<img alt="" src="https://a.cdn.test/a.png">', "an image from cdn.test"),
        (f"<p hidden>{'prose ' * 100}</p>Go", "more text is hidden than shown"),
        ("", "sender's name occurs in its domain"),
    ],
)
def test_the_body_and_the_author_give_facts(body, fact):
    assert fact in facts(body).content


@pytest.mark.parametrize(
    ("label", "misleads"),
    [
        ("https://bank.test/login", True),
        ("<b>www.Bank.test</b>", True),
        ("www.pay.test", False),
        ("Go.", False),
    ],
)
def test_a_link_may_name_another_domain_than_its_target(label, misleads):
    found = facts(f'<a href="https://a.pay.test/">{label}</a>').content
    assert ("a link whose text names another domain than its target" in found) == misleads


def test_the_senders_other_names_are_compared_with_it():
    fields = "Reply-To: a@else.test\nMessage-ID: <1@a.shop.co.uk>\nDKIM-Signature: v=1; d=esp.test; s=a\n"
    assert {
        "reply address in another domain than the sender's",
        "Message-ID in the sender's domain",
        "DKIM signer in esp.test",
    } <= set(facts(fields=fields).content)


def test_the_route_is_kept_apart_from_the_content():
    fields = (
        "Received: from relay (relay.site.test [10.0.0.1]) by mx.site.test\n"
        "Received: from shop.co.uk (a.host.test [203.0.113.9]) by relay (envelope-from <b@bounce.test>)\n"
    )
    found = facts(fields=fields)
    assert found.content == facts().content
    assert {
        "sent from network 203.0.113",
        "sending host in host.test",
        "envelope sender in bounce.test",
    } <= set(found.route)
    assert not any("10.0" in fact or "site.test" in fact for fact in found.route)


def test_a_client_on_ipv6_has_networks_too():
    found = facts(fields="Received: from a (unknown [IPv6:2001:db8:1::5]) by mx.site.test\n").route
    assert found == ["sent from network 2001:db8", "sent from network 2001:db8:1", "sending host has no name"]


def test_the_evidence_is_explained_in_an_admins_words(tmp_path):
    for number, words in enumerate((500, 600)):
        body = f"<p hidden>{'prose ' * words}</p><a href=//pay{number}.test>Go</a>"
        (tmp_path / str(number)).write_text(f"{HEADER}\n{body}")
    run(tmp_path / "data", "learn", "--spam", tmp_path / "0")
    said = run(tmp_path / "data", "check", "--explain", tmp_path / "1").stdout
    assert "3 KB of hidden text" in said
    assert "links lead to another domain than the sender's" in describe(
        extract((tmp_path / "1").read_bytes())
    )


@pytest.mark.parametrize("raw", [ham(), spam(), f"{HEADER}\n<a href=https://pay.test/>Go</a>".encode()])
def test_an_extract_of_the_first_release_has_no_feature_that_marks_it_as_old(raw):
    new = extract(raw)
    old = Extract.unpack(zstandard.compress(b"\xff".join(new[:4])))
    assert set(features(old).slots.tolist()) <= set(features(new).slots.tolist())
    assert ("a link to pay.test" in describe(old)) == (b"pay.test" in raw)
