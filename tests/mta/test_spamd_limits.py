import socket
import zlib

from tests.rig.daemon import Daemon
from tests.rig.mail import ham
from tests.rig.server import PATIENCE, free_port

MEGABYTE = 1 << 20


def test_a_compressed_message_counts_for_its_unpacked_size(trained_dir):
    port, limits = free_port(), {"message_size": 20 * MEGABYTE, "bytes_in_flight": 20 * MEGABYTE}
    listen = [{"placement": "spamd", "address": f"127.0.0.1:{port}"}]

    def ask(message):
        packed, link = zlib.compress(message), socket.create_connection(("127.0.0.1", port), PATIENCE)
        link.sendall(
            b"PROCESS SPAMC/1.5\r\nCompress: zlib\r\nContent-length: %d\r\n\r\n%s" % (len(packed), packed)
        )
        return link

    large = ham() + b"x" * 15 * MEGABYTE
    with Daemon({"data_dir": trained_dir, "listen": listen, "limits": limits}), ask(large) as unread:
        assert b"EX_OK" in unread.recv(100)  # the rest of the reply stays with the worker
        with ask(large) as second, ask(ham()) as ordinary:
            assert b"EX_TEMPFAIL" in second.recv(100)
            assert b"EX_OK" in ordinary.recv(100)
