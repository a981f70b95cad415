from nbmilter.config import Settings
from nbmilter.engine import Engine, Lesson, repair
from tests.rig.mail import lessons, spam
from tests.rig.pgbouncer import PgBouncer
from tests.rig.records import hold, logged
from tests.rig.site import ANN


def test_hosts_can_share_a_server_connection_through_pgbouncer(postgresql, tmp_path):
    with PgBouncer(postgresql) as pooler:
        settings = Settings(data_dir=str(tmp_path), database=pooler.new_database())
        with Engine(settings) as first, Engine(settings) as second:
            first.learn_all(Lesson(raw, is_spam) for raw, is_spam in lessons())
            for number, host in enumerate([first, second] * 10):
                host.learn(spam(number), spam=True, user=ANN)
                host.store.verdicts.add([logged(number)])
                hold(host.store.quarantine)
            assert second.check(spam(99)).label == "spam"
            assert first.erase(ANN) == 20
            assert repair.faults(second.store, settings) == []
