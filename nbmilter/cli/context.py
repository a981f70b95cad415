"""What the global options lead to. Each part is opened only if the command asks for it."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from nbmilter.config import Settings
    from nbmilter.engine import Engine
    from nbmilter.store import Store


class Context:
    def __init__(self, config: Path | None, data_dir: Path | None) -> None:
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
        from nbmilter.store import Store

        return Store.open(self.settings)

    @cached_property
    def engine(self) -> "Engine":
        from nbmilter.engine import Engine

        return Engine(self.settings, store=self.store)
