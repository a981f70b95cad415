"""What the global options lead to. Each part is opened only if the command asks for it."""

import os
import pwd
import sys
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from nbmilter.text import printable

if TYPE_CHECKING:
    from nbmilter.config import Settings
    from nbmilter.engine import Engine
    from nbmilter.store import Store

# Only these commands start a site. Those that report on one see an empty one until then. The rest fail.
_CREATING = ("learn", "sync")
_REPORTING = ("check", "stats", "trace", "lessons", "quarantine", "digest", "forget")


class Context:
    def __init__(self, config: Path | None, data_dir: Path | None, command: str | None = None) -> None:
        self._command = command
        self.config = config
        self.data_dir = data_dir

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if "store" in vars(self):
            self.store.close()

    def load_settings(self) -> "Settings":
        """Read the settings afresh."""
        from nbmilter.config import load

        return load(self.config, self.data_dir)

    @cached_property
    def settings(self) -> "Settings":
        return self.load_settings()

    @cached_property
    def store(self) -> "Store":
        from nbmilter.store.site import NoSiteError, Store

        if self._command in _CREATING and not self.settings.database:
            self.make_data_directory()
        try:
            return Store.open(self.settings, create=self._command in _CREATING)
        except NoSiteError as error:
            if self._command not in _REPORTING:
                raise
            print(printable(str(error)), file=sys.stderr)
            return Store.in_memory(self.settings)

    def make_data_directory(self) -> None:
        """Root makes it for the account that the settings file is meant for, by its owner or its group."""
        from nbmilter.config import DEFAULT_FILE
        from nbmilter.store.site import data_directory

        owner, path = None, self.config or (None if self.data_dir else DEFAULT_FILE)
        if os.geteuid() == 0 and path and path.exists() and not Path(self.settings.data_dir).exists():
            found = path.stat()
            readers = [
                (a.pw_uid, a.pw_gid) for a in pwd.getpwall() if found.st_gid and a.pw_gid == found.st_gid
            ]
            owner = (found.st_uid, found.st_gid) if found.st_uid else next(iter(readers), None)
        data_directory(self.settings, owner)

    @cached_property
    def engine(self) -> "Engine":
        from nbmilter.engine import Engine

        return Engine(self.settings, store=self.store)
