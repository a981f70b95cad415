"""A tracer is `doctor`'s message. It takes the path of real mail as far as us, and is delivered to nobody.

It names a socket on which `doctor` waits, and it is a tracer only while that socket is there. So no sender
can make one, and no secret or database is needed. Any other message with the field is ordinary mail.
"""

import os
import re
import socket
import struct
import subprocess
import sys
import threading
from contextlib import suppress

from nbmilter.message.headers import header_end
from nbmilter.text import printable

TRACER_FIELD = "X-Nbmilter-Tracer"
EXAMINE = "examine"  # after the name: `doctor` wants its checks run with our account, in our sandbox
EXAMINE_SECONDS = 120.0
_EXAMINER = (sys.executable, "-P", "-m", "nbmilter.setup.service_checks")
_TRACER = re.compile(rb"\n%s: ([0-9a-f]{32})( %s)?" % (TRACER_FIELD.encode(), EXAMINE.encode()))
_WITHIN = 8192  # bytes; the site's own fields are all that can stand above it
_CREDENTIALS = struct.Struct("iII")  # unix(7): process, user, group


def socket_name(name: str) -> str:
    """In the abstract namespace, which the service's private /tmp does not hide."""
    return f"\0nbmilter-tracer-{name}"


def intercept(raw: bytes, outcome: str) -> bool:
    """Return whether the message is a tracer, and if so tell `doctor` the outcome. This does not block."""
    found = _TRACER.search(raw, 0, _WITHIN)
    if not found or found.start() >= header_end(raw) - 1:  # a digest or a report may quote one
        return False
    with socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK) as doctor:
        try:
            doctor.connect(socket_name(found[1].decode()))
            doctor.send(f"{printable(outcome)}\n".encode())
        except OSError:
            return False
        peer = doctor.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
        if found[2] and _CREDENTIALS.unpack(peer)[1] in (0, os.geteuid()):  # others would gain our rights
            threading.Thread(target=_examine, args=(doctor.dup(),), daemon=True).start()
    return True


def _examine(doctor: socket.socket) -> None:
    """A failure shows as silence, which `doctor` reports."""
    with doctor, suppress(OSError, subprocess.TimeoutExpired):
        doctor.setblocking(True)
        subprocess.run(_EXAMINER, stdin=doctor.fileno(), stdout=doctor.fileno(), timeout=EXAMINE_SECONDS)
