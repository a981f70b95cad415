"""The spamd protocol with its real clients, Debian's spamc and Exim, and with bad ones."""

import smtplib
import socket
import subprocess

import pytest

from nbmilter.engine import Engine
from tests.rig import mail
from tests.rig.daemon import Daemon
from tests.rig.exim import Exim
from tests.rig.packages import tool
from tests.rig.server import PATIENCE, free_port, wait_for
from tests.rig.site import ANN, BOB, CAROL

SIZE_LIMIT = 200_000


@pytest.fixture(scope="module")
def daemon(new_trained_dir):
    server = Daemon()
    server.port, server.socket = free_port(), server.folder / "spamd.sock"
    listen = [
        {"placement": "spamd", "address": f"127.0.0.1:{server.port}", "tell_clients": ["127.0.0.1"]},
        {"placement": "spamd", "address": f"unix:{server.socket}"},
    ]
    users = {BOB: {"block": ["partner.example"]}, CAROL: {"quarantine": True, "quarantine_threshold": 0.9}}
    limits = {"message_size": SIZE_LIMIT}
    server.configure({"data_dir": new_trained_dir(), "listen": listen, "users": users, "limits": limits})
    with server:
        yield server
        assert "Traceback" not in server.log


def spamc(daemon, message, *options):
    where = [] if "-U" in options else ["-d", "127.0.0.1", "-p", str(daemon.port)]
    command = [tool("spamc"), "-F", "/dev/null", *where, *map(str, options)]
    done = subprocess.run(command, input=message, capture_output=True, timeout=PATIENCE)
    return done.returncode, done.stdout


def ask(port, request, client="127.0.0.1"):
    with socket.create_connection(("127.0.0.1", port), PATIENCE, (client, 0)) as connection:
        connection.sendall(request)
        connection.shutdown(socket.SHUT_WR)
        return connection.makefile("rb").read()


def test_ping(daemon):
    assert spamc(daemon, b"", "-K") == (0, b"SPAMD/1.5 0\n")


@pytest.mark.parametrize(("message", "status"), [(mail.ham(), 0), (mail.spam(), 1)], ids=["ham", "spam"])
def test_check_gives_the_engines_own_points_by_tcp_and_unix_socket(daemon, message, status):
    with Engine.open(config=daemon.config) as engine:
        expected = (status, b"%.1f/5.0\n" % engine.check(message).points)
    assert spamc(daemon, message, "-c") == expected
    assert spamc(daemon, message, "-c", "-U", daemon.socket) == expected


def test_the_user_named_gets_their_own_verdict(daemon):
    assert [spamc(daemon, mail.ham(), "-c", "-u", user)[0] for user in (ANN, BOB)] == [0, 1]


def test_symbols_and_reports(daemon):
    assert spamc(daemon, mail.spam(), "-y")[1].strip() == b"NBMILTER_SPAM"
    assert b"nbmilter: ham, spam probability 0.0" in spamc(daemon, mail.ham(), "-R")[1]
    assert b"nbmilter: spam" in spamc(daemon, mail.spam(), "-r")[1]
    assert spamc(daemon, mail.ham(), "-r") == (0, b"")


@pytest.mark.parametrize("mode", [(), ("--headers",)], ids=["process", "headers"])
@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"], ids=["lf", "crlf"])
def test_filtering_adds_our_headers_removes_forged_ones_and_keeps_the_rest(daemon, mode, line_end):
    envelope_line = b"From sender@outside.test Thu Jan  1 00:00:00 2026" + line_end
    clean = mail.spam(body="caf\xe9\n").replace(b"\r\n", line_end)
    forged = b"x-spam-flag: NO" + line_end
    status, filtered = spamc(daemon, envelope_line + forged + clean, "-E", *mode)
    assert status == 1
    assert filtered.startswith(envelope_line + b"X-Spam-")
    assert filtered.endswith(clean)
    assert b"X-Spam-Flag: YES" + line_end in filtered
    assert forged not in filtered


def test_spam_that_would_be_held_elsewhere_comes_back_tagged(daemon):
    assert b"X-Spam-Flag: YES" in spamc(daemon, mail.spam(), "-u", CAROL)[1]


