"""Several daemons that share one PostgreSQL."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psycopg
import pytest

from nbmilter.config import Settings
from nbmilter.engine import Engine, Lesson
from nbmilter.errors import NbmilterError
from nbmilter.store import Store
from nbmilter.store.quarantine import Search
from tests.rig.cluster import ClusterHost, odd
from tests.rig.command import run
from tests.rig.mail import lessons, spam
from tests.rig.postgresql import PostgreSQLServer
from tests.rig.server import free_port, wait_for
from tests.rig.site import read_maildir, send


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    maildir = tmp_path_factory.mktemp("mail") / "Maildir"
    with ExitStack() as stack:
        server = stack.enter_context(PostgreSQLServer())  # its own, because these tests stop it
        url = server.new_database()
        engine = stack.enter_context(Engine(Settings(database=url)))
        engine.learn_all(Lesson(raw, is_spam) for raw, is_spam in lessons())
        yield server, engine, maildir, [stack.enter_context(ClusterHost(url, maildir)) for _ in range(3)]


def delivered(maildir, raw):
    return [
        copy for copy in read_maildir(maildir) if copy.replace(b"\r", b"").endswith(raw.replace(b"\r", b""))
    ]


def test_three_daemons_that_learn_at_once_agree_and_lose_no_lesson(cluster):
    _, engine, _, hosts = cluster
    before = hosts[0].view()
    with ThreadPoolExecutor(6) as threads:
        assert all(threads.map(lambda n: hosts[n % 3].tell(odd(n), "spam" if n % 2 else "ham"), range(90)))
    wait_for(lambda: hosts[0].view() == hosts[1].view() == hosts[2].view() != before, "the hosts to agree")
    head = engine.store.ledger.head()
    assert head.ham + head.spam == 210
    assert "matches the ledger" in hosts[1].run("verify")


def test_mail_held_on_one_host_is_released_once_when_two_others_try_at_the_same_moment(cluster):
    _, engine, maildir, hosts = cluster
    send(hosts[0].smtp, spam(1))
    (held,) = engine.store.quarantine.search(Search())

    def release(host):
        try:
            return bool(host.run("quarantine", "release", held.id))
        except RuntimeError:
            return False

    with ThreadPoolExecutor(2) as threads:
        assert sorted(threads.map(release, hosts[1:])) == [False, True]
    assert len(delivered(maildir, spam(1))) == 1


def test_while_the_database_is_away_spam_is_tagged_and_hosts_catch_up_afterwards(cluster):
    server, engine, maildir, hosts = cluster
    before = hosts[1].view()
    server.stop()
    try:
        send(hosts[0].smtp, spam(2), ["new@example.test"])
    finally:
        server.start()
    assert b"X-Spam-Flag: YES" in delivered(maildir, spam(2))[0]
    engine.learn_all(Lesson(odd(number), True) for number in range(1000, 1010))
    wait_for(lambda: hosts[0].view() == hosts[1].view() != before, "the hosts to catch up")
    wait_for(lambda: "new@example.test" in hosts[2].run("trace", "new@example.test", "--json"), "the log")


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("postgresql://stranger:hunter2@127.0.0.1:{port}/postgres", 'role "stranger" does not exist'),
        ("postgresql://guarded:hunter2@127.0.0.1:{port}/postgres", "password authentication failed"),
        ("postgresql://guest:hunter2@127.0.0.1:{port}/postgres", "permission denied"),
        ("postgresql://guest:hunter2@127.0.0.1:{port}/nothing", 'database "nothing" does not exist'),
        ("postgresql://guest:hunter2@127.0.0.1:{closed}/postgres", "server is running"),
        ("postgresql://guest:a@hunter2@127.0.0.1:{port}/postgres", "percent-encode"),
        ("postgresql://guest:hunter2/x@127.0.0.1:{port}/postgres", "percent-encode"),
        ("postgresql://guest:hunter2%@127.0.0.1:{port}/postgres", "percent-encode"),
        ("mysql://guest:hunter2@127.0.0.1:{port}/postgres", "must start with postgresql://"),
    ],
)
def test_a_wrong_url_password_or_permission_is_named_without_the_password(guarded, tmp_path, url, cause):
    url = url.format(port=guarded.port, closed=free_port())
    with pytest.raises(NbmilterError) as raised:
        Store.open(Settings(database=url))
    assert cause in str(raised.value)
    assert "hunter2" not in run(tmp_path, "move", url, status=1).output


@pytest.fixture(scope="module")
def guarded(cluster):
    server = cluster[0]
    rules = server.data / "pg_hba.conf"
    rules.write_text("host all guarded 127.0.0.1/32 scram-sha-256\n" + rules.read_text())
    with psycopg.connect(server.url("postgres"), autocommit=True) as connection:
        connection.execute("CREATE ROLE guest LOGIN; CREATE ROLE guarded LOGIN PASSWORD 'other'")
    server.restart()
    return server
