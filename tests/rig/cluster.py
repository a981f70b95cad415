"""A daemon that shares a PostgreSQL database with others, and is taught and asked over spamd."""

import socket

from tests.rig.daemon import Daemon
from tests.rig.mail import ham
from tests.rig.server import free_port


class ClusterHost(Daemon):
    def __init__(self, url, maildir):
        self.smtp, self.spamd = free_port(), free_port()
        listen = [
            {"placement": "maildir", "address": f"127.0.0.1:{self.smtp}", "maildir": maildir},
            {"placement": "spamd", "address": f"127.0.0.1:{self.spamd}", "tell_clients": ["127.0.0.1"]},
        ]
        super().__init__({"database": url, "listen": listen, "quarantine": True, "quarantine_threshold": 0.9})

    def ask(self, verb, raw, fields=""):
        with socket.create_connection(("127.0.0.1", self.spamd), 60) as connection:
            connection.sendall(
                f"{verb} SPAMC/1.5\r\n{fields}Content-length: {len(raw)}\r\n\r\n".encode() + raw
            )
            return connection.makefile("rb").read()

    def tell(self, raw, label):
        return b"DidSet" in self.ask("TELL", raw, f"Message-class: {label}\r\nSet: local\r\n")

    def view(self):
        return [self.ask("REPORT", odd(number)) for number in range(1000, 1010)]


def odd(number):
    return ham(number, body=f"zebra quokka casino jackpot {number}")
