"""The daemon's throughput and memory: beside the peers, with more workers, and on PostgreSQL."""

from functools import partial

from benchmarks.speed import clients, meter
from benchmarks.speed.figures import ratio, spread, table
from benchmarks.speed.peers import Redis, Rspamd, Sink, SpamAssassin, Spampd
from benchmarks.speed.workload import Ours, Workload, cost, rate
from tests.rig.daemon import NBMILTER
from tests.rig.postgresql import PostgreSQLServer

HEADS = ["what", "against", "nbmilter", "peer", "ratio"]
SCORED = 1000
SCORED_BY_PERL = 150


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


def _side_by_side(work, ours, other, heads):
    costs = [
        [cost([each], clients.spamd_check, each.spamd, work.unseen) for each in (ours, other)]
        for _ in work.repeats
    ]
    rows = []
    for what, clock in {"messages a second": "wall", "messages a CPU-second": "cpu"}.items():
        mine, others = ([len(work.unseen) / getattr(pair[side], clock) for pair in costs] for side in (0, 1))
        rows.append([what, spread(mine), spread(others), ratio(mine, others)])
    _assert_trained(work, clients.spamd_check, ours.spamd)
    return table(["what", *heads, "ratio"], rows)


def workers(work: Workload) -> str:
    """Two workers beside one, by spamd. The client needs CPU too, so on two cores they cannot double."""
    with Ours(work.trained, workers=1) as one, Ours(work.trained, workers=2) as two:
        return _side_by_side(work, two, one, ["2 workers", "1 worker"])


def postgresql(work: Workload) -> str:
    """One host on PostgreSQL beside one on SQLite, by spamd. The server's CPU time is not the host's."""
    with PostgreSQLServer() as server, Ours(work.trained) as alone:
        shared = Ours(database=server.new_database())
        ham, spam = work.taught
        meter.run(NBMILTER, "--config", shared.config, "learn", "--ham", ham, "--spam", spam)
        with shared:
            return _side_by_side(work, shared, alone, ["PostgreSQLServer", "SQLite"])
