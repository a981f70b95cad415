"""The folder that keeps downloads between runs, and what to say when a part cannot be had."""

import fcntl
import os
import shutil
from collections.abc import Callable
from pathlib import Path


class Unavailable(Exception):
    """This machine or account cannot have the part. A test that meets this skips; in CI it fails."""


def own_folder(path: Path) -> Path:
    """Make a folder in a place that all users share, refusing one that somebody else planted."""
    path.mkdir(exist_ok=True)
    if path.lstat().st_uid != os.geteuid():
        raise Unavailable(f"{path} belongs to another user")
    path.chmod(0o755)
    return path


def cache() -> Path:
    # Not under the home directory: servers drop to accounts that cannot enter it.
    return own_folder(Path(os.environ.get("NBMILTER_TEST_CACHE", f"/var/tmp/nbmilter-tests-{os.geteuid()}")))


def cached(name: str, fill: Callable[[Path], None]) -> Path:
    """The cache's folder `name`, filled by one process however many ask, and never seen half done."""
    folder = cache() / name
    with (cache() / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            draft = cache() / f"{name}.draft"
            shutil.rmtree(draft, ignore_errors=True)
            fill(own_folder(draft))
            draft.rename(folder)
    return folder
