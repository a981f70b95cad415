import pytest

from nbmilter.config.imap import Folders
from nbmilter.imap.folders import Listed, roles


def role(name, *attributes, delimiter="/", **settings):
    return roles([Listed(name, delimiter, frozenset(attributes))], Folders(**settings))[0].get(name)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("INBOX", "ordinary"),
        ("Projects/2026", "unknown"),
        ("Spam research", "unknown"),
        ("Junk-E-Mail", "junk"),
        ("[Gmail]/Spam", "junk"),
        ("СПАМ", "junk"),
        ("Courrier inde\u0301sirable", "junk"),
        ("Junk/Old", "junk"),
        ("Junk/Archive", "junk"),
        ("Archives/2019", "archive"),
        ("INBOX/learn-ham", "ham"),
        ("Gelöschte Elemente", None),
        ("Trash/Junk", None),
        ("Sent Items", None),
    ],
)
def test_a_folder_is_known_by_its_name(name, expected):
    assert role(name) == expected


def test_settings_come_before_attributes_and_attributes_before_names():
    assert role("Archive", "\\junk") == "junk"
    assert role("Archive", "\\junk", ignore="archive") is None
    assert role("INBOX.Müll.Neu", delimiter=".", junk=("MÜLL/neu",)) == "junk"
    assert role("[Gmail]/All Mail", "\\all") is None
    assert role("Junk", "\\noselect") is None
