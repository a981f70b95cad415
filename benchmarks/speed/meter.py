"""CPU time, wall time and memory of whole process trees."""

import contextlib
import os
import subprocess
import time
from dataclasses import dataclass

import psutil

MB = 1 << 20
COMMAND_SECONDS = 300


def processes(*servers) -> list[psutil.Process]:
    roots = [psutil.Process(server.process.pid) for server in servers]
    return [process for root in roots for process in (root, *root.children(recursive=True))]


def cpu_seconds(*servers) -> float:
    """User and system time so far, of every thread of every process, and of children that have ended."""
    total = 0.0
    for process in processes(*servers):
        with contextlib.suppress(psutil.NoSuchProcess, OSError):
            ended = process.cpu_times()
            # The process's own clock (clock_getcpuclockid) counts nanoseconds, where /proc counts ticks.
            total += time.clock_gettime(~process.pid << 3 | 2) + ended.children_user + ended.children_system
    return total


def pss(*servers) -> float:
    """Megabytes, with each shared page divided among the processes that share it."""
    return sum(process.memory_full_info().pss for process in processes(*servers)) / MB


@dataclass
class Cost:
    cpu: float
    wall: float


def run(*command, stdin=os.devnull, succeeds=(0,)) -> Cost:
    """What a command and its children spend."""
    with open(stdin, "rb") as source:  # noqa: PTH123
        started = time.perf_counter()
        limited = ["timeout", str(COMMAND_SECONDS), *map(str, command)]
        process = subprocess.Popen(limited, stdin=source, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        complaint = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in succeeds:
        raise RuntimeError(
            f"{command} exited with {process.returncode}: {complaint.decode(errors='replace')}"
        )
    return Cost(usage.ru_utime + usage.ru_stime, time.perf_counter() - started)
