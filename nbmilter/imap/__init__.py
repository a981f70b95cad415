"""Turns what people do in their IMAP folders into lessons. It never changes a mailbox."""
