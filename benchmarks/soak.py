"""The long run of the fault harness: `python -m benchmarks.soak`. It exits with 1 if the audit fails.

Processes are killed in the first half only. The second half shows whether memory and open files stay flat.
"""

import contextlib
import itertools
import re
import sys
import time
from collections import Counter

import click

from tests.faults.trial import SENDERS, Trial
from tests.rig.postgresql import PostgreSQLServer

_SAMPLES = 5
_TRACEBACK = re.compile(r"^.*\nTraceback.*\n(?: .*\n)*.*", re.MULTILINE)


@click.command(help=__doc__)
@click.option("--messages", default=100_000, show_default=True)
@click.option("--faults", "fault_count", default=400, show_default=True)
@click.option("--seed", default=1, show_default=True)
@click.option("--postgresql", is_flag=True, help="Two hosts that share a PostgreSQL, which is restarted.")
@click.option("--plant-loss", is_flag=True, help="Make a next hop drop one message, to test the audit.")
def main(messages, fault_count, seed, postgresql, plant_loss):
    started, samples = time.monotonic(), []
    with contextlib.ExitStack() as stack:
        trial = stack.enter_context(
            Trial(seed, stack.enter_context(PostgreSQLServer()) if postgresql else None)
        )
        if plant_loss:
            _drop_one(trial.hosts[0].daemon.hop)
        half = fault_count // 2
        lasting = [name for name in trial.mild if not name.startswith(("next hop ", "client "))]
        plan = _drawn([*trial.mild, *(lasting + list(trial.deadly)) * 3], half, trial.chance)
        plan += _drawn([*trial.mild, *lasting * 2], fault_count - half, trial.chance)
        sample_at = {half + (fault_count - half) * n // _SAMPLES for n in range(1, _SAMPLES + 1)}
        for done, name in enumerate(plan, 1):
            trial.offer(messages * done // fault_count - trial.books.letters - SENDERS)
            trial.strike(name)
            trial.await_senders(left=2 * SENDERS)
            if done in sample_at:
                samples.append((trial.books.letters, *_at_rest(trial)))
            if done % 20 == 0:
                print(f"{trial.books.letters:,} messages, {done} faults", file=sys.stderr)
        audit = trial.audit()
        tracebacks = [found for host in trial.hosts for found in _TRACEBACK.findall(host.daemon.log)]
    print(
        f"{audit.messages:,} messages and {trial.struck.total()} faults in {time.monotonic() - started:.0f} s"
    )
    _table("Faults", Counter(name.partition(" at ")[0] for name in trial.struck.elements()))
    _table("Copies, one for each recipient", audit.counts)
    _table("Duplicates", audit.duplicates)
    print("\nAfter messages   memory (PSS)   open files")
    for count, memory, files in samples:
        print(f"{count:14,} {memory / 1e6:11.1f} MB {files:12}")
    print(f"\n{len(tracebacks)} tracebacks in the log", *tracebacks[:3], sep="\n")
    print(f"{len(audit.problems)} problems", *audit.problems[:50], sep="\n")
    sys.exit(bool(audit.problems))


def _drawn(names, count, chance):
    """Each name in turn, so that all occur, in a shuffled order."""
    chance.shuffle(names)
    return list(itertools.islice(itertools.cycle(names), count))


def _at_rest(trial):
    trial.await_senders()
    for host in trial.hosts:
        host.drain()
    time.sleep(3)  # Postfix keeps idle connections for two seconds
    return map(sum, zip(*(host.footprint() for host in trial.hosts), strict=True))


def _drop_one(hop):
    keep, turns = hop.keep, itertools.count()
    hop.keep = lambda copy: None if next(turns) == 3 else keep(copy)


def _table(title, counts):
    print(f"\n{title}")
    for name, count in counts.most_common():
        print(f"{count:9,}  {name}")


if __name__ == "__main__":
    main()
