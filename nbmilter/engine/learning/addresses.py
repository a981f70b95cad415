"""Whom an admin means by an address when listing, forgetting or erasing lessons."""

from nbmilter.errors import NbmilterError
from nbmilter.store.lessons.sender_history import SenderHistory
from nbmilter.users.addresses import Users


def mailbox_at(address: str, users: Users) -> str:
    if not (mailbox := users.mailbox(address)):  # that would be the admin
        raise NbmilterError("The user's address is empty. Give one, such as ann@example.org.")
    return mailbox


def teacher_at(address: str, users: Users, sender_history: SenderHistory) -> str:
    """Whoever has taught under an address is meant by it, even if their mail now goes to another."""
    mailbox = mailbox_at(address, users)
    return mailbox if sender_history.has_taught(mailbox) else users.name(address)