def test_tell_learns_once_and_forgets(daemon):
    message = mail.ham(77, sender="news@list.example")

    def tell(kind):
        return spamc(daemon, message, "-L", kind, "-u", ANN)[1].strip()

    assert tell("spam") == b"Message successfully un/learned"
    assert tell("spam") == b"Message was already un/learned"
    wait_for(lambda: spamc(daemon, message, "-c", "-u", ANN)[0] == 1)
    assert tell("forget") == b"Message successfully un/learned"
    assert tell("forget") == b"Message was already un/learned"
    wait_for(lambda: spamc(daemon, message, "-c", "-u", ANN)[0] == 0)


def test_spamcs_report_teaches_too(daemon):
    assert spamc(daemon, mail.spam(78), "-C", "report", "-x")[0] == 0
    assert spamc(daemon, mail.spam(78), "-L", "spam", "-x")[1].strip() == b"Message was already un/learned"


def test_only_trusted_clients_may_tell(daemon):
    message = mail.spam(79)
    request = b"TELL SPAMC/1.5\r\nMessage-class: spam\r\nSet: local\r\n\r\n" + message
    assert ask(daemon.port, request, client="127.0.0.2").startswith(b"SPAMD/1.1 77 EX_NOPERM")
    assert spamc(daemon, message, "-L", "spam", "-U", daemon.socket)[0] != 0
    assert b"DidSet: local" in ask(daemon.port, request)


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (b"GET / HTTP/1.0\r\n\r\n", b"76 EX_PROTOCOL"),
        (b"CHECK SPAMC/1.5\r\nContent-length: 99\r\n\r\nshort", b"76 EX_PROTOCOL"),
        (b"TELL SPAMC/1.5\r\nSet: local\r\n\r\n" + mail.spam(), b"76 EX_PROTOCOL"),
        (b"TELL SPAMC/1.5\r\nSet: local\r\nMessage-class: ham\r\n\r\n%PDF-1.4\n\0\1", b"65 EX_DATAERR"),
        (b"CHECK SPAMC/1.5\r\nContent-length: 5000000\r\n\r\n" + b"x" * 5_000_000, b"65 EX_DATAERR"),
        (b"CHECK SPAMC/1.5\r\nUser: \xff\0\r\n\r\n\xff\0", b"0 EX_OK"),
        (b"HEADERS SPAMC/1.5\r\nContent-length: 0\r\n\r\n", b"0 EX_OK"),
    ],
    ids=["http", "cut short", "no class", "not mail", "too large", "binary", "empty"],
)
def test_an_odd_request_gets_one_status_and_the_next_is_served(daemon, sent, status):
    reply = ask(daemon.port, sent)
    assert reply.startswith(b"SPAMD/1.1 " + status)
    assert reply.count(b"SPAMD/") == 1
    assert spamc(daemon, mail.spam(), "-c")[0] == 1


def test_a_dry_run_calls_nothing_spam_and_changes_nothing(trained_dir):
    port = free_port()
    with Daemon({"data_dir": trained_dir, "dry_run": True}, "--spamd", f"127.0.0.1:{port}") as daemon:
        daemon.port = port
        message = mail.spam(headers="X-Spam-Flag: NO\n")
        assert spamc(daemon, message, "-E") == (0, message)


def test_exim_tags_and_refuses_by_our_answer(daemon):
    acl = f"""
      deny  condition = ${{if eq{{$recipients}}{{{BOB}}}}}
            spam = {BOB}
      warn  spam = nobody
            add_header = X-Spam-Flag: YES
            add_header = X-Spam-Report: $spam_report
    """
    with Exim(main=f"spamd_address = 127.0.0.1 {daemon.port}", data_acl=acl) as exim:
        for message in (mail.ham(1), mail.spam(1)):
            exim.send(message)
        assert b"X-Spam-Flag" not in exim.delivered(ANN, mail.message_id(mail.ham(1)))
        tagged = exim.delivered(ANN, mail.message_id(mail.spam(1)))
        assert b"X-Spam-Flag: YES\nX-Spam-Report: nbmilter: spam" in tagged
        with pytest.raises(smtplib.SMTPDataError, match="550"):
            exim.send(mail.ham(2), [BOB])
