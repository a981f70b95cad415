"""Load on loopback: one connection for each message, as mail servers make them.

Each client returns whether the message was judged spam, and raises unless it was served in full.
"""

import json
import re
import socket
import struct
from concurrent.futures import ThreadPoolExecutor

from nbmilter.mta.milter.wire import NO_REPLY, packet
from tests.rig.site import ANN, SENDER

PATIENCE = 60
CLIENTS = 8
BODY_PACKET = 65535
# The flags by which a milter declines an event altogether.
SKIP = {b"C": 0x1, b"H": 0x2, b"M": 0x4, b"R": 0x8, b"B": 0x10, b"L": 0x20, b"N": 0x40, b"T": 0x200}


def load(ask, messages, clients=CLIENTS) -> list:
    """Call `ask` on every message from several clients at once. The results are in order."""
    results = [None] * len(messages)
    queue = iter(range(len(messages)))

    def client(_):
        for number in queue:
            results[number] = ask(messages[number])

    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(client, range(clients)))
    return results


def _connect(port):
    connection = socket.socket()
    # In the kernel, as Python's own time-out costs a poll before every call.
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", PATIENCE, 0))
    connection.connect(("127.0.0.1", port))
    return connection


def _request(port, head, message):
    with _connect(port) as connection:
        connection.sendall(head.encode() + message)
        return b"".join(iter(lambda: connection.recv(65536), b""))


def _expect(reply, good):
    if not reply.startswith(good):
        raise RuntimeError(f"unexpected reply {reply[:200]!r}")
    return reply


def spamd_check(port, message, user=None):
    who = f"User: {user}\r\n" if user else ""
    reply = _request(port, f"CHECK SPAMC/1.5\r\n{who}Content-length: {len(message)}\r\n\r\n", message)
    return b"Spam: True" in _expect(reply, b"SPAMD/1.1 0 ")


def spamd_tell(port, lesson):
    message, spam = lesson
    head = f"Message-class: {'spam' if spam else 'ham'}\r\nSet: local\r\nContent-length: {len(message)}"
    _expect(_request(port, f"TELL SPAMC/1.5\r\n{head}\r\n\r\n", message), b"SPAMD/1.1 0 ")


def _post(port, path, message):
    return _request(port, f"POST {path} HTTP/1.0\r\nContent-Length: {len(message)}\r\n\r\n", message)


def rspamd_check(port, message):
    body = _expect(_post(port, "/checkv2", message), (b"HTTP/1.0 200", b"HTTP/1.1 200")).partition(
        b"\r\n\r\n"
    )[2]
    return "BAYES_SPAM" in json.loads(body.decode(errors="replace"))["symbols"]


def rspamd_learn(port, lesson):
    """It declines a few lessons, such as those with too few words, so no status is an error."""
    message, spam = lesson
    _expect(_post(port, "/learnspam" if spam else "/learnham", message), b"HTTP/1.")


def milter(port, message):
    """The dialogue of Postfix, which sends what needs no reply together with what follows."""
    with _connect(port) as connection, connection.makefile("rb") as replies:

        def reply():
            return replies.read(int.from_bytes(replies.read(4)))

        connection.sendall(packet(b"O", struct.pack(">III", 6, 0x1FF, 0x1FFFFF)))
        options = int.from_bytes(_expect(reply(), b"O")[9:13])
        unsent = []
        for command, data in _milter_events(message):
            if command == b"T" and unsent:  # here the socket passes from smtpd to cleanup
                connection.sendall(b"".join(unsent))
                unsent.clear()
            if options & SKIP.get(command, 0):
                continue
            unsent.append(packet(command, data))
            if command != b"D" and not options & NO_REPLY.get(command, 0):
                connection.sendall(b"".join(unsent))
                unsent.clear()
                if command != b"E":
                    _expect(reply(), b"c")
        edits = b""
        while (answer := reply())[:1] in (b"h", b"i", b"m"):
            edits += answer
        _expect(answer, (b"c", b"a"))
        connection.sendall(packet(b"A") + packet(b"Q"))
        return bool(re.search(rb"X-Spam(-Flag)?\0 ?(YES|Yes)", edits))


def _milter_events(message):
    header, _, body = message.partition(b"\r\n\r\n")
    yield b"D", b"Cj\0mx.example.test\0{daemon_name}\0mx.example.test\0v\0Postfix\0"
    yield b"C", b"client.outside.test\x004\x30\x39192.0.2.1\0"
    yield b"H", b"client.outside.test\0"
    yield b"D", b"M{mail_addr}\0%s\0" % SENDER.encode()
    yield b"M", b"<%s>\0" % SENDER.encode()
    yield b"D", b"R{rcpt_addr}\0%s\0" % ANN.encode()
    yield b"R", b"<%s>\0" % ANN.encode()
    yield b"T", b""
    for field in re.split(rb"\r\n(?![ \t])", header.replace(b"\0", b"")):
        name, _, value = field.partition(b":")
        yield b"L", b"%s\0%s\0" % (name, value.replace(b"\r\n", b"\n"))
    yield b"N", b""
    for start in range(0, len(body), BODY_PACKET):
        yield b"B", body[start : start + BODY_PACKET]
    yield b"D", b"Ei\x004F2B7C0DE1\0"
    yield b"E", b""


def smtp(port, message):
    """Pipelines where that is offered, as mail servers do. The verdict is not visible from here."""
    with _connect(port) as connection, connection.makefile("rb") as replies:

        def reply(good):
            text = line = _expect(replies.readline(), good)
            while line[3:4] == b"-":
                text += (line := replies.readline())
            return text

        reply(b"220")
        connection.sendall(b"EHLO client.outside.test\r\n")
        steps = [
            (b"MAIL FROM:<%s>\r\n" % SENDER.encode(), b"250"),
            (b"RCPT TO:<%s>\r\n" % ANN.encode(), b"250"),
            (b"DATA\r\n", b"354"),
        ]
        for batch in [steps] if b"PIPELINING" in reply(b"250") else [[step] for step in steps]:
            connection.sendall(b"".join(command for command, _ in batch))
            for _, good in batch:
                reply(good)
        connection.sendall(message.replace(b"\n.", b"\n..") + b".\r\n")
        reply(b"250")
        connection.sendall(b"QUIT\r\n")
        reply(b"221")
