"""What each folder is for: by the settings, else by its special-use attribute, else by its name."""

import unicodedata
from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from nbmilter.config.imap import Folders, names


class Role(StrEnum):
    ORDINARY = "ordinary"  # INBOX
    UNKNOWN = "unknown"  # one that a user or their mail program made. It may be a trash or junk folder
    ARCHIVE = "archive"
    HAM = "ham"
    JUNK = "junk"
    SPAM = "spam"
    IGNORE = "ignore"

    @property
    def holds_spam(self) -> bool:
        return self in (Role.JUNK, Role.SPAM)

    @property
    def dedicated(self) -> bool:
        return self in (Role.HAM, Role.SPAM)


class Listed(NamedTuple):
    """A folder as the server lists it."""

    name: str
    delimiter: str = "/"
    attributes: frozenset[str] = frozenset()  # in lower case


Path = tuple[str, ...]

# RFC 6154 and 8457. \All, \Flagged and \Important only repeat other folders.
_ATTRIBUTES = {
    "\\junk": Role.JUNK,
    "\\spam": Role.JUNK,
    "\\archive": Role.ARCHIVE,
    **dict.fromkeys(("\\trash", "\\sent", "\\drafts", "\\all", "\\flagged", "\\important"), Role.IGNORE),
}
_NOT_SELECTABLE = {"\\noselect", "\\nonexistent"}
_NAMES = {
    Role.JUNK: """junk, junk e-mail, junk mail, spam, bulk mail, spamverdacht, unerwünscht, indésirables,
        courrier indésirable, pourriel, pourriels, posta indesiderata, indesiderata, correo no deseado,
        no deseado, lixo eletrônico, lixo electrónico, ongewenste e-mail, ongewenst, skräppost, søppelpost,
        uønsket mail, uønsket e-post, roskaposti, wiadomości-śmieci, niechciane, nevyžádaná pošta,
        nevyžiadaná pošta, neželena pošta, neželjena pošta, rämpspost, šlamštas, mēstules, mesaje nedorite,
        correu brossa, thư rác, небажана пошта, нежелана поща, דואר זבל, 垃圾箱, 스팸, 스팸 메일함,
        levélszemét, önemsiz e-posta, ανεπιθύμητα, спам,
        нежелательная почта, 迷惑メール, 垃圾邮件, 垃圾郵件, 정크 메일""",
    Role.ARCHIVE: """archive, archives, archived, archiv, archivio, archivo, arquivo, arquivo morto, archief,
        arkiv, arkisto, archiwum, архив, アーカイブ, 归档""",
    Role.SPAM: "learn spam, learn as spam, train spam, missed spam, report spam, confirmed spam, is spam",
    Role.HAM: "ham, learn ham, learn as ham, train ham, not spam, no spam, non spam, not junk",
    Role.IGNORE: """trash, bin, deleted, deleted items, deleted messages, papierkorb, gelöschte elemente,
        gelöschte objekte, gelöscht, corbeille, éléments supprimés, cestino, posta eliminata, papelera,
        elementos eliminados, lixeira, lixo, itens excluídos, prullenbak, verwijderde items, papperskorg,
        papirkurv, roskakori, kosz, koš, odstraněná pošta, rubbish, корзина, удаленные,
        ゴミ箱, 已删除, 已删除邮件,
        sent, sent items, sent messages, sent mail, gesendet, gesendete elemente, gesendete objekte, envoyés,
        éléments envoyés, posta inviata, inviata, enviados, elementos enviados, itens enviados, verzonden,
        verzonden items, skickat, wysłane, отправленные, 送信済み, 已发送,
        drafts, draft, entwürfe, brouillons, bozze, borradores, rascunhos, concepten, utkast, черновики,
        下書き, 草稿箱, outbox, templates, notes, calendar, contacts, tasks, journal, sync issues, quarantine,
        virtual, expunged""",
}


def _plain(name: str) -> str:
    """Leave out case, accents, spaces and punctuation, in which mail clients differ."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", name.casefold())))


_ROLE_BY_NAME = {_plain(name): role for role, text in _NAMES.items() for name in text.split(",")}


def _path(name: str, delimiter: str) -> Path:
    """Some servers keep every folder inside INBOX, and Gmail keeps its own inside [Gmail]."""
    name = unicodedata.normalize("NFC", name.casefold())
    levels = tuple(name.replace(delimiter or "/", "/").strip("/").split("/"))
    return levels[1:] if levels[0] in ("inbox", "[gmail]", "[google mail]") and levels[1:] else levels


def roles(listed: Sequence[Listed], wanted: Folders) -> tuple[dict[str, Role], str]:
    """Return the folders that can teach, and a line about any that the settings name in vain."""
    paths = {folder: _path(folder.name, folder.delimiter) for folder in listed}
    delimiter = listed[0].delimiter if listed else "/"
    marked = {
        path: _ATTRIBUTES[attribute]
        for folder, path in paths.items()
        for attribute in sorted(folder.attributes & _ATTRIBUTES.keys())
    }
    missing = []
    for setting in Folders.__struct_fields__:
        given = names(getattr(wanted, setting))
        named = {_path(name, delimiter): Role(setting) for name in given}
        marked |= named
        if given and setting != Role.IGNORE and named.keys().isdisjoint(paths.values()):
            missing.append(" or ".join(f'"{name}"' for name in given))
    found: dict[str, Role] = {
        folder.name: role
        for folder, path in paths.items()
        if folder.attributes.isdisjoint(_NOT_SELECTABLE) and (role := _role(path, marked)) != Role.IGNORE
    }
    return (
        found,
        f"there is no folder {', nor '.join(missing)}; create it, or correct `folders`" if missing else "",
    )


def _role(path: Path, marked: dict[Path, Role]) -> Role:
    """A folder with no role of its own has that of the folder around it."""
    role = Role.ORDINARY if path == ("inbox",) else Role.UNKNOWN
    for depth, level in enumerate(path, 1):
        by_name = _ROLE_BY_NAME.get(_plain(level), role)
        # What is in Trash stays deleted, and "Projects/Spam" is spam, but "Junk/Archive" is not good mail.
        if role == Role.IGNORE or (role.holds_spam and by_name == Role.ARCHIVE):
            by_name = role
        role = marked.get(path[:depth], by_name)
    return role
