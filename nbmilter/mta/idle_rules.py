"""Finds rules under `users` that no mail can meet, because the last hop sees only mailboxes."""

from contextlib import suppress

from nbmilter.config import Settings
from nbmilter.config.mta import Address
from nbmilter.errors import SettingsError
from nbmilter.mta.smtp.probe import NextHopError, refusals
from nbmilter.users.addresses import Users


def recipients_with_rules(settings: Settings) -> list[str]:
    """Leave out IMAP accounts that are named one by one: their mail may arrive elsewhere."""
    mailbox = Users(settings).mailbox
    apart = {mailbox(each.user or each.login) for each in settings.imap.accounts} if settings.imap else ()
    return [name for name in map(mailbox, settings.users) if name not in apart]


def refuse_idle_rules(settings: Settings) -> None:
    """Raise `SettingsError` if the mail store says that such a user does not exist. This blocks."""
    if not (settings.listen and all(listener.traits.last_hop for listener in settings.listen)):
        return
    unknown = recipients_with_rules(settings)
    with suppress(NextHopError):  # a store that is down says nothing against the settings
        for listener in settings.listen:
            replies = refusals(Address.parse(listener.route), unknown, lmtp=True)
            unknown = [name for name, reply in replies.items() if not reply.text.startswith("5.2.")]  # full
        if unknown:
            raise SettingsError(
                f"`users` has rules for {', '.join(unknown[:5])}, but there is no such mailbox. Correct the "
                "spelling, or name the mailbox in place of its alias: Postfix expands aliases before us."
            )
