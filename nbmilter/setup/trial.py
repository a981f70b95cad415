"""Prove the path: send the GTUBE test string in as mail, and look for it in the log of verdicts."""

import smtplib
import socket
import time
from contextlib import closing
from email.message import EmailMessage
from email.utils import formatdate, make_msgid

from nbmilter.config import Settings
from nbmilter.config.mta import Address
from nbmilter.engine.engine import GTUBE
from nbmilter.mta.smtp.probe import PROBE_SECONDS
from nbmilter.setup.findings import Finding
from nbmilter.setup.postfix import PostfixConfig
from nbmilter.store import Store
from nbmilter.store.selection import Selection

_TOPIC = "test mail"
_WAIT_SECONDS = 20.0
_POLL_SECONDS = 0.1
_OUTCOMES = {"tag": "tagged as spam", "quarantine": "held in quarantine", "refuse": "refused as spam"}


def send_test_mail(settings: Settings, recipient: str) -> Finding:
    message_id = make_msgid(domain=socket.gethostname())
    entrance = _entrance(settings)
    refusal = ""
    try:
        with smtplib.SMTP(entrance.host, entrance.port, timeout=PROBE_SECONDS) as smtp:
            # From nobody, so that whatever goes wrong, nothing bounces.
            smtp.send_message(_message(recipient, message_id), "", [recipient])
    except smtplib.SMTPDataError as error:  # this may be our own refusal, which the log will show
        refusal = f" It was answered {error.smtp_code} {error.smtp_error!r}."
    except smtplib.SMTPRecipientsRefused as error:
        code, reply = error.recipients[recipient]
        fix = "Name one of your users." if code >= 500 else "The mail server's log says why."
        return Finding(
            "fault", _TOPIC, f"{entrance} refused {recipient}: {code} {reply.decode(errors='replace')}. {fix}"
        )
    except (OSError, ValueError) as error:
        return Finding(
            "fault", _TOPIC, f"It could not be sent to {entrance}: {error}. See the mail server's log."
        )
    deadline = time.monotonic() + _WAIT_SECONDS
    with closing(Store.open(settings, create=False)) as store:
        while not (verdicts := store.verdicts.find(message_id, Selection(), 1)):
            if time.monotonic() > deadline:
                text = f"{message_id} did not reach the filter within {_WAIT_SECONDS:.0f} seconds.{refusal}"
                return Finding("fault", _TOPIC, f"{text} Look for it in the mail server's log.")
            time.sleep(_POLL_SECONDS)
    outcome = _OUTCOMES.get(verdicts[0].action, f"judged {verdicts[0].label}")
    if settings.dry_run:
        outcome = "scored and, as this is a dry run, left alone"
    return Finding("ok", _TOPIC, f"It went in at {entrance} and was {outcome} for {verdicts[0].recipient}.")


def _entrance(settings: Settings) -> Address:
    """Where mail from outside comes in."""
    for listener in settings.listen:
        if listener.traits.is_entrance and not listener.endpoint.path:
            return listener.endpoint.from_this_machine
    return PostfixConfig.survey().entrance_address


def _message(recipient: str, message_id: str) -> EmailMessage:
    message = EmailMessage()
    message["From"] = f"nbmilter doctor <postmaster@{socket.gethostname()}>"
    message["To"] = recipient
    message["Subject"] = "Test of the spam filter"
    message["Date"] = formatdate()
    message["Message-ID"] = message_id
    message.set_content(
        f"The next line makes a spam filter treat this message as spam.\n\n{GTUBE.decode()}\n"
    )
    return message
