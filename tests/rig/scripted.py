"""Both ends of SMTP and LMTP, byte for byte: a next hop that fails on cue, and a client that sends anything.

They share no code with the proxy, so that a mistake in its wire formats cannot cancel out.
"""

import contextlib
import re
import socket
import socketserver
import struct
import threading
from dataclasses import dataclass, field

from tests.rig.server import PATIENCE, free_port
from tests.rig.site import ANN, DOMAIN, SENDER

HANG_UP = object()
_LENIENT_END = re.compile(rb"\n\.\r?\n")
OFFERS = ("PIPELINING", "8BITMIME", "SMTPUTF8", "DSN", "ENHANCEDSTATUSCODES", "XFORWARD NAME ADDR HELO IDENT")


@dataclass
class Transaction:
    mail: str
    before: list[str]  # the PROXY header, the greeting and XFORWARD
    rcpts: list[str] = field(default_factory=list)
    message: bytes = b""

    @property
    def recipients(self) -> list[str]:
        return [address_in(rcpt) for rcpt in self.rcpts]


def address_in(command: str) -> str:
    return command.partition("<")[2].rpartition(">")[0]


class ScriptedHop:
    """A next hop for the site's domain, which keeps what it accepts in `accepted`.

    `script(step, detail)` is asked before each reply. It returns None for the usual one, a reply of its own,
    or HANG_UP. The steps are "connect", the verbs with their whole line, "message" with the transaction (in
    LMTP once for each recipient), and "kept", when the message is accepted but the client does not know yet.
    Like Postfix 3.7 it ends lines at a bare LF, so smuggling would work on it.
    """

    def __init__(self, *, offers=OFFERS, proxy_protocol=False):
        self.offers, self.proxy_protocol = offers, proxy_protocol
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.accepted: list[Transaction] = []
        self.script = lambda step, detail: None
        self.open_connections = set()
        self._server = None

    def keep(self, transaction):
        self.accepted.append(transaction)

    def start(self):
        self._server = _Server(("127.0.0.1", self.port), _Dialogue)
        self._server.hop = self
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def stop(self):
        server, self._server = self._server, None
        if server:
            server.shutdown()
            server.server_close()
        for connection in list(self.open_connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()


class _Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 1024


class _Dialogue(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True
    rbufsize = 65536

    def handle(self):
        self.hop = self.server.hop
        self.hop.open_connections.add(self.connection)
        try:
            with contextlib.suppress(OSError, EOFError):
                self._converse()
        finally:
            self.hop.open_connections.discard(self.connection)

    def _converse(self):
        session = [self._command()] if self.hop.proxy_protocol else []
        forwarded, transaction, lmtp = [], None, False
        self._reply("connect", "", "220 hop.test ESMTP")
        while (line := self._command()).upper() != "QUIT":
            verb = line.partition(" ")[0].upper()
            if verb in ("EHLO", "LHLO"):
                session.append(line)
                lmtp = verb == "LHLO"
                self._reply(
                    verb, line, "".join(f"250-{x}\r\n" for x in ("hop.test", *self.hop.offers)) + "250 X"
                )
            elif verb == "XFORWARD":
                forwarded.append(line)
                self._reply(verb, line, "250 Ok")
            elif verb == "MAIL" and not transaction:
                if self._reply(verb, line, "250 Ok"):
                    transaction, forwarded = Transaction(line, session + forwarded), []
            elif verb == "RCPT" and transaction:
                ours = address_in(line).lower().endswith(f"@{DOMAIN}")
                if self._reply(verb, line, "250 Ok" if ours else "554 5.7.1 Relay access denied"):
                    transaction.rcpts.append(line)
            elif verb == "DATA" and transaction and transaction.rcpts:
                if self._reply(verb, line, "354 Go on"):
                    self._receive(transaction, lmtp)
                    transaction = None
            elif verb == "RSET":
                transaction, forwarded = None, []
                self._reply(verb, line, "250 Ok")
            else:
                self._reply(verb, line, "503 5.5.1 Not now")

    def _receive(self, transaction, lmtp):
        data, end = bytearray(b"\n"), None
        while not end:
            known = len(data)
            data += self.rfile.peek()
            if len(data) == known:
                raise EOFError
            end = _LENIENT_END.search(data, max(known - 3, 0))
            self.rfile.read((end.end() if end else len(data)) - known)
        message = bytes(data[: end.start() + 1]).replace(b"\n.", b"\n")[1:]
        for rcpts in [[rcpt] for rcpt in transaction.rcpts] if lmtp else [transaction.rcpts]:
            copy = Transaction(transaction.mail, transaction.before, rcpts, message)
            reply = self._ask("message", copy) or "250 2.0.0 Ok: queued as ABC123"
            if reply.startswith("2"):
                self.hop.keep(copy)
                self._ask("kept", copy)
            self.wfile.write(f"{reply}\r\n".encode())

    def _ask(self, step, detail):
        reply = self.hop.script(step, detail)
        if reply is HANG_UP:
            raise EOFError
        return reply

    def _reply(self, step, detail, usual):
        reply = self._ask(step, detail) or usual
        self.wfile.write(f"{reply}\r\n".encode())
        return reply[0] in "23"

    def _line(self):
        line = self.rfile.readline()
        if not line.endswith(b"\n"):
            raise EOFError
        return line

    def _command(self):
        return self._line().rstrip(b"\r\n").decode("utf-8", "surrogateescape")


def stuffed(message: bytes) -> bytes:
    """What follows DATA for a message that ends in CRLF. Bare CR and LF are sent as they are."""
    return (b"\r\n" + message).replace(b"\r\n.", b"\r\n..")[2:] + b".\r\n"


def with_crlf(message: bytes) -> bytes:
    """The only change that a message may undergo, apart from our header fields."""
    return re.sub(rb"\r?\n", b"\r\n", message)


class Client:
    """Connects and greets. Replies are text of one or more lines. A lost connection is an OSError."""

    def __init__(self, port: int, hello: str | None = "EHLO", source="127.0.0.1", timeout=PATIENCE):
        self.socket = socket.create_connection(("127.0.0.1", port), timeout, (source, 0))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._replies = self.socket.makefile("rb")
        self.lmtp = hello == "LHLO"
        try:
            self.greeting = self.reply()
            self.offers = (
                [line[4:] for line in self.say(f"{hello} client.test").split("\n")[1:]] if hello else []
            )
        except OSError:
            self.close()
            raise

    def reply(self) -> str:
        lines = []
        while not lines or lines[-1][3:4] == "-":
            if not (line := self._replies.readline()):
                raise ConnectionResetError("the server hung up")
            lines.append(line.rstrip(b"\r\n").decode(errors="replace"))
        return "\n".join(lines)

    def say(self, command: str) -> str:
        self.socket.sendall(command.encode("utf-8", "surrogateescape") + b"\r\n")
        return self.reply()

    def begin(self, recipients=(ANN,), sender=SENDER):
        """Go as far as the 354."""
        for command in (f"MAIL FROM:<{sender}>", *(f"RCPT TO:<{one}>" for one in recipients), "DATA"):
            reply = self.say(command)
            assert reply[0] in "23", f"{command}: {reply}"

    def send(self, message: bytes, recipients=(ANN,), sender=SENDER) -> list[int]:
        """The codes that answer the message: one, or in LMTP one for each recipient."""
        self.begin(recipients, sender)
        self.socket.sendall(stuffed(message))
        return [int(self.reply()[:3]) for _ in range(len(recipients) if self.lmtp else 1)]

    def vanish(self):
        """Reset the connection."""
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close()

    def close(self):
        self._replies.close()
        self.socket.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
