"""The whole loop on real Postfix and Dovecot: a user's move changes where the next such message is filed."""

import random

import pytest

from tests.rig import mail
from tests.rig.daemon import Daemon
from tests.rig.dovecot import MASTER, MASTER_PASSWORD, Dovecot
from tests.rig.postfix import Postfix
from tests.rig.server import free_port
from tests.rig.site import ANN, BOB, DOMAIN, USERS


@pytest.fixture(scope="module")
def site():
    """A new site, which knows only what its first sync finds in Bob's folders."""
    port = free_port()
    milter = f"smtpd_milters = inet:127.0.0.1:{port}"
    with Dovecot() as dovecot, Postfix(milter, lmtp=dovecot.lmtp_port) as postfix:
        with dovecot.login(BOB) as bob:
            for folder, spam in (("Junk", True), ("Archive", False)):
                bob.multiappend(folder, [raw for raw, is_spam in mail.lessons() if is_spam == spam])
        settings = {
            "listen": [
                {
                    "placement": "milter",
                    "address": f"127.0.0.1:{port}",
                    "next_hop": f"127.0.0.1:{postfix.port}",
                }
            ],
            "aliases": [postfix.etc / "aliases"],
            "imap": {
                "port": dovecot.imaps_port,
                "authority": dovecot.certificates.authority,
                "master": MASTER,
                "password_env": "MASTER_PASSWORD",
                "users": USERS,
                "interval": 0.2,
            },
        }
        with Daemon(settings, environment={"MASTER_PASSWORD": MASTER_PASSWORD}) as daemon:
            daemon.wait_for(lambda: "Tried on the newest mail" in daemon.log, "the first sync")
            site = LiveSite(postfix, dovecot, daemon)
            site.until_filed("Junk", mail.spam)
            yield site
            postfix.stop()  # or the daemon would wait for its idle milter connection
            dovecot.kill()


class LiveSite:
    def __init__(self, postfix, dovecot, daemon):
        self.postfix, self.dovecot, self.daemon = postfix, dovecot, daemon
        self._numbers = iter(range(1000))

    def filed(self, make, recipient=ANN, user=ANN):
        """Send a new message, and return the folder that it reaches."""
        raw = make(next(self._numbers))
        self.postfix.send(raw, [recipient])
        self.last = mail.message_id(raw)
        return self.dovecot.delivered(user, self.last)[0]

    def until_filed(self, folder, make):
        """Workers take in a lesson within a second."""
        self.daemon.wait_for(lambda: self.filed(make) == folder, f"such mail to reach {folder}")

    def move_last(self, source, target, logged):
        with self.dovecot.login(ANN) as ann:
            ann.select_folder(source)
            ann.move(ann.search(["HEADER", "Message-ID", self.last]), target)
        self.daemon.wait_for(lambda: logged in self.daemon.log, "the lesson")


def test_missed_spam_that_a_user_moves_to_junk_is_filed_there_from_then_on(site):
    def campaign(number):
        words = " ".join(random.Random(number).sample(mail.HAM_WORDS, 5))
        return mail.ham(0, sender="news@seminars.invalid", subject=f"Book now {number}", body=words).replace(
            b"Message-ID: <", b"Message-ID: <%d." % number
        )

    assert site.filed(campaign) == "INBOX"
    site.move_last("INBOX", "Junk", "1 spam (1 moved)")
    site.until_filed("Junk", campaign)
    for address in (f"sales@{DOMAIN}", f"ann+shop@{DOMAIN}", ANN.upper()):
        assert site.filed(campaign, address) == "Junk"
    assert site.filed(mail.ham) == "INBOX"


def test_good_mail_that_a_user_rescues_reaches_inbox_from_then_on(site):
    def newsletter(number):
        return mail.spam(number, sender="deals@shop.example")

    assert site.filed(newsletter) == "Junk"
    site.move_last("Junk", "INBOX", "1 ham (1 moved)")
    site.until_filed("INBOX", newsletter)
    assert site.filed(newsletter, BOB, BOB) == "Junk"
    assert site.filed(mail.spam) == "Junk"
