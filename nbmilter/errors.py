"""Errors meant for people: each is one line that names the cause and, where there is one, the fix."""


class NbmilterError(Exception):
    """The base of every expected failure. Commands print it without a traceback."""


class SettingsError(NbmilterError):
    """The settings cannot be used as they stand."""


class StoreError(NbmilterError):
    """The database is locked, full, damaged or out of reach. Trying again later may work."""


class NotMailError(NbmilterError):
    """The bytes are some other kind of file than a mail message."""
