"""Picks the parts that a mail program shows. Spam puts harmless prose in those that it does not."""

from collections.abc import Iterable

from nbmilter.message.mime import Part


def shown_parts(parts: Iterable[Part]) -> list[Part]:
    """Those with content, less the versions in a multipart/alternative that give way to another.

    Attached files come after the body, wherever they stand.
    """
    containers: list[tuple[bytes, list[list[Part]]]] = [(b"", [])]  # each with what is shown of its children

    def close_to(depth: int) -> None:
        while len(containers) > depth + 1:
            kind, children = containers.pop()
            if kind == b"multipart/alternative" and children:
                best = max(reversed(children), key=_preference)  # RFC 2046 5.1.4: the last is the best
                children = [best if each is best else _enclosures(each) for each in children]
            containers[-1][1].append([part for child in children for part in child])

    outside = []  # text before the first part of a multipart, and after the last
    for part in parts:
        close_to(part.depth)
        if part.kind.startswith(b"multipart/"):
            outside.append(part)
            containers.append((part.kind, []))
        elif part.start < part.end:
            containers[-1][1].append([part])
    close_to(0)
    shown = [part for child in containers[0][1] for part in child] or outside
    return sorted(shown, key=lambda part: bool(part.filename))


def _preference(parts: list[Part]) -> int:
    kinds = {part.kind for part in parts if part.end - part.start > len(b"\r\n\r\n")}
    return 2 if b"text/html" in kinds else bool(kinds & {b"text/plain", b""})


def _enclosures(parts: list[Part]) -> list[Part]:
    return [part for part in parts if part.kind == b"text/calendar" or not part.is_text]
