"""Stands in for systemctl, as a test may not start the system's services: `systemctl.py FOLDER VERB ...`.

It runs the unit that was enabled, with the unit's account, groups and address families. It needs root, and
only the standard library.
"""

import contextlib
import ctypes
import errno
import os
import platform
import pwd
import re
import shlex
import signal
import socket
import struct
import subprocess
import sys
import time
from pathlib import Path

_SOCKET_CALL = {"x86_64": 41, "aarch64": 198}


def restrict_address_families(families):
    """A seccomp filter, as RestrictAddressFamilies makes. See seccomp(2) for the layout."""
    load, jump_if_equal, answer, allow, fail = 0x20, 0x15, 0x06, 0x7FFF0000, 0x50000 | errno.EAFNOSUPPORT
    count = len(families)
    steps = [
        (load, 0, 0, 0),
        (jump_if_equal, 0, count + 2, _SOCKET_CALL[platform.machine()]),
        (load, 0, 0, 16),
    ]
    steps += [(jump_if_equal, count - place, 0, family) for place, family in enumerate(families)]
    steps += [(answer, 0, 0, fail), (answer, 0, 0, allow)]
    program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    set_seccomp, filter_mode = 22, ctypes.c_ulong(2)
    if ctypes.CDLL(None).prctl(
        set_seccomp, filter_mode, struct.pack("HP", len(steps), ctypes.addressof(program))
    ):
        raise OSError("the kernel refused the seccomp filter")


def start(folder):
    unit = dict(re.findall(r"(?m)^(\w+)=(.*)", (folder / "unit").read_text()))
    account = pwd.getpwnam(unit["User"])
    groups = unit.get("SupplementaryGroups", str(account.pw_gid)).replace(" ", ",")
    command = ["setpriv", f"--reuid={account.pw_uid}", f"--regid={account.pw_gid}", f"--groups={groups}"]
    ours = (Path(os.__file__).resolve(), Path(__file__).resolve())
    if not all(parent.stat().st_mode & 0o001 for path in ours for parent in path.parents):
        command += ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]  # it is under /root
    families = [getattr(socket, name) for name in unit["RestrictAddressFamilies"].split()]
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notices, (folder / "log").open("ab") as log:
        notices.bind(f"\0{folder}")
        notices.settimeout(0.1)
        service = subprocess.Popen(
            [*command, *shlex.split(unit["ExecStart"]), "--workers", "1"],
            **{"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log, "cwd": "/"},
            env=os.environ | {"NOTIFY_SOCKET": f"@{folder}"},
            start_new_session=True,
            preexec_fn=lambda: restrict_address_families(families),
        )
        (folder / "pid").write_text(str(service.pid))
        while service.poll() is None:
            with contextlib.suppress(TimeoutError):
                if b"READY=1" in notices.recv(4096):
                    return 0
    (folder / "pid").unlink()
    return 1


def stop(folder):
    if not (folder / "pid").exists():
        return
    pid = int((folder / "pid").read_text())
    (folder / "pid").unlink()
    with contextlib.suppress(ProcessLookupError, FileNotFoundError):
        os.kill(pid, signal.SIGTERM)
        while Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z":
            time.sleep(0.02)


def main(folder, verb, *arguments):
    if verb == "enable":
        (folder / "unit").unlink(missing_ok=True)
        (folder / "unit").symlink_to(arguments[0])
    if verb != "daemon-reload" and not (folder / "unit").exists():
        print("Unit nbmilter.service not loaded.", file=sys.stderr)
        return 5
    if verb == "disable":  # of a unit that is linked, this removes the link
        (folder / "unit").unlink()
    if verb in ("stop", "restart"):
        stop(folder)
    return start(folder) if verb == "restart" else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), *sys.argv[2:]))
