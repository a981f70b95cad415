"""Logs in to IMAP accounts and reads them. It knows nothing of lessons."""
