"""Text for people: counts in words, and text from mail made inert for terminals, logs and the database."""

_SHOWN_LENGTH = 300


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def printable(text: str) -> str:
    """Return one line with no control codes, direction overrides or lone surrogates."""
    if text.isprintable():
        return text
    return "".join(
        character if character.isprintable() else " " if character.isspace() else "\ufffd"
        for character in text
    )


def shown(text: str) -> str:
    """Return an address or subject as lists and logs keep it."""
    return printable(text[:_SHOWN_LENGTH])
