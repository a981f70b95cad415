"""Five people who only read their good mail, on real Dovecot and real mail. One of them is careless."""

from tests.rig.corpora import labelled

SEEN = "\\Seen"


def test_read_mail_protects_the_site_even_after_one_user_bins_forty_good_messages(people):
    stream = [(path.read_bytes(), spam) for path, spam in labelled("spamassassin", "shuffled")[:2600]]
    careless, other = people[0], people[1].user
    careless.configure(users=[each.user for each in people])
    for number, (raw, spam) in enumerate(stream[:700]):
        people[number % 5].put("Junk" if spam else "INBOX", raw, SEEN, days_ago=10)
    careless.sync()
    later = [(careless.engine.read(raw), spam) for raw, spam in stream[800:]]

    def tagged(label):
        tags = [careless.engine.check(each, other).label == "spam" for each, spam in later if spam == label]
        return sum(tags) / len(tags)

    lost, caught = tagged(False), tagged(True)
    assert lost <= 0.003
    assert caught >= 0.8

    careless.client.create_folder("Desk")
    careless.move("INBOX", "Desk")
    for raw in [raw for raw, spam in stream[700:800] if not spam][:40]:
        careless.put("INBOX", raw, tagged=False)
    careless.sync()
    careless.move("INBOX", "Junk")
    careless.sync()
    assert careless.lessons().count("spam moved") == 40
    assert tagged(False) <= lost + 0.002
    assert tagged(True) >= caught - 0.02
