"""The daemon's throughput and memory: beside the peers, with more workers, and on PostgreSQL."""

import time
from functools import partial

from benchmarks.speed import clients, meter
from benchmarks.speed.figures import ratio, spread, table
from benchmarks.speed.peers import Redis, Rspamd, Sink, SpamAssassin, Spampd
from benchmarks.speed.workload import Ours, Workload, rate
from tests.rig.daemon import NBMILTER
from tests.rig.postgresql import PostgreSQL

HEADS = ["what", "against", "nbmilter", "peer", "ratio"]
SCORED = 1000
SCORED_BY_PERL = 200


def _contest(what, against, ours, theirs, rounds):
    """A row. The two sides take turns, so that a change in the machine's speed meets both."""
    mine, peers = zip(*[(ours(messages), theirs(messages)) for messages in rounds], strict=True)
    return [what, against, spread(mine), spread(peers), ratio(mine, peers)]


def _rounds(work, messages, size):
    return [(messages * len(work.repeats))[size * turn : size * (turn + 1)] for turn in work.repeats]


def _assert_trained(work, ask, port):
    """A filter that had learnt nothing would be quick for the wrong reason."""
    sample = work.corpus[-100:]
    said = clients.load(partial(ask, port), [raw for raw, _ in sample])
    if sum(verdict == spam for verdict, (_, spam) in zip(said, sample, strict=True)) < 80:
        raise RuntimeError(f"{ask.__name__} got more than 20 of 100 messages wrong")


def rspamd(work: Workload) -> str:
    """Beside rspamd with Redis. Messages or lessons for each CPU-second, and megabytes of PSS."""
    with Sink() as sink, Ours(sink=sink) as ours, Redis() as redis, Rspamd(redis) as peer:
        us, them = partial(rate, [ours]), partial(rate, [peer, redis])
        by_http = partial(them, clients.rspamd_check, peer.port)
        scored = _rounds(work, work.unseen, SCORED)
        contests = [
            (
                *("lessons, by spamd's TELL", "rspamd by HTTP"),
                partial(us, clients.spamd_tell, ours.spamd),
                partial(them, clients.rspamd_learn, peer.controller_port),
                _rounds(work, work.lessons, len(work.lessons) // len(work.repeats)),
            ),
            (
                "messages, by spamd",
                "rspamd by HTTP",
                partial(us, clients.spamd_check, ours.spamd),
                by_http,
                scored,
            ),
            (
                *("messages, by milter", "rspamd by milter"),
                partial(us, clients.milter, ours.milter),
                partial(them, clients.milter, peer.milter_port),
                scored,
            ),
            (
                "messages, relayed by SMTP",
                "rspamd by HTTP",
                partial(us, clients.smtp, ours.smtp),
                by_http,
                scored,
            ),
        ]
        rows = [_contest(*contest) for contest in contests]
        mine, peers = [meter.pss(ours)], [meter.pss(peer, redis)]
        rows.append(
            ["memory after all that", "rspamd and Redis", spread(mine), spread(peers), ratio(mine, peers)]
        )
        _assert_trained(work, clients.spamd_check, ours.spamd)
        _assert_trained(work, clients.milter, ours.milter)
        _assert_trained(work, clients.rspamd_check, peer.port)
        _assert_trained(work, clients.milter, peer.milter_port)
    return table(HEADS, rows)


def spamassassin(work: Workload) -> str:
    """Beside SpamAssassin. Messages for each CPU-second."""
    with Sink() as sink, Ours(work.trained, sink) as ours, SpamAssassin() as peer:
        clients.load(partial(clients.spamd_tell, peer.port), work.lessons, 1)
        _assert_trained(work, clients.spamd_check, peer.port)
        scored = _rounds(work, work.unseen, SCORED_BY_PERL)
        with Spampd(peer, sink) as proxy:
            contests = [
                ("messages, by spamd", "SpamAssassin's spamd", clients.spamd_check, ours.spamd, peer),
                ("messages, relayed by SMTP", "spampd", clients.smtp, ours.smtp, proxy),
            ]
            rows = [
                _contest(
                    what, against, partial(rate, [ours], ask, port), partial(rate, [it], ask, it.port), scored
                )
                for what, against, ask, port, it in contests
            ]
    return table(HEADS, rows)


def per_second(ours: Ours, messages) -> float:
    started = time.perf_counter()
    clients.load(partial(clients.spamd_check, ours.spamd), messages)
    return len(messages) / (time.perf_counter() - started)


def workers(work: Workload) -> str:
    """Two workers beside one, by spamd. The client needs CPU too, so on two cores they cannot double."""
    with Ours(work.trained, workers=1) as one, Ours(work.trained, workers=2) as two:
        rounds = [work.unseen] * len(work.repeats)
        by_cpu = [partial(rate, [ours], clients.spamd_check, ours.spamd) for ours in (two, one)]
        rows = [
            _contest(
                "messages a second", "1 worker", partial(per_second, two), partial(per_second, one), rounds
            ),
            _contest("messages a CPU-second", "1 worker", *by_cpu, rounds),
        ]
    return table(["what", "against", "2 workers", "1 worker", "ratio"], rows)


def postgresql(work: Workload) -> str:
    """One host on PostgreSQL beside one on SQLite, by spamd. The database server shares the cores."""
    with PostgreSQL() as server, Ours(work.trained) as alone:
        shared = Ours(database=server.new_database())
        ham, spam = work.taught
        meter.run(NBMILTER, "--config", shared.config, "learn", "--ham", ham, "--spam", spam)
        with shared:
            rounds = [work.unseen] * len(work.repeats)
            by_cpu = [partial(rate, [ours], clients.spamd_check, ours.spamd) for ours in (shared, alone)]
            by_wall = [partial(per_second, ours) for ours in (shared, alone)]
            rows = [
                _contest("messages a second", "SQLite", *by_wall, rounds),
                _contest("messages a CPU-second of the host", "SQLite", *by_cpu, rounds),
            ]
            _assert_trained(work, clients.spamd_check, shared.spamd)
    return table(["what", "against", "PostgreSQL", "SQLite", "ratio"], rows)
