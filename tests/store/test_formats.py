"""What any release stored opens whole."""

import lzma

import pytest

from nbmilter.engine import Engine, repair
from nbmilter.store import backups, transfer
from nbmilter.store.quarantine import Search
from nbmilter.store.sql import schema
from tests.rig.mail import ham, spam
from tests.rig.site import ANN, BOB
from tests.store.formats import FOLDER


@pytest.mark.parametrize("number", range(1, schema.FORMAT + 1))
def test_a_site_of_each_format_keeps_its_lessons_verdicts_and_held_mail(number, store, settings, tmp_path):
    (tmp_path / "old").write_bytes(lzma.decompress((FOLDER / f"{number}.db.xz").read_bytes()))
    with backups.opened_backup(tmp_path / "old", tmp_path) as old:
        transfer.copy(old, store.database)
    with Engine(settings) as engine:
        # This also fails when features change and `hashing.VERSION` does not.
        assert repair.faults(engine.store, settings) == []
        assert [engine.check(raw).label for raw in (ham(2), spam(2))] == ["ham", "spam"]
        assert [engine.check(ham(2, sender="shop@ads.example"), user).label for user in (ANN, BOB)] == [
            "spam",
            "ham",
        ]
    assert sum(store.verdicts.totals().values()) == 2
    held = store.quarantine.search(Search())
    assert [store.quarantine.read(copy.id).raw for copy in held] == [spam(1)] * 2
