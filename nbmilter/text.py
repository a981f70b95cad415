"""Text that came from mail, made inert for terminals, logs and the database."""


def printable(text: str) -> str:
    """Return one line with no control codes, direction overrides or lone surrogates."""
    if text.isprintable():
        return text
    return "".join(
        character if character.isprintable() else " " if character.isspace() else "\ufffd"
        for character in text
    )
