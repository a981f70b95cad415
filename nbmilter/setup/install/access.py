"""Which of the mail server's files the service can read, and as a member of which group."""

import grp
import re
import stat
from pathlib import Path


def file_of(table: str) -> Path | None:
    found = re.fullmatch(r"(?:proxy:)?(?:(?!socketmap|tcp)\w+:)?(/.*)", table)
    return Path(found[1]) if found else None


def is_public(file: Path) -> bool:
    return file.exists() and bool(file.stat().st_mode & stat.S_IROTH)


def reading_group(file: Path) -> str | None:
    """The file's group if that may read it, and is not root's."""
    status = file.stat() if file.exists() else None
    return (
        grp.getgrgid(status.st_gid).gr_name
        if status and status.st_gid and status.st_mode & stat.S_IRGRP
        else None
    )
