"""A network namespace of the test's own, in which servers can have public addresses that lead nowhere."""

import ctypes
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.rig.cache import Unavailable
from tests.rig.packages import tool, unpacked

# RFC 5737
PUBLIC, SECOND_PUBLIC, STRANGER = "192.0.2.10", "192.0.2.11", "198.51.100.7"
_CLONE_NEWNET = 0x40000000


@contextmanager
def own_network():
    """This thread, and all that it starts, sees only a loopback interface with those addresses."""
    ip = tool("ip")
    for part in ("postfix", "dovecot"):  # nothing can be fetched from inside
        unpacked(part)
    libc = ctypes.CDLL(None, use_errno=True)
    with Path("/proc/thread-self/ns/net").open() as outside:
        if libc.unshare(_CLONE_NEWNET):
            raise Unavailable(f"cannot make a network namespace: {os.strerror(ctypes.get_errno())}")
        try:
            steps = [f"address add {each}/32 dev lo" for each in (PUBLIC, SECOND_PUBLIC, STRANGER)]
            subprocess.run(
                [ip, "-batch", "-"], input="\n".join(["link set lo up", *steps]), text=True, check=True
            )
            # With a new namespace's 10, Postfix's logger can block on its own socket.
            Path("/proc/sys/net/unix/max_dgram_qlen").write_text("512")
            yield
        finally:
            assert libc.setns(outside.fileno(), _CLONE_NEWNET) == 0
