"""Runs the chosen parts, and prints the tables of docs/performance.md."""

import argparse
import compileall
import os
import platform
import re
import sys
import tempfile
import time
from pathlib import Path

import nbmilter
from benchmarks.speed import commands, daemons, strain
from benchmarks.speed.workload import Workload
from tests.rig.cache import Unavailable

PARTS = {
    part.__name__: part
    for part in (
        daemons.rspamd,
        daemons.spamassassin,
        daemons.workers,
        daemons.postgresql,
        commands.corpus,
        commands.bulk,
        commands.startup,
        strain.delay,
        strain.large,
        strain.growth,
        commands.kinds,  # last, as it loads numpy, whose pages the daemons' PSS would then share with us
    )
}


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.speed",
        epilog="parts:\n" + "\n".join(f"  {name:13} {part.__doc__}" for name, part in PARTS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help="all of them unless named")
    parser.add_argument("--repeats", type=int, default=3, choices=range(1, 21), metavar="N")
    parser.add_argument("--update", type=Path, metavar="FILE", help="replace the same sections in this page")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"no part {', '.join(sorted(unknown))}; choose from {', '.join(PARTS)}")

    # As pip does on installing. A checkout may have no bytecode, and would compile at every start.
    compileall.compile_dir(Path(nbmilter.__file__).parent, quiet=1)
    _show("machine", _machine(), arguments.update)
    missing = False
    with tempfile.TemporaryDirectory(prefix="nbmilter-bench-") as folder:
        work = Workload(Path(folder), arguments.repeats)
        for name in arguments.parts or PARTS:
            started = time.monotonic()
            try:
                _show(name, f"{PARTS[name].__doc__}\n\n{PARTS[name](work)}", arguments.update)
            except (Unavailable, RuntimeError, OSError) as reason:
                print(f"{name} was not measured: {reason}", file=sys.stderr)
                missing = True
            print(f"({name} took {time.monotonic() - started:.0f} s)", file=sys.stderr)
    return int(missing)


def _machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (
        f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}, "
        f"Python {platform.python_version()}, load average {os.getloadavg()[0]:.1f} at the start."
    )


def _show(name: str, text: str, page: Path | None) -> None:
    section = f"<!-- {name} -->\n{text}\n<!-- end -->"
    print(section, end="\n\n", flush=True)
    if page:
        page.write_text(re.sub(rf"(?s)<!-- {name} -->.*?<!-- end -->", lambda _: section, page.read_text()))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Unavailable as reason:
        sys.exit(f"Cannot measure: {reason}")
