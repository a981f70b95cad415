"""Private files that last, and that belong to the right account.

What root makes goes to the owner of the folder that it is made in, or that owner would be shut out.
"""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from nbmilter.errors import StoreError

Owner = tuple[int, int]  # user and group
_SCRATCH = ".nbmilter-"


def owner_of(path: Path) -> Owner:
    found = path.stat()
    return found.st_uid, found.st_gid


def open_private(path: Path, flags: int = 0) -> int:
    """Open a file that only its owner can read, creating it if need be."""
    return _given(os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW | flags, 0o600), path)


def make_folder(path: Path, owner: Owner | None = None) -> None:
    """Create a private folder, and any that are missing above it."""
    for folder in reversed([each for each in (path, *path.parents) if not each.is_dir()]):
        folder.mkdir(mode=0o700 if folder == path else 0o755, exist_ok=True)
        made = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        os.close(_given(made, folder, owner if folder == path else None))


def _given(descriptor: int, path: Path, owner: Owner | None = None) -> int:
    if os.geteuid() == 0:
        try:
            found, owner = os.fstat(descriptor), owner or owner_of(path.parent)
            if found.st_uid != owner[0] and (found.st_nlink == 1 or path.is_dir()):  # no link to another's
                os.fchown(descriptor, *owner)
        except OSError:
            os.close(descriptor)
            raise
    return descriptor


def write_durably(draft: Path, path: Path, pieces: Iterable[bytes]) -> None:
    """Write `draft` and rename it to `path`, which then survives a power cut. A failure leaves no draft."""
    try:
        with os.fdopen(open_private(draft, os.O_EXCL), "wb") as file:
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise
    sync(path.parent)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """Give a private folder for the block. If this process is killed, `drop_scratch` finds it abandoned."""
    with tempfile.TemporaryDirectory(dir=parent, prefix=_SCRATCH) as name, _locked(Path(name)):
        yield Path(name)


def drop_scratch(parent: Path) -> list[Path]:
    """Delete the abandoned scratch folders, and return the others."""
    for folder in parent.glob(f"{_SCRATCH}*"):
        with suppress(OSError):
            if any(folder.iterdir()):  # an empty one may be about to be locked
                with _locked(folder):
                    shutil.rmtree(folder)
    return sorted({path.parent for path in parent.glob(f"{_SCRATCH}*/*")})


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)


def require_room(folder: Path, size: float, job: str) -> None:
    if (free := shutil.disk_usage(folder).free) < size:
        raise StoreError(
            f"{job} needs {size / 1e6:,.1f} MB on the disk that holds {folder}, which has "
            f"{free / 1e6:,.1f} MB free. Free some disk space."
        )
