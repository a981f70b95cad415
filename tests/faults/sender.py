"""A sender that behaves as a mail server does: it tries again until each recipient has a 2xx or a 5xx."""

import contextlib
import random
import socket
import time

from tests.faults.books import Books, Letter
from tests.rig.proxied import LMTP_PLACEMENTS
from tests.rig.scripted import Client, stuffed
from tests.rig.server import PATIENCE
from tests.rig.site import OUTSIDE, SENDER

VANISHINGS = ("after RCPT", "within the message", "after the message")


def send(letter: Letter, hosts, books: Books, vanish: str | None = None):
    waiting, pause = list(letter.recipients), 0.02
    give_up = time.monotonic() + 3 * PATIENCE  # the audit then reports it
    while time.monotonic() < give_up:
        port = random.choice(hosts).ports[letter.way]
        attempt = _Attempt(letter, waiting, vanish)
        with contextlib.suppress(OSError):
            attempt.ask_spamd(port, books) if letter.way == "spamd" else attempt.transfer(port)
        for recipient in list(waiting):
            answer = attempt.answers.get(recipient, "")
            if answer[:1] in ("2", "5"):
                books.answers[letter.number, recipient] = answer
                waiting.remove(recipient)
            elif recipient in attempt.sent_to:
                cause = "the reply was 4xx" if answer else "no reply came"
                books.resend(letter.number, recipient, f"{cause} after a copy was kept, so it was sent again")
        if not waiting:
            return
        time.sleep(pause)
        vanish, pause = None, min(2 * pause, 0.5)


class _Attempt:
    def __init__(self, letter, recipients, vanish):
        self.letter, self.recipients, self.vanish = letter, recipients, vanish
        self.answers = {}
        self.sent_to = []  # the recipients for whom the whole message went out

    def transfer(self, port):
        with Client(port, "LHLO" if self.letter.way in LMTP_PLACEMENTS else "EHLO", OUTSIDE) as client:
            if not self._agreed(client.say(f"MAIL FROM:<{SENDER}>"), self.recipients):
                return
            taken = [to for to in self.recipients if self._agreed(client.say(f"RCPT TO:<{to}>"), [to])]
            self._vanish_if("after RCPT", client)
            if not taken or not self._agreed(client.say("DATA"), taken):
                return
            data = stuffed(self.letter.message)
            client.socket.sendall(data[:-10])
            self._vanish_if("within the message", client)
            self.sent_to = taken
            client.socket.sendall(data[-10:])
            self._vanish_if("after the message", client)
            for concerned in [[to] for to in taken] if client.lmtp else [taken]:
                self.answers.update(dict.fromkeys(concerned, client.reply()))
            client.say("QUIT")

    def ask_spamd(self, port, books):
        """The client of spamd delivers what it gets back, so that is the copy."""
        message, (user,) = self.letter.message, self.recipients
        request = f"PROCESS SPAMC/1.5\r\nUser: {user}\r\nContent-length: {len(message)}\r\n\r\n".encode()
        with socket.create_connection(("127.0.0.1", port), PATIENCE) as link, link.makefile("rb") as reply:
            link.sendall(request + message)
            head, _, copy = reply.read().partition(b"\r\n\r\n")
        if b" EX_OK" in head and f"Content-length: {len(copy)}".encode() in head.split(b"\r\n"):
            books.found(copy, [user])
            self.answers[user] = "250 EX_OK"

    def _agreed(self, reply, concerned):
        if reply[0] in "45":
            self.answers.update(dict.fromkeys(concerned, reply))
        return reply[0] in "23"

    def _vanish_if(self, moment, client):
        if self.vanish == moment:
            client.vanish()
            raise ConnectionAbortedError
